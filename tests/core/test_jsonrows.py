"""The JSON writer against dicts and orjson."""

import math

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointrank.board.compiled import NONE, OPPOSITE, Rank
from jointrank.engine import protocol as engine
from jointrank.render.jsonrows import RowWriter, ThresholdFormat, threshold_rows
from jointrank.render.text import as_written

PATHS = 12_345
NAMES = ("plain", 'a "quote" \\', "\x00\n\u2028", "\U0001f3c0" * 128, "\x01" * 128)
SIZES = st.floats(1e-290, 1e290) | st.floats(1e-9, 1e14)


@st.composite
def priced(draw):
    """A row, and the figures that it stands for."""
    mass, standing, whole = sorted(draw(st.integers(1, 2**60)) for _ in range(3))
    mass, hits = mass * draw(st.integers(0, 1)), draw(st.integers(0, 2**30))
    independent, payout = draw(st.floats(1e-280, 1)), draw(st.just(0.0) | st.floats(1, 1e200))
    refund, status = draw(st.sampled_from([0, 0.25])), draw(st.integers(0, 1))
    row = np.zeros(engine.RANKED_COLUMNS, np.int64)
    row[engine.HITS : engine.INDEPENDENT], row[engine.STATUS] = (
        (hits, mass, standing, whole),
        status,
    )
    row.view(np.float64)[engine.INDEPENDENT : engine.STATUS] = independent, payout, refund
    chance = float(mass) / float(standing)
    return row, {
        "hits": hits,
        "probability": chance,
        "standard_error": max(math.sqrt(chance * (1 - chance) / PATHS), 1 / PATHS),
        "fair_odds": 1 / chance if mass else None,
        "independent": independent,
        "lift": chance / independent,
        "payout": payout or None,
        "edge": pytest.approx((chance + refund) * payout - 1, 1e-11, 1e-14) if payout else None,
        "stands": standing / whole,
        "redundant": status == engine.REDUNDANT,
    }


def assert_reads_as(text, wanted):
    def close(value):
        return pytest.approx(value, rel=1e-11, abs=0) if type(value) is float else value

    found = [list(row.items()) for row in orjson.loads(b"[%s]" % text)]
    assert found == [[(key, close(value)) for key, value in row.items()] for row in wanted]


@given(SIZES, st.sampled_from([1, -1]))
def test_a_figure_has_twelve_digits_and_a_shorter_one_is_exact(size, sign):
    assert as_written(sign * size) == pytest.approx(sign * size, rel=5.001e-12, abs=0)
    for digits in (0, 3, 11):
        short = float(f"{sign * size:.{digits}e}")
        assert as_written(short) == short


def test_every_power_of_ten_and_its_neighbours():
    for power in (float(f"1e{n}") for n in range(-290, 291)):
        for near in (math.nextafter(power, 0), power, math.nextafter(power, math.inf)):
            assert as_written(near) == power


@given(
    rows=st.lists(priced(), max_size=4), members=st.lists(st.integers(0, 4), min_size=1, max_size=4)
)
def test_ranked_rows(rows, members):
    rows, wanted = sorted(rows, key=lambda pair: -pair[1]["probability"]), []
    for slot, (row, figures) in enumerate(rows):
        row[engine.SLOT], row[engine.MEMBERS :] = slot, [*members, NONE, NONE, NONE][:4]
        head = {"slot": slot, "score": figures["probability"]}
        wanted.append({"conditions": [NAMES[n] for n in members], **head, **figures})
    array = np.array([row for row, _ in rows], np.int64).reshape(-1, engine.RANKED_COLUMNS)
    assert_reads_as(RowWriter(NAMES, PATHS).ranked(array, Rank("probability", 4, 0)), wanted)


@given(pair=priced(), size=st.integers(1, 16), name=st.integers(0, 4), opposite=st.booleans())
def test_priced_rows(pair, size, name, opposite):
    literals = np.full((2, 16), NONE, np.int16)
    literals[:, :size] = name + OPPOSITE * opposite
    rows = np.zeros((2, engine.PRICE_COLUMNS), np.int64)
    rows[0, engine.STATUS], rows[1] = engine.VOID, pair[0][: engine.PRICE_COLUMNS]
    head = {"conditions": ["!" * opposite + NAMES[name]] * size}
    wanted = [head | {"void": True}, head | {"void": False} | pair[1]]
    assert_reads_as(RowWriter(NAMES, PATHS).priced(rows, literals), wanted)


@given(
    st.lists(SIZES, min_size=3, max_size=3)
    | st.lists(st.integers(-(2**62), 2**62), min_size=3, max_size=3)
)
def test_threshold_rows(cuts):
    form = ThresholdFormat(b"[", b",", b",", b"null", b"],")
    text = threshold_rows(form, np.array(cuts), np.array([8, 1, 0]), 8)
    wanted = list(map(list, zip(cuts, [1, 0.125, 0], [1, 8, None], strict=True)))
    assert orjson.loads(b"[%s]" % text[:-1]) == wanted

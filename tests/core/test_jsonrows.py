"""The JSON writer against dicts and orjson."""

import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from jointrank.board.compiled import NONE, OPPOSITE
from jointrank.engine import protocol as engine
from jointrank.render.jsonrows import RowWriter, ThresholdFormat, threshold_rows

M = 10**6
NAMES = ("plain", 'a "quote" \\', "\x00\n\u2028", "\U0001f3c0" * 128, "\x01" * 128)
FIGURES = st.sampled_from([0, 1, 10, M - 1, M, M + 1, 10 * M, M * M]) | st.integers(0, M * M)
ROWS = st.lists(st.lists(FIGURES, min_size=16, max_size=16), max_size=4)


def figures(row):
    names = "probability standard_error fair_odds independent lift payout edge stands"
    wanted = {name: row[getattr(engine, name.upper())] / M for name in names.split()}
    if not row[engine.PROBABILITY]:
        wanted["fair_odds"] = None
    if not row[engine.PAYOUT]:
        wanted["payout"] = wanted["edge"] = None
    return {"hits": row[engine.HITS], **wanted, "redundant": row[engine.STATUS] == engine.REDUNDANT}


def assert_reads_as(text, wanted):
    assert orjson.dumps(orjson.loads(b"[%s]" % text)) == orjson.dumps(wanted)


@given(
    rows=ROWS, members=st.lists(st.integers(0, 4), min_size=1, max_size=4), negative=st.booleans()
)
def test_ranked_rows(rows, members, negative):
    wanted = []
    for row in rows:
        row[engine.MEMBERS :] = [*members, NONE, NONE, NONE][:4]
        row[engine.STATUS] = engine.PRICED
        for column in (engine.SCORE, engine.EDGE) if negative else ():
            row[column] *= -1
        head = {"slot": row[engine.SLOT], "score": row[engine.SCORE] / M}
        wanted.append({"conditions": [NAMES[n] for n in members], **head, **figures(row)})
    assert_reads_as(RowWriter(NAMES).ranked(np.array(rows, np.int64).reshape(-1, 16)), wanted)


@given(rows=ROWS, size=st.integers(1, 16), name=st.integers(0, 4), opposite=st.booleans())
def test_priced_rows(rows, size, name, opposite):
    literals = np.full((len(rows), 16), NONE, np.int16)
    literals[:, :size] = name + OPPOSITE * opposite
    wanted = []
    for row in rows:
        row[engine.STATUS] %= 3
        void = row[engine.STATUS] == engine.VOID
        conditions = ["!" * opposite + NAMES[name]] * size
        wanted.append({"conditions": conditions, "void": void, **({} if void else figures(row))})
    array = np.array(rows, np.int64).reshape(-1, 16)[:, : engine.PRICE_COLUMNS].copy()
    assert_reads_as(RowWriter(NAMES).priced(array, literals), wanted)


@given(first=st.integers(-1000, 1000), stride=st.integers(1, 2 * 10**9), chance=st.integers(0, M))
def test_threshold_rows(first, stride, chance):
    form = ThresholdFormat(b"[", b",", b",", b"null", b"],")
    for decimals in range(-6, 7):
        text = threshold_rows(form, first, stride, decimals, np.array([[chance, 7]] * 3))
        at = [(first + place) * stride for place in range(3)]
        at = [n / 10**decimals if decimals > 0 else n * 10**-decimals for n in at]
        odds = M * M // chance / M if chance else None
        assert_reads_as(text[:-1], [[n, chance / M, odds] for n in at])

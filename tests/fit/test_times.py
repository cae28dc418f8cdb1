"""A fit keeps a log's times, however short they are in the log's unit."""

import json

import numpy as np
import pytest

from jointrank import Scanner, fit_log
from jointrank.fit.times import BUCKETS, in_thousandths, kept_time, kept_times


@pytest.fixture
def fit(tmp_path):
    """Fit runs that are lists of times. Each ends its path, unless the log `is_endless`."""

    def fit(runs, is_endless=False, **options):
        lines = (
            {"run": run, "phase": "p", "time": time, "shift": 1}
            | {"next": "p" if is_endless or place < len(times) else None}
            for run, times in enumerate(runs)
            for place, time in enumerate(times, 1)
        )
        (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return fit_log(tmp_path / "log.jsonl", check=False, engine="cpu", **options)

    return fit


def times(board):
    return sorted({move.get("time", 0) for move in board["moves"]})


@pytest.mark.parametrize("given", [[0.0004], [0.000012, 0.00031], [1 / 360, 2 / 3], [0.0014, 0.25]])
def test_short_times_reach_the_board(fit, given):
    assert times(fit([given * 3] * 8)) == given


def test_a_mean_of_thousandths_is_not_rounded_to_one(fit):
    assert times(fit([[0.001], [0.002]], time_bins=1)) == [0.0015]


def test_a_horizon_holds_as_many_fractions_as_the_runs_did(fit, cpu_engine):
    template = {"conditions": [{"id": "all", "of": "level", "min": 100, "max": 100}]}
    board = fit([[1 / 360] * count for count in (99, 100, 101)], True, like=template)
    with Scanner(board, engine=cpu_engine) as scanner:
        assert scanner.query([["all"]]).results[0].probability == 1


def test_samples_have_each_runs_own_time(fit):
    board = fit([[0.0004] * 3, [0.00002]], as_samples=True)
    assert board["samples"]["clock"].to_pylist() == [0.0012, 0.00002]


def test_times_too_fine_for_a_long_clock_are_rounded_with_a_note(fit):
    board = fit([[0.0014] * 50] * 40 + [[20]], like={"steps": 60_000}, half_life=1e9, time_bins=2)
    assert times(board) == [0.001, 20]
    assert any("ticks of 0.001" in note for note in board.notes)


def test_quick_events_keep_their_times_in_hours(tmp_path):
    rows = (f"{n},a,2024-01-01 09:00:00\n{n},b,2024-01-01 09:00:01\n" for n in range(3))
    (tmp_path / "log.csv").write_text("case,activity,timestamp\n" + "".join(rows))
    assert times(fit_log(tmp_path / "log.csv", check=False, engine="cpu")) == [0, 1 / 3600]


def test_a_bucket_spans_an_eighth_and_keeps_its_times():
    given = np.sort([*np.geomspace(1e-3, 1e9, 4000), 8, 16, 1023.4, 1023.6, 1024])
    buckets, kept = kept_times(given)
    assert list(zip(buckets.tolist(), kept.tolist(), strict=True)) == list(
        map(kept_time, given.tolist())
    )
    assert in_thousandths(buckets, kept) == pytest.approx(given, rel=5e-4)
    assert (np.diff(buckets) >= 0).all() and buckets[-1] < BUCKETS
    assert max(np.ptp(np.log(given[buckets == each])) for each in set(buckets)) < 1 / 8

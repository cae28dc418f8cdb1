import math
from xml.etree import ElementTree

import numpy as np
import pytest
from support.fit_logs import game_totals, totals_of

from jointrank import BadInput, Scorecard
from jointrank.fit.backtest import backtest, held_out
from jointrank.fit.fitting import FitSettings
from jointrank.fit.plot import reliability_svg
from jointrank.fit.readers.cases import TimedTotals
from jointrank.fit.scores import Scores, verdict

approx = pytest.approx
WINS = {"conditions": [{"id": "wins", "of": "level", "min": 1}]}


def coin_log(shifts):
    lines = ({"run": f"r{n}", "phase": "p", "shift": s, "next": None} for n, s in enumerate(shifts))
    return TimedTotals.in_sequence(totals_of(lines))


def test_scores_equal_those_worked_out_on_paper():
    scores = Scores(paths=100)
    scores.add("g", ["a", "b"], {"board": [0.8, 0], "even": [0.5, 0.5]}, [[1, 0], [0, 1]])
    group = scores.report()["g"]
    board, even = group["forecasters"].values()
    assert (group["runs"], group["forecasts"]) == (2, 4)
    assert board["brier"] == approx({"value": 0.42, "low": 0.02, "high": 0.82})
    assert board["log_loss"]["value"] == approx(-math.log(0.8 * 0.995 * 0.2 * 0.005) / 4, abs=1e-6)
    assert even["board_minus"]["brier"]["value"] == approx(0.17)
    assert board["reliability"][1] == {"forecasts": 2, "predicted": 0.8, "observed": 0.5}


def test_intervals_resample_runs_and_not_forecasts():
    def width(copies):
        scores, happened = Scores(100), (np.arange(100) % 2)[:, None].repeat(copies, axis=1)
        scores.add("g", list(map(str, range(100))), {"board": [0.9] * copies}, happened)
        brier = scores.report()["g"]["forecasters"]["board"]["brier"]
        return brier["high"] - brier["low"]

    assert width(50) == approx(width(1)) == approx(2 * 1.96 * 0.4 / 10, rel=0.1)


@pytest.mark.parametrize(("refits", "predicted"), [(1, 0), (2, 0.5 * 5 / 15)])
def test_a_fit_sees_the_past_alone(cpu_engine, refits, predicted):
    log = coin_log([0] * 10 + [1] * 10)
    report = backtest(
        log, held_out(log, "50%", "100%"), cpu_engine, FitSettings(), WINS, refits=refits
    )
    [wins] = report["conditions"]
    assert (wins["runs"], wins["observed"]) == (10, 1)
    assert wins["predicted"] == approx(predicted, abs=0.01)


def test_a_run_still_open_is_not_the_past(cpu_engine):
    log = coin_log([0, 1, 1])._replace(ended=np.array([0.5, 2.5, 2.5]))
    report = backtest(log, held_out(log, "r2", "r2"), cpu_engine, FitSettings(), WINS)
    assert report["conditions"][0]["predicted"] == 0


def test_correlated_conditions_beat_independence(cpu_engine):
    log, done = TimedTotals.in_sequence(game_totals()), []
    own = [("ana.points", 47.5), ("ana.rebounds", 6.5), (["ana.points", "ana.rebounds"], 54.5)]
    template = {"conditions": [{"id": str(of), "of": of, "over": line} for of, line in own]}
    runs = held_out(log, "40%", "100%")
    report = backtest(
        log, runs, cpu_engine, FitSettings(), template, refits=1, paths=2000, progress=done.append
    )
    assert sum(done) == len(runs) == 96
    assert 60 < report["groups"]["singles"]["runs"] < 90  # void in the games that ana missed
    for group in ("pairs", "triples"):
        gain = report["groups"][group]["forecasters"]["independent"]["board_minus"]["log_loss"]
        assert gain["value"] < 0
    for condition in report["conditions"]:
        assert condition["predicted"] == approx(condition["observed"], abs=0.15)


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("0%", "100%", "no run ended before 'r0'"),
        ("150%", "100%", "not a share"),
        ("r3", "r1", "no run lies between"),
        ("0.7", "100%", "a share such as 70%"),
    ],
)
def test_a_bad_range_names_its_fault(cpu_engine, first, last, message):
    log = coin_log([0, 1, 0, 1])
    with pytest.raises(BadInput, match=message):
        backtest(log, held_out(log, first, last), cpu_engine, FitSettings())


def test_the_plot_puts_a_dot_where_the_figures_say():
    scores = Scores(100)
    scores.add("<g>", ["a", "b"], {"board": [0.25]}, [[1], [0]])
    svg = ElementTree.fromstring(reliability_svg(scores.report()))
    [dot] = svg.findall(".//{*}circle")
    assert (dot.get("cx"), dot.get("cy")) == ("60.0", "120.0")
    assert "<g> (2)" in svg.itertext()


def test_the_base_rate_counts_the_past_and_a_drift_is_named(cpu_engine):
    def report(shifts, **settings):
        log = coin_log(shifts)
        runs = held_out(log, "50%", "100%")
        return backtest(log, runs, cpu_engine, FitSettings(**settings), WINS, refits=1)

    drifting = [0] * 90 + [1] * 110
    moved = report(drifting)
    assert moved["conditions"][0]["base_rate"] == approx(10.5 / 101, abs=1e-6)
    base = moved["groups"]["singles"]["forecasters"]["base rate"]
    assert base["log_loss"]["value"] == approx(-math.log(10.5 / 101), abs=1e-6)
    assert "'wins' from 10% of runs to 100%. A shorter --half-life" in moved["verdict"][-1]
    assert report(drifting, half_life_runs=2)["conditions"][0]["base_rate"] > 0.8
    assert not any("drifts" in sentence for sentence in report([0, 1] * 100)["verdict"])


@pytest.mark.parametrize(
    ("runs", "board", "words"),
    [
        (200, 0.8, "the board beats independence and cannot be told from the base rate."),
        (200, 0.2, "the board loses to independence and loses to the base rate."),
        (10, 0.8, "10 runs are too few to judge the board by."),
    ],
)
def test_the_verdict_goes_by_the_intervals(runs, board, words):
    scores, forecasts = Scores(100), {"board": [board], "independent": [0.5], "base rate": [0.79]}
    scores.add("pairs", list(map(str, range(runs))), forecasts, np.arange(runs) % 5 > 0)
    first, *advice = verdict(scores.report())
    assert (first, len(advice)) == (f"On pairs, {words}", board == 0.2)


def test_a_scorecard_scores_any_forecasts_and_refuses_odd_ones(tmp_path):
    card = Scorecard(paths=100)
    card.add("singles", ["a"], {"board": [0.7, 0.2], "market": [0.5, 0.5]}, [True, False])
    for odd in ({"market": [0.5], "board": [0.5]}, {"board": [0.5], "market": [50]}):
        with pytest.raises(BadInput, match="forecasts: "):
            card.add("singles", ["b"], odd, [True])
    market = card.report()["singles"]["forecasters"]["market"]
    assert market["board_minus"]["brier"]["value"] == pytest.approx((0.09 + 0.04) / 2 - 0.25)
    assert "0.0650" in card.summary()
    card.save_plot(tmp_path / "plot.svg")
    assert "singles (2)" in (tmp_path / "plot.svg").read_text()

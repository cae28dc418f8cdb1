"""`fit_log`, `backtest` and `add_lines`, as a notebook uses them."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from support.fit_logs import SYNTHETIC, cases_table

from jointrank import BadInput, Board, Scanner
from jointrank.fit.api import add_lines, backtest, fit_log
from jointrank.service.cli import main

GAMES, TICKETS, ODDS = (SYNTHETIC / name for name in ("games.jsonl.gz", "tickets.csv", "odds.csv"))
CPU = {"engine": "cpu"}
QUICK = {"refits": 2, "paths": 2000, **CPU}

matplotlib.use("agg")


@pytest.fixture(scope="module")
def report():
    return backtest(TICKETS, **QUICK)


@pytest.fixture(scope="module")
def games():
    return fit_log(GAMES, check=False, effects=False, **CPU)


def test_the_command_writes_what_the_function_gives(tmp_path):
    words = ["fit", str(TICKETS), "--engine=cpu", "--half-life=50", "--timestamp=timestamp"]
    result, board = CliRunner().invoke(main, words), fit_log(str(TICKETS), half_life=50, **CPU)
    board.save(tmp_path / "board.json")
    assert result.stdout == (tmp_path / "board.json").read_text()
    assert json.loads(result.stdout) == board
    assert result.stderr.endswith(board.summary() + "\n")
    held = {row.conditions: row.held for row in board.check + board.occurrences}
    assert board.to_frame().held.tolist() == list(held.values())


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_frames_do_as_well_as_files(read, report, games):
    assert backtest(read(TICKETS), **QUICK) == report
    lined = add_lines(games, read(ODDS))
    assert lined == add_lines(games, ODDS) != games
    assert (lined.new, lined.repriced, lined.unmatched) == (6, 1, ["'Gus'"])
    assert lined.to_frame().odds.count() == 7


def test_a_frame_may_hold_moves(games):
    for frame in (pd.read_json(GAMES, lines=True), pl.read_ndjson(GAMES, infer_schema_length=None)):
        assert fit_log(frame, check=False, effects=False, **CPU) == games


def test_numpys_numbers_are_numbers():
    def options(whole, real):
        like = {"seed": whole(3), "conditions": [{"id": "x", "of": "clock", "max": real(50.1)}]}
        return {
            "first": real(0.8),
            "refits": whole(2),
            "paths": whole(500),
            "like": like,
            "half_life": real(40.1),
            "time_bins": whole(3),
            "carry_age": real(0.1),
            **CPU,
        }

    plain = backtest(TICKETS, **options(int, float))
    assert (plain["runs"], plain) == (80, backtest(TICKETS, **options(np.int16, np.float32)))
    arrays = {"carry_age": np.array([1, 8]), "until": np.datetime64("2025-05-01", "ns"), **CPU}
    lists = {"carry_age": [1, 8], "until": "2025-05-01", **CPU}
    assert fit_log(TICKETS, **arrays) == fit_log(TICKETS, **lists)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (fit_log, {"halflife": 3}, "unknown keyword 'halflife'; did you mean 'half_life'"),
        (fit_log, {"half_life": "long"}, "half_life: .*number.*'long'"),
        (fit_log, {"time_unit": "weeks"}, "time_unit: .*'days'.*'weeks'"),
        (fit_log, {"carry_age": -1}, "carry_age: .*greater than or equal to 0"),
        (fit_log, {"engine": "tpu"}, "unknown engine 'tpu'"),
        (fit_log, {"as_samples": True, "half_life": 9}, "counts every run alike"),
        (fit_log, {}, "nowhere.jsonl: No such file"),
        (backtest, {"refits": 0}, "refits: .*greater than or equal to 1"),
        (backtest, {"paths": 2.5}, "paths: .*integer"),
    ],
)
def test_a_bad_keyword_is_named_before_the_log_is_read(call, options, message):
    with pytest.raises(BadInput, match=message):
        call("nowhere.jsonl", **CPU | options)


def test_lines_can_be_filtered_and_anchored(games, cpu_engine):
    where = {"player": "Ana", "line": [np.float64(44.5)]}
    lined = add_lines(Board.check(dict(games)), ODDS, where=where, anchor=True, engine=cpu_engine)
    [price] = Scanner(lined, engine=cpu_engine).query([["ana_points_over_44.5"]]).results
    assert (lined.new + lined.repriced, price.probability) == (2, pytest.approx(0.5, abs=0.015))
    assert "scales" not in games


def test_a_back_test_as_a_frame_and_a_plot(report):
    pairs = report["groups"]["pairs"]["forecasters"]
    frame = report.to_frame().set_index(["group", "forecaster", "measure"])
    row = frame.loc["pairs", "independent", "log_loss"]
    assert row.board_minus_high == pairs["independent"]["board_minus"]["log_loss"]["high"] < 0
    assert "On pairs, the board beats independence" in report.verdict
    singles, *others = report.plot().axes
    bins = report["groups"]["singles"]["forecasters"]["board"]["reliability"]
    assert singles.collections[0].get_offsets().tolist() == [
        [part["predicted"], part["observed"]] for part in bins
    ]
    assert [axes.get_title().split()[0] for axes in others] == ["pairs", "triples"]


def test_names_stay_text_in_html(games):
    name, tags, texts = "<img src=x onerror=alert(1)>", set(), []
    log = cases_table([("a", team, 1), ("b", team, 1)] for team in [name, "y"] * 100)
    sheet = pd.read_csv(ODDS).replace("Gus", name)
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    plain = fit_log(log, remember="activity", **CPU)
    for result in (backtest(log, **QUICK), plain, add_lines(games, sheet)):
        texts.clear()
        parser.feed(result._repr_html_())
        assert name in "".join(texts)
    assert tags == {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}


@pytest.mark.parametrize(
    ("module", "method"), [("matplotlib.pyplot", "plot"), ("pandas", "to_frame")]
)
def test_a_missing_library_is_named(report, monkeypatch, module, method):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {module.split('.')[0]}"):
        getattr(report, method)()


def test_a_fit_loads_no_optional_library():
    code = (
        "import sys; from jointrank.fit.api import fit_log;"
        f"fit_log({str(TICKETS)!r}, engine='cpu', check=False);"
        "print({'pandas', 'polars', 'matplotlib', 'pyarrow', 'numba'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("progress", [True, False])
def test_long_work_shows_its_progress_in_a_notebook(monkeypatch, capsys, progress):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("jointrank.fit.session._QUIET_S", 0)
    backtest(TICKETS, progress=progress, **QUICK)
    fit_log(TICKETS, progress=progress, **CPU)
    shown = capsys.readouterr().err
    assert [word in shown for word in ("reading", "fitting", "scoring")] == [progress] * 3


@pytest.mark.parametrize("prefix", ["T", ""])
def test_a_whole_1_after_a_share_is_the_whole_log(prefix):
    log = pd.DataFrame({"case": [f"{prefix}{n}" for n in range(1, 11)], "activity": "a"})
    log["timestamp"] = pd.date_range("2025-01-01", periods=10)
    assert backtest(log, first=0.5, last=1, **QUICK)["runs"] == 5
    assert backtest(log, last=np.int64(1), **QUICK)["runs"] == 3
    with pytest.raises(BadInput, match=r"no run ended before .* give a later --from"):
        backtest(log, first=0, last=0.5, **QUICK)


def test_a_whole_number_still_names_a_run():
    log = pd.DataFrame({"case": [3, 2, 1, 0, 4], "activity": "a"})
    log["timestamp"] = pd.date_range("2025-01-01", periods=5)
    bounds = [(2, 1), (1, "100%"), (0, 1.0), (0.2, "1")]
    assert [backtest(log, first=a, last=b, **QUICK)["runs"] for a, b in bounds] == [2, 3, 2, 2]

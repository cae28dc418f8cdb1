import gzip
import json
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner
from support.fit_logs import EXAMPLES, SYNTHETIC

from jointrank import NoGpu, Scanner
from jointrank.fit.scores import aligned
from jointrank.service.cli import main

GAMES, TICKETS, ODDS = (SYNTHETIC / name for name in ("games.jsonl.gz", "tickets.csv", "odds.csv"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOINTRANK_ENGINE", "cpu")


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_a_log_and_a_sheet_give_a_board_that_ranks(cpu_engine):
    run("fit", GAMES, "--out", "board.json")
    assert run("lines", "board.json", ODDS).stderr.endswith("Unmatched: 1.\n  'Gus'\n")
    with Scanner("board.json", engine=cpu_engine) as scanner:
        answer, board = scanner.ranking(), scanner.board()
    assert (len(answer.results), answer.warnings) == (10, [])
    assert board["effects"] == [
        {"without": "ana", "input": "bjorn", "factor": pytest.approx(2, abs=0.2)}
    ]
    assert [item["id"] for item in board["inputs"] if item["value"] == "out"] == ["fay"]
    odds = [condition["odds"] for condition in board["conditions"] if "odds" in condition]
    assert sorted(map(str, odds)) == ["+105", "-110", "-110", "-115", "-135", "1.87", "10/11"]
    assert [path.name for path in Path().iterdir()] == ["board.json"]


@pytest.mark.gpu
@pytest.mark.parametrize("command", ["fit", "effects", "backtest"])
def test_both_engines_print_the_same(cuda_device, command):
    words = [command, GAMES, *(["--refits", 2, "--paths", 500] if command == "backtest" else [])]
    assert run(*words, "--engine", "gpu").stdout == run(*words, "--engine", "cpu").stdout


def test_a_log_is_known_by_its_content_when_its_name_says_nothing():
    Path("a.log").write_bytes(gzip.decompress(GAMES.read_bytes()))
    Path("b.log.gz").write_bytes(gzip.compress(TICKETS.read_bytes()))
    assert run("fit", "a.log", "--no-effects").stdout == run("fit", GAMES, "--no-effects").stdout
    assert run("fit", "b.log.gz").stdout == run("fit", TICKETS).stdout


def test_names_in_a_table_stay_text():
    assert aligned([["007", "1e3"], ["1.50", " a"], ["+2", "\x1b[2J"]]).splitlines() == [
        "007   1e3",
        "1.50   a",
        r"+2    '\x1b[2J'",
    ]


def test_effects_shows_every_verdict():
    table = run("effects", GAMES).stdout.splitlines()
    verdicts = json.loads(run("effects", GAMES, "--json").stdout)
    assert len(table) - 1 == len(verdicts) == 6 * 5 * 3
    assert table[1].split()[:2] == ["ana", "bjorn"]
    assert "confirmed" in table[1]
    assert verdicts[0]["checks"]["placebo"]["passed"]
    assert len(run("effects", GAMES, "--confirmed").stdout.splitlines()) == 1 + 3


def test_effects_that_can_test_nothing_say_what_log_they_need():
    assert "together in 6 runs and apart in 6" in run("effects", TICKETS, "--absences").stderr


def test_a_back_test_prints_scores_and_draws_a_plot():
    words = ["backtest", TICKETS, "--carry-resource", "--refits", 2, "--paths", 2000]
    report = json.loads(run(*words, "--json").stdout)
    brier = report["groups"]["singles"]["forecasters"]["board"]["brier"]["value"]
    assert (report["runs"], list(report["groups"])) == (120, ["singles", "pairs", "triples"])
    assert f"{brier:.4f}" in run(*words).stdout
    assert Path("reliability.svg").read_text().count("<polyline") == 5


def test_names_cannot_steer_the_terminal():
    Path("log.csv").write_text(TICKETS.read_text().replace("Waiting", "\x1b[2JWaiting"))
    output = run("backtest", "log.csv", "--refits", 1, "--paths", 100).output
    assert "\\x1b[2JWaiting" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", GAMES, "--case", "id"], "only a CSV log takes --case"),
        (["fit", TICKETS, "--half-life", "-1"], "half-life: -1.0"),
        (["fit", TICKETS, "--like", "nothing.json"], "nothing.json: No such file"),
        (["fit", TICKETS, "--out", "no/board.json"], "there is no folder no"),
        (["fit", "log.csv", "--out", "log.csv"], "is the file being read"),
        (["fit", TICKETS, "--like", "servers"], "the template's start.phase: unknown phase"),
        (["fit", TICKETS, "--date-format", "%Y-%m-%d %H:%m"], "--date-format: '%Y-%m-%d %H:%m'"),
        (["fit", TICKETS, "--date-format", "%Q"], "--date-format: '%Q' is not"),
        (["fit", TICKETS, "--date-format", "yyyy-MM-dd"], "--date-format: 'yyyy-MM-dd' is not"),
        (["backtest", TICKETS, "--plot", "board.json"], "'board.json' must end in .svg"),
        (["effects", TICKETS], "pass --absences"),
        (["effects", TICKETS], "Effects need a log like a season of games"),
        (["fit", TICKETS, "--as-samples"], "name the board's with --out"),
        (["lines", "servers", ODDS], "give --out"),
        (["lines", "board.json", "bad.csv"], "line 2: the price is '150'"),
    ],
)
def test_an_error_names_its_cause_and_changes_no_file(words, message):
    Path("log.csv").write_bytes(TICKETS.read_bytes())
    Path("bad.csv").write_text("counter,line,odds\nevents,4.5,150\nhandoffs,0.5,2.5\n")
    run("fit", TICKETS, "--out", "board.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(*words, status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_gpu_that_was_asked_for_is_needed_whatever_the_log(monkeypatch):
    def no_gpu(*_):
        raise NoGpu("there is no driver")

    monkeypatch.setattr("jointrank.gpu.GpuEngine", no_gpu)
    assert "there is no driver" in run("fit", TICKETS, "--engine", "gpu", status=1).stderr


@pytest.mark.parametrize(
    ("name", "slip"), [("shot", "SHOT"), ("ana", "ana "), ("ana.points", "Ana.points")]
)
def test_json_lines_that_spell_a_name_two_ways_get_a_note(name, slip):
    text = gzip.decompress(GAMES.read_bytes()).decode()
    Path("log.jsonl").write_text(text.replace(f'"{name}"', f'"{slip}"', 1))
    note = run("fit", "log.jsonl", "--no-effects").stderr.splitlines()[0]
    assert "Kept apart" in note and repr(name) in note and repr(slip) in note


@pytest.mark.parametrize("idle", [[], [{"phase": "month", "next": "month"}]], ids=["stuck", "free"])
def test_a_note_says_when_retiring_will_cut_paths_short(idle, cpu_engine):
    pays = {"phase": "month", "by": "loan", "credit": {"loan.paid": 1}, "next": "month"}
    moves = [pays, pays, *idle, pays | {"retire": True}]
    lines = (json.dumps({"run": run, **move}) for run in range(9) for move in moves)
    Path("log.jsonl").write_text("\n".join(lines))
    noted = "paths were cut short" in run("fit", "log.jsonl", "--out", "b.json").stderr
    assert noted == bool(Scanner("b.json", engine=cpu_engine).ranking().cut_short) == (not idle)


def test_the_first_session_in_the_manual_is_real():
    page = (EXAMPLES.parent / "docs" / "fit.md").read_text("utf-8")
    *steps, _ = page.split("```")[1].split("$ jointrank ")[1:]
    assert len(steps) == 2
    for command, _, output in (step.partition("\n") for step in steps):
        words = [EXAMPLES.parent / w if "/" in w else w for w in command.split()]
        assert run(*words).stderr == output


def test_the_manuals_python_runs_and_its_verdict_is_real():
    docs = EXAMPLES.parent / "docs"
    Path("examples").symlink_to(EXAMPLES)
    code = (docs / "fit.md").read_text("utf-8").split("```python")[1].split("```")[0]
    matplotlib.use("agg")
    exec(code, {})
    assert json.loads(Path("games.json").read_text())["scales"]
    session = (docs / "backtest.md").read_text("utf-8").split("```")[1]
    command, verdict = session.split("$ jointrank ")[1].split("\n...")
    assert run(*command.split()).stdout.endswith(verdict)


def test_the_commands_load_nothing_heavy_until_they_run():
    code = (
        "import sys, jointrank.fit.commands; print({'numba', 'dateutil', 'cupy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

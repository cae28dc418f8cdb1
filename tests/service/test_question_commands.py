"""`jointrank query` and `distributions`, and what the commands say of small chances."""

import json

import pytest
from click.testing import CliRunner
from support.service_rig import dice

from jointrank import Scanner
from jointrank.service.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dice.json").write_text(json.dumps(dice()))
    (tmp_path / "rare.csv").write_text(
        "a,b,c\n" + "1,1,0\n" * 3 + "1,0,1\n0,1,1\n" + "0,0,0\n" * 99_995
    )
    conditions = [{"id": name, "of": name, "min": 1} for name in "abc"]
    (tmp_path / "rare.json").write_text(
        json.dumps({"samples": "rare.csv", "conditions": conditions})
    )
    return lambda *arguments: CliRunner().invoke(main, [*arguments, "--engine", "cpu"])


@pytest.mark.parametrize("arguments", [("rank", "rare.json"), ("query", "rare.json", "a", "b")])
def test_small_chances_keep_three_figures_and_come_with_a_remedy(run, arguments):
    result = run(*arguments)
    assert "0.0000300" in result.stdout.split()
    assert "fewer than 30 paths" in result.stderr and "100 times the rows" in result.stderr


BET = json.dumps({"legs": [{"of": "level", "over": 0.5}], "odds": 2, "stake": -1})


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("bets.jsonl", f"{BET}\r\n\r\n{BET}\r\n", "positions[1]"),
        ("bets.jsonl", f"{BET}\n{BET},", "bets.jsonl: line 2: not JSON at column"),
        ("bets.json", f"{BET}\n{BET}", "JSON Lines in a .jsonl file"),
        ("bets.csv", "id,odds,stake", "Bets are JSON"),
        ("bets.yaml", "# none yet", "expected a list of positions"),
    ],
)
def test_files_of_bets_in_utf_16(run, tmp_path, name, text, words):
    (tmp_path / name).write_text(text, "utf-16")
    assert words in run("exposure", "dice.json", name).output


def test_a_boards_file_may_have_any_name(run, tmp_path):
    for name in ("my dice.json", "dice.v2.json"):
        (tmp_path / name).write_text(json.dumps(dice()))
    legs = ("ann_3", '{"board": "dice_v2", "condition": "high"}')
    result = run("price", "my dice.json", *legs, "--with", "dice.v2.json", "--set", "ann=out")
    assert result.exit_code == 0 and "void" in result.stdout


def test_a_query_with_its_subsets(run, cpu_engine):
    arguments = ("query", "dice.json", "high", "!bob_3", "--subsets", "--set", "ann=2")
    scanner = Scanner(dice(), engine=cpu_engine, name="dice")
    wanted = scanner.query([["high", "!bob_3"]], subsets=True, event={"inputs": {"ann": 2}})
    assert json.loads(run(*arguments, "--json").stdout) == wanted.model_dump(exclude_unset=True)
    result = run(*arguments)
    hits = [int(row.split()[1]) for row in result.stdout.splitlines()[1:]]
    assert hits == [price.hits for price in wanted.results[0].subsets] and not result.stderr
    assert "(void)" in run("query", "dice.json", "ann_3", "--set", "ann=out").stdout


def test_distributions(run, cpu_engine):
    arguments = ("distributions", "dice.json", '{"ann.n": 1, "bob.n": -1}', "--given", "high")
    arguments += ("--quantile", "0.95", "--thresholds", "4")
    wanted = Scanner(dice(), engine=cpu_engine, name="dice").distributions(
        of={"ann.n": 1, "bob.n": -1}, given="high", quantiles=[0.95], thresholds=4
    )
    assert json.loads(run(*arguments, "--json").stdout) == wanted.model_dump()
    title, _, tail, _, *rows = run(*arguments).stdout.splitlines()
    [found] = wanted.distributions
    assert title.startswith("ann.n - bob.n: mean") and len(rows) == len(found.thresholds)
    assert list(map(float, tail.split())) == pytest.approx(
        list(found.quantiles[0].model_dump().values()), abs=1e-4
    )
    every = run("distributions", "dice.json", "--set", "cat=out").stdout
    assert every.count(": mean") == 4 and "cat.n: void" in every
    assert "did you mean 'level'" in run("distributions", "dice.json", "levle").stderr


def test_an_infinite_measure_is_shown_without_a_mean(run, tmp_path):
    model = "def path(random): return {'x': 2.0 if random.random() < 0.7 else 1e999}"
    board = {"model": model, "conditions": [{"id": "a", "of": "x", "min": 3}]}
    (tmp_path / "never.json").write_text(json.dumps(board))
    printed = run("distributions", "never.json").stdout
    assert printed.startswith("x: mean -,") and "min 2, max -" in printed


def test_values_and_shares_are_never_rounded(run, tmp_path):
    board = {"samples": {"x": [1.23456, 1.23456, 0, 5]}}
    board["conditions"] = [{"id": "a", "of": "x", "min": 0}]
    (tmp_path / "fine.json").write_text(json.dumps(board))
    printed = run("distributions", "fine.json", "--quantile", "0.99999").stdout
    assert "at least 1.23456 (0.75)" in printed and printed.split()[-3:] == ["0.99999", "5", "5"]


def test_tiny_values_and_long_odds_are_readable(run, tmp_path):
    board = {"samples": {"x": [1e-9, 2.12e-9, 2.12e-9, 4e-9]}}
    board["conditions"] = [{"id": "a", "of": "x", "min": 3e-9}]
    (tmp_path / "tiny.json").write_text(json.dumps(board))
    printed = run("distributions", "tiny.json", "--quantile", "0.9999999999").stdout
    assert "mean 2.31e-9" in printed and printed.split()[-3:] == ["0.9999999999", "4e-9", "4e-9"]
    priced = run("price", "tiny.json", "a", "--odds", "22132").stdout.split()
    assert {"0.2500", "22132", "5532"} <= set(priced)

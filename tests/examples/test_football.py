"""The football board against exact Poisson sums, and the manual's commands on it."""

import json
import math
import re
import runpy
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from jointrank import Scanner
from jointrank.service.cli import main

ROOT = Path(__file__).parents[2]
football = runpy.run_path(ROOT / "examples/football/board.py")["football"]
TOTAL = ["home.goals", "away.goals"]
MANY = 400_000


def exact(test):
    def poisson(mean, count):
        return math.exp(-mean) * mean**count / math.factorial(count)

    return sum(poisson(1.5, h) * poisson(1, a) * test(h, a) for h in range(25) for a in range(25))


@pytest.fixture(scope="module")
def match(cpu_engine):
    return Scanner(football(1.5, 1.0) | {"paths": MANY}, engine=cpu_engine)


@pytest.mark.slow
def test_prices_are_those_of_poisson_goals(match):
    handicap = {"of": "level", "over": 0.75}
    won, back = (
        exact(lambda h, a: (h - a > 1) + (h - a == 1) / 2),
        exact(lambda h, a: h - a == 1) / 2,
    )
    cases = [
        (["home_win"], exact(lambda h, a: h > a)),
        (["draw"], exact(lambda h, a: h == a)),
        (["away_win"], exact(lambda h, a: h < a)),
        (["home_scores", "away_scores"], exact(lambda h, a: h * a > 0)),
        (["over_2.5"], exact(lambda h, a: h + a > 2)),
        (["home_minus_1.5"], exact(lambda h, a: h - a > 1)),
        ([handicap], won / (1 - back)),
        (["kane_scores"], 1 - math.exp(-0.6)),
        (["kane_scores", "home_win"], exact(lambda h, a: (h > a) * (1 - 0.6**h))),
    ]
    results = match.tickets([{"legs": legs} for legs, _ in cases], push="drop").results
    for result, (legs, wanted) in zip(results, cases, strict=True):
        assert abs(result.price - wanted) < 0.001 + 3 * result.standard_error, legs


@pytest.mark.slow
@pytest.mark.parametrize(("line", "edge"), [(2, 0.169), (2.25, 0.0406)])
def test_the_edge_on_a_total_that_can_push(match, line, edge):
    ticket = {"legs": [{"of": TOTAL, "over": line}], "odds": 2.0}
    [settled], [lost] = (match.tickets([ticket], push=rule).results for rule in (None, "lose"))
    assert settled.edge == pytest.approx(edge, abs=0.002 + 3 / MANY**0.5) and not settled.warnings
    assert lost.edge == pytest.approx(-0.0876, abs=0.006)


@pytest.mark.parametrize(
    ("start", "left"), [({"clock": 89}, 1), ({"clock": 80, "horizon": 95}, 15)]
)
def test_in_play_only_the_minutes_left_count(cpu_engine, start, left):
    match = Scanner(football(1.5, 1.0) | {"paths": 100_000}, engine=cpu_engine)
    answer = match.apply({"start": start | {"level": 1, "counters": {"home.goals": 1}}})
    (more,) = match.query([["over_1.5"]]).results
    assert abs(more.probability - (1 - math.exp(-2.5 * left / 90))) < 4 * more.standard_error
    assert not answer.cut_short


@pytest.mark.slow
def test_standard_errors_agree_with_the_spread_over_seeds(cpu_engine):
    quarter, whole = {"of": TOTAL, "over": 2.25}, {"of": "level", "over": 0}
    tickets = [
        {"legs": ["home_win", "kane_scores", "over_2.5"]},
        {"legs": [quarter]},
        {"legs": [whole]},
        {"legs": ["kane_scores"], "given": ["draw"]},
        {"legs": ["home_win", {"board": "other", "condition": "draw"}]},
        {"legs": [quarter, whole]},
    ]

    def priced(seed):
        board = football(1.5, 1.0) | {"paths": 500}
        other = Scanner(board | {"seed": seed + 10**6}, engine=cpu_engine, name="other")
        first = Scanner(board | {"seed": seed}, engine=cpu_engine)
        return first.tickets(tickets, others=[other], push="drop").results

    *plain, two_pushes = (
        statistics.mean(r.standard_error for r in results)
        / statistics.stdev(r.price for r in results)
        for results in zip(*map(priced, range(300)), strict=True)
    )
    assert plain == pytest.approx([1] * 5, rel=0.12)
    assert 1 <= two_pushes <= 1.3  # with several legs that can push, the formula errs high


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/pricing.md", "examples/football/README.md"])
def test_the_pages_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for kind, code in blocks:
        if kind == "python":
            exec(code, names := {})
            assert all(result.probability > 0 for result in names["answer"].results)
        for program, *words in map(shlex.split, code.splitlines() if kind == "sh" else ()):
            if program == "python":
                made = subprocess.check_output([sys.executable, ROOT / words[0], *words[1:-2]])
                Path(words[-1]).write_bytes(made)
                assert json.loads(made) == football(1.5, 1.0)
            else:
                done = CliRunner().invoke(main, words)
                assert done.exit_code == 0 and not done.stderr, done.output

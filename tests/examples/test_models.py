"""The examples that are models, each against an exact calculation, and their pages."""

import functools
import math
import re
import runpy
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import linalg, stats

from jointrank import Scanner
from jointrank.board.reading import example_board
from jointrank.model.gather import model_text
from jointrank.service.cli import main

ROOT = Path(__file__).parents[2]
ELECTION, TENNIS, FOOTBALL = (
    runpy.run_path(ROOT / "examples" / file)
    for file in ("election/election.py", "tennis/tennis.py", "football/match.py")
)


@pytest.fixture(scope="module")
def check(cpu_engine):
    """Hold the chances of some combinations within four standard errors of their exact values."""
    scanners = {}

    def run(example, inputs, expected):
        if (file := example["__file__"]) not in scanners:
            scanners[file] = Scanner(example["board"] | {"paths": 100_000}, engine=cpu_engine)
        combinations = [legs.split() for legs in expected]
        results = scanners[file].query(combinations, event={"inputs": inputs}).results
        for result, (legs, chance) in zip(results, expected.items(), strict=True):
            assert abs(result.probability - chance) <= 4 * result.standard_error, legs

    return run


@pytest.mark.parametrize("inputs", [{}, {"swing": -2, "PA.lead": 4}])
def test_the_election_is_that_of_a_multivariate_normal(check, inputs):
    names, covariance = ELECTION["NAMES"], ELECTION["COVARIANCE"]
    means = np.array([inputs.get(f"{name}.lead", lead) for name, lead in ELECTION["POLLS"].items()])
    means += inputs.get("swing", 0)
    margins = np.random.default_rng(0).multivariate_normal(means, covariance, 1_000_000)
    votes = ELECTION["SAFE_VOTES"] + (margins > 0) @ ELECTION["VOTES"]
    pair = [names.index("PA"), names.index("WI")]
    both = stats.multivariate_normal(-means[pair], covariance[np.ix_(pair, pair)]).cdf([0, 0])
    expected = {
        "TX": stats.norm.cdf(means[names.index("TX")] / math.sqrt(17)),
        "PA WI": both,
        "landslide": (votes >= 350).mean(),
        "blue_wins !PA": ((votes >= 270) & (margins[:, pair[0]] <= 0)).mean(),
    }
    check(ELECTION, inputs, expected)


def race(chance_at, target, ann, bob):
    """Ann's chance of reaching a target two ahead, from her chance on each point by its number."""

    @functools.cache
    def wins(ann, bob):
        if max(ann, bob) >= target and abs(ann - bob) >= 2:
            return float(ann > bob)
        p, q = chance_at(ann + bob), chance_at(ann + bob + 1)
        if ann == bob >= target - 1:
            return p * q / (p * q + (1 - p) * (1 - q))
        return p * wins(ann + 1, bob) + (1 - p) * wins(ann, bob + 1)

    return wins(ann, bob)


@functools.cache
def endings(sets, games, points, ann_serves):
    """The chance of each final score in sets, with the number of games still to be finished."""
    if max(sets) == 2:
        return {(*sets, 0): 1.0}
    if max(games) == 7 or (max(games) == 6 and min(games) <= 4):
        sets = sets[0] + (games[0] > games[1]), sets[1] + (games[1] > games[0])
        return endings(sets, (0, 0), (0, 0), ann_serves)
    first, second = (0.64, 0.39) if ann_serves else (0.39, 0.64)
    if games == (6, 6):
        held = race(lambda n: (first, second, second, first)[n % 4], 7, *points)
    else:
        held = race(lambda n: first, 4, *points)
    found = Counter()
    for after, share in (((games[0] + 1, games[1]), held), ((games[0], games[1] + 1), 1 - held)):
        for (ann, bob, more), chance in endings(sets, after, (0, 0), not ann_serves).items():
            found[ann, bob, more + 1] += share * chance
    return found


@pytest.mark.parametrize(
    ("sets", "games", "points", "ann_serves", "earlier"),
    [
        ((0, 0), (0, 0), (0, 0), True, 0),
        ((0, 1), (4, 5), (2, 3), True, 10),
        ((1, 0), (6, 6), (3, 4), False, 9),
    ],
)
def test_tennis_has_the_exact_chances_from_any_score(
    check, sets, games, points, ann_serves, earlier
):
    inputs = {"ann_serves": ann_serves, "earlier_games": earlier}
    for name, score in {"sets": sets, "games": games, "points": points}.items():
        inputs |= {f"ann.{name}": score[0], f"bob.{name}": score[1]}

    def exact(test):
        ends = endings(sets, games, points, ann_serves).items()
        return sum(p for (ann, bob, more), p in ends if test(ann, bob, earlier + sum(games) + more))

    expected = {
        "ann_wins": exact(lambda ann, bob, total: ann > bob),
        "ann_by_two_sets": exact(lambda ann, bob, total: bob == 0),
        "bob_wins over_29.5_games": exact(lambda ann, bob, total: bob > ann and total > 29.5),
    }
    check(TENNIS, inputs, expected)


def test_the_served_tennis_board_is_the_example():
    """After editing the example, write this value to core/board/examples/tennis.json."""
    assert example_board("tennis") == TENNIS["board"] | {"model": model_text(TENNIS["path"])}


def test_football_without_chasing_has_poisson_goals(check):
    expected = {
        "draw": stats.skellam(1.5, 1).pmf(0),
        "over_2.5": stats.poisson(2.5).sf(2),
        "home_at_half_time": stats.skellam(0.675, 0.45).sf(0),
        "kane_scores mbappe_scores": (1 - math.exp(-0.6)) * (1 - math.exp(-0.45)),
    }
    check(FOOTBALL, {"chase": 1}, expected)
    without_kane = {"saka_scores": 1 - math.exp(-0.3), "home_scores": 1 - math.exp(-1.5)}
    check(FOOTBALL, {"chase": 1, "kane": "out"}, without_kane)


def test_football_in_play_follows_the_markov_chain_of_its_lead(check):
    leads = np.arange(-15, 16)
    rates = np.diag(np.where(leads < 0, 1.8, 1.5)[:-1], 1)
    rates += np.diag(np.where(leads > 0, 1.2, 1.0)[1:], -1)
    rates -= np.diag(rates.sum(axis=1))
    to_half_time = linalg.expm(rates * 0.45 * 15 / 45)[leads == -1][0]
    comeback = (to_half_time * (leads < 0)) @ linalg.expm(rates * 0.55) @ (leads > 0)
    check(FOOTBALL, {"minute": 30, "away.goals": 1}, {"away_at_half_time home_win": comeback})
    late = {"minute": 80, "home.goals": 1, "home.late_goals": 1}
    held = linalg.expm(rates * 0.55 * 10 / 45)[leads == 1][0] @ (leads > 0)
    check(FOOTBALL, late, {"home_win": held, "first_half_goal": 0})


@pytest.mark.parametrize("folder", ["election", "tennis", "football"])
def test_the_commands_print_what_the_page_shows(folder, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "examples" / folder / "README.md").read_text("utf-8").replace("\\\n", "")
    shown = re.findall(r"^\$ jointrank (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert shown
    for command, output in shown:
        assert CliRunner().invoke(main, [*shlex.split(command), "--engine=cpu"]).output == output

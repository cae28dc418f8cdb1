"""A model of fifty lines, for timing the compiler. It uses much of the language."""

from collections.abc import Callable
from math import exp, log
from typing import Any

import numpy as np

from jointrank.loadtest.bench.models.plain import Measures

TEAMS = 10
RATINGS = np.linspace(0.3, -0.3, TEAMS)
FIXTURES = [(home, away) for home in range(TEAMS) for away in range(TEAMS) if home != away]


def season(home_edge: float) -> Callable[..., Measures]:
    """Make a league's season. Each `home_edge` gives a text that no cache has seen."""

    def play(random: Any, gap: float, pace: float) -> tuple[int, int]:
        mood = random.gamma(20.0, 1 / 20)
        home = random.poisson(pace * mood * exp(gap + home_edge))
        away = random.poisson(pace * mood * exp(-gap))
        if home == away and random.random() < 0.1:
            if random.random() < 1 / (1 + exp(-4 * gap)):
                home += 1
            else:
                away += 1
        return home, away

    def knockout(random: Any, form: Any, first: int, second: int, pace: float) -> int:
        home, away = play(random, form[first] - form[second], pace)
        while home == away:
            home, away = random.binomial(5, 0.76), random.binomial(5, 0.74)
        return first if home > away else second

    def path(random: Any, pace: float = 1.3, doubt: float = 0.1) -> Measures:
        form = RATINGS + doubt * random.standard_normal(TEAMS)
        points = [0] * TEAMS
        difference = [0] * TEAMS
        goals = biggest = 0
        for home, away in FIXTURES:
            scored, conceded = play(random, form[home] - form[away], pace)
            if scored > conceded:
                points[home] += 3
            elif scored < conceded:
                points[away] += 3
            else:
                points[home] += 1
                points[away] += 1
            difference[home] += scored - conceded
            difference[away] += conceded - scored
            surprise = log((scored + 1) / (conceded + 1)) - (form[home] - form[away])
            form[home] += 0.01 * surprise
            form[away] -= 0.01 * surprise
            goals += scored + conceded
            biggest = max(biggest, abs(scored - conceded))
        table = sorted(range(TEAMS), key=lambda team: (-points[team], -difference[team]))
        upper = knockout(random, form, table[0], table[3], pace)
        lower = knockout(random, form, table[1], table[2], pace)
        champion = knockout(random, form, upper, lower, pace)
        return {
            "points": points,
            "champion": [team == champion for team in range(TEAMS)],
            "goals": goals,
            "biggest": biggest,
        }

    return path

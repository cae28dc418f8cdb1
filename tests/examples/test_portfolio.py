"""The portfolio example, against the closed form of its one-factor model."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from jointrank import Scanner

FOLDER = Path(__file__).parents[2] / "examples" / "portfolio"
EXAMPLE = runpy.run_path(FOLDER / "portfolio.py")
PATHS = EXAMPLE["board"]["paths"]

# Given the common factor, names default independently, so all else is one integral over it.
FACTORS = np.linspace(-7, 7, 281)
DENSITY = np.exp(-(FACTORS**2) / 2) / np.exp(-(FACTORS**2) / 2).sum()


def chances_by_factor(rho):
    return norm.cdf((norm.ppf(EXAMPLE["CHANCES"])[:, None] - rho**0.5 * FACTORS) / (1 - rho) ** 0.5)


def exact(amounts, given, rho):
    """The chance of each total."""
    totals = np.zeros((sum(amounts) + 1, len(FACTORS)))
    totals[0] = 1
    for name, (amount, chance) in enumerate(zip(amounts, chances_by_factor(rho), strict=True)):
        totals = totals * (1 - chance) * (name != given) + np.roll(totals, amount, 0) * chance
    return totals @ DENSITY / (totals @ DENSITY).sum()


@pytest.fixture(scope="module")
def portfolio(cpu_engine):
    return Scanner(EXAMPLE["board"], engine=cpu_engine)


@pytest.mark.parametrize(("given", "rho"), [(None, 0.3), (50, 0.3), (None, 0.5)])
def test_defaults_and_the_tail_of_the_loss(portfolio, given, rho):
    portfolio.apply({"inputs": {"correlation": rho}})
    paths = PATHS * (1 if given is None else EXAMPLE["CHANCES"][given])
    legs = [] if given is None else [f"firm{given}"]
    answer = portfolio.distributions(of=["defaults", "loss"], given=legs, quantiles=[0.99])
    defaults, loss = answer.distributions
    at_least = exact([1] * 100, given, rho)[::-1].cumsum()[::-1]
    for row in defaults.thresholds[1:30]:
        chance = at_least[row.at_least]
        assert abs(row.probability - chance) < 4 * math.sqrt(chance * (1 - chance) / paths)

    chances, [tail] = exact(EXAMPLE["EXPOSURES"].tolist(), given, rho), loss.quantiles
    value = np.searchsorted(chances.cumsum(), 0.99)
    excess = np.maximum(np.arange(len(chances)) - value, 0)
    error = math.sqrt(chances @ excess**2 / paths) / 0.01
    assert abs(chances[: int(tail.value) + 1].sum() - 0.99) < 4 * math.sqrt(0.0099 / paths)
    assert abs(tail.shortfall - value - chances @ excess / 0.01) < 4 * error


def test_the_likeliest_pairs(portfolio):
    chances = chances_by_factor(0.5)
    best = chances[-2:].prod(axis=0) @ DENSITY
    for result in portfolio.apply({"inputs": {"correlation": 0.5}}).results:
        chance = chances[[int(name[4:]) for name in result.conditions]].prod(axis=0) @ DENSITY
        assert abs(result.probability - chance) < 4 * result.standard_error
        assert chance > best - 4 * result.standard_error


def test_importance_sampling_finds_what_plain_paths_cannot(cpu_engine):
    with Scanner(EXAMPLE["TILTED"], engine=cpu_engine) as tilted:
        [ruin] = tilted.tickets([{"legs": [{"of": "defaults", "min": 80}]}]).results
    chance = exact([1] * 100, None, 0.3)[80:].sum()
    assert chance < 1 / PATHS
    assert abs(ruin.probability - chance) < 4 * ruin.standard_error < chance / 10


@pytest.mark.slow
def test_it_prints_what_its_page_shows(capsys):
    runpy.run_path(FOLDER / "portfolio.py", run_name="__main__")
    shown = re.search(r"portfolio\.py\n(.*?)```", (FOLDER / "README.md").read_text(), re.S)
    assert capsys.readouterr().out == shown[1]

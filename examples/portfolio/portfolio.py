"""A hundred loans that default together when one common factor falls."""

from math import exp, sqrt
from statistics import NormalDist

import numpy as np

from jointrank import Scanner

NAMES = [f"firm{number:02}" for number in range(100)]
CHANCES = np.geomspace(0.002, 0.05, 100)  # of default within a year
CUTOFFS = np.array([NormalDist().inv_cdf(chance) for chance in CHANCES])
EXPOSURES = 1 + np.arange(100) % 10  # lost on default, in millions


def path(random, correlation=0.3, tilt=0.0):
    """`tilt` draws more bad years than there are, and `ratio` makes up for that."""
    economy = random.normal(-tilt)
    worth = sqrt(correlation) * economy + sqrt(1 - correlation) * random.normal(size=len(CUTOFFS))
    down = worth < CUTOFFS
    return {
        "down": down,
        "defaults": down.sum(),
        "loss": (down * EXPOSURES).sum(),
        "ratio": exp(tilt * economy + tilt**2 / 2),
    }


board = {
    "model": path,
    "paths": 200_000,
    "conditions": [{"id": name, "of": f"down.{i}", "min": 1} for i, name in enumerate(NAMES)],
    "combinations": [{"size": 2}],
    "rank": {"by": "probability", "top": 3},
}


def report(portfolio, title, given=()):
    asked = portfolio.distributions(of=["defaults", "loss"], given=given, quantiles=[0.99])
    defaults, loss = asked.distributions
    print(title)
    for row in defaults.thresholds:
        if row.at_least in (5, 20):
            print(f"  at least {row.at_least} defaults: {row.probability:.2%}")
    tail = loss.quantiles[0]
    print(f"  99% loss {tail.value}, expected shortfall {tail.shortfall:.1f}")


def report_pairs(answer, title):
    print(title)
    for result in answer.results:
        print(f"  {', '.join(result.conditions)}: {result.probability:.2%}")


def report_tail(portfolio):
    worst_years = {"given": {"worst": {"of": "loss", "beyond": 0.99}}}
    report_pairs(portfolio.what_if(worst_years), "The likeliest pairs in the worst 1% of years:")
    losses = [{f"down.{i}": int(amount)} for i, amount in enumerate(EXPOSURES)]
    parts = [
        each.mean for each in portfolio.distributions(of=losses, event=worst_years).distributions
    ]
    print(f"  {NAMES[np.argmax(parts)]} is the largest part: {max(parts):.1f} of {sum(parts):.1f}")


def report_ruin(portfolio, title):
    [ruin] = portfolio.tickets([{"legs": [{"of": "defaults", "min": 80}]}]).results
    error = f"± {ruin.standard_error:.0e}" if ruin.probability else "(no path shows it)"
    print(f"  {title}: {ruin.probability:.3g} {error}")


TILTED = board | {"inputs": {"tilt": 4.5}, "weight": {"ratio": "ratio"}}

if __name__ == "__main__":
    with Scanner(board) as portfolio, Scanner(TILTED) as tilted:
        report(portfolio, "The whole portfolio:")
        report(portfolio, "Given that firm50 defaults:", ["firm50"])
        report_tail(portfolio)
        print("The chance of at least 80 defaults:")
        report_ruin(portfolio, "by plain sampling")
        report_ruin(tilted, "by importance sampling")
        answer = portfolio.apply({"inputs": {"correlation": 0.5}})
        report(portfolio, "After the correlation rises from 0.3 to 0.5:")
        report_pairs(answer, "The pairs then most likely to default together:")

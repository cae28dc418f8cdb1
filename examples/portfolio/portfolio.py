"""A hundred loans that default together when one common factor falls."""

from math import sqrt
from statistics import NormalDist

import numpy as np

from jointrank import Scanner

NAMES = [f"firm{number:02}" for number in range(100)]
CHANCES = np.geomspace(0.002, 0.05, 100)  # of default within a year
CUTOFFS = np.array([NormalDist().inv_cdf(chance) for chance in CHANCES])
EXPOSURES = 1 + np.arange(100) % 10  # lost on default, in millions


def path(random, correlation=0.3):
    economy = random.normal()
    worth = sqrt(correlation) * economy + sqrt(1 - correlation) * random.normal(size=len(CUTOFFS))
    down = worth < CUTOFFS
    return {"down": down, "defaults": down.sum(), "loss": (down * EXPOSURES).sum()}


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


if __name__ == "__main__":
    with Scanner(board) as portfolio:
        report(portfolio, "The whole portfolio:")
        report(portfolio, "Given that firm50 defaults:", ["firm50"])
        answer = portfolio.apply({"inputs": {"correlation": 0.5}})
        report(portfolio, "After the correlation rises from 0.3 to 0.5:")
        print("The pairs then most likely to default together:")
        for result in answer.results:
            print(f"  {', '.join(result.conditions)}: {result.probability:.2%}")

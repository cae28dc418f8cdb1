"""A hundred loans that default together when one common factor falls."""

from statistics import NormalDist

import numpy as np

from jointrank import Scanner

NAMES = [f"firm{number:02}" for number in range(100)]
CHANCES = np.geomspace(0.002, 0.05, 100)  # of default within a year
EXPOSURES = 1 + np.arange(100) % 10  # lost on default, in millions
CORRELATION = 0.3


def board(paths: int = 1_000_000, seed: int = 0) -> dict[str, object]:
    draw, cutoffs = np.random.default_rng(seed), map(NormalDist().inv_cdf, CHANCES)
    common = CORRELATION**0.5 * draw.standard_normal(paths)
    table = {
        name: common + (1 - CORRELATION) ** 0.5 * draw.standard_normal(paths) < cutoff
        for name, cutoff in zip(NAMES, cutoffs, strict=True)
    }
    loss = sum(table[name] * exposure for name, exposure in zip(NAMES, EXPOSURES, strict=True))
    return {
        "samples": table | {"defaults": sum(table.values()), "loss": loss},
        "conditions": [{"id": name, "of": name, "min": 1} for name in NAMES],
        "combinations": [{"size": 3}],
        "rank": {"by": "probability", "top": 3},
    }


if __name__ == "__main__":
    with Scanner(board()) as portfolio:
        for given in ([], ["firm50"]):
            asked = portfolio.distributions(of=["defaults", "loss"], given=given, quantiles=[0.99])
            defaults, loss = asked.distributions
            print("Given that firm50 defaults:" if given else "The whole portfolio:")
            for row in defaults.thresholds:
                if row.at_least in (5, 10, 20):
                    print(f"  at least {row.at_least} defaults: {row.probability:.2%}")
            tail = loss.quantiles[0]
            print(f"  99% loss {tail.value}, expected shortfall {tail.shortfall:.1f}")
        print("The triples most likely to default together:")
        for result in portfolio.ranking().results:
            print(f"  {', '.join(result.conditions)}: {result.probability:.3%}")

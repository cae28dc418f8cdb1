"""An election whose states err together, as polls do. The leads are made up."""

import numpy as np

# Each contested state's electoral votes, the blue candidate's lead in points, and its region.
STATES = {
    "AZ": (11, -1.5, "southwest"),
    "FL": (30, -6.0, "south"),
    "GA": (16, -1.0, "south"),
    "MI": (15, 1.5, "lakes"),
    "MN": (10, 5.5, "lakes"),
    "NC": (16, -1.5, "south"),
    "NV": (6, 0.5, "southwest"),
    "PA": (19, 0.5, "lakes"),
    "TX": (40, -7.0, "southwest"),
    "WI": (10, 1.0, "lakes"),
}
SAFE_VOTES = 216  # from the states that blue is sure to win
NATIONAL, REGIONAL, LOCAL = 3.0, 2.0, 2.0  # standard deviations of the polls' error, in points

# This is ordinary set-up code. It could as well read your polls with pandas.
NAMES = list(STATES)
VOTES, LEADS, REGIONS = (np.array(column) for column in zip(*STATES.values(), strict=True))
COVARIANCE = (
    NATIONAL**2 + REGIONAL**2 * np.equal.outer(REGIONS, REGIONS) + LOCAL**2 * np.eye(len(NAMES))
)
POLLS = dict(zip(NAMES, LEADS, strict=True))


def path(random, swing=0.0, lead=POLLS):
    """`swing` moves every state towards blue. `lead` gives an input for each, such as `PA.lead`."""
    margins = random.multivariate_normal([lead[name] + swing for name in NAMES], COVARIANCE)
    return {
        "margin": {name: margins[i] for i, name in enumerate(NAMES)},
        "votes": SAFE_VOTES + np.sum(np.where(margins > 0, VOTES, 0)),
    }


board = {
    "model": path,
    "paths": 100_000,
    "conditions": [
        {"id": "blue_wins", "of": "votes", "min": 270},
        {"id": "landslide", "of": "votes", "min": 350},
        *({"id": name, "of": f"{name}.margin", "over": 0} for name in NAMES),
    ],
    "combinations": [{"size": 2, "from": NAMES}],
}

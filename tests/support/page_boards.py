"""Small boards for the page's tests."""

AWKWARD = [
    "__proto__",
    "constructor",
    "<img src=x onerror=alert(1)>",
    "\"'></td><script>alert(1)</script>",
    "W" * 110,
    "ニコラ・ヨキッチ",
    "\u202eمحمد صلاح",
    " a&b=c #1  ",
]


def named_board(names):
    """Each name is an input with a counter and a condition of its own."""
    moves = [
        {"phase": "p", "next": "p", "weight": 1, "by": name, "credit": {f"{name}.n": 1}}
        for name in names
    ]
    return {
        "paths": 500,
        "steps": 24,
        "start": {"phase": "p"},
        "inputs": [{"id": name, "spread": 0.5} for name in names],
        "moves": moves,
        "conditions": [{"id": name, "of": f"{name}.n", "min": 3} for name in names],
    }


def rare_loss_board():
    """The loss is 40, but 5,000 on one path in fifty."""
    moves = [
        {"phase": "p", "next": None, "weight": weight, "by": "plant", "credit": {"loss": loss}}
        for weight, loss in [(98, 40), (2, 5000)]
    ]
    return {
        "paths": 2000,
        "steps": 1,
        "start": {"phase": "p"},
        "inputs": [{"id": "plant"}],
        "moves": moves,
        "conditions": [{"id": "ruin", "of": "loss", "min": 1000}],
        "combinations": [{"size": 1}],
    }

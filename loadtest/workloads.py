"""The boards that the benchmark times, one per row."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jointrank.board.reading import example_board

Document = dict[str, Any]

MILLION = 1_000_000
LONG_STEPS = 1000
END_CHANCE = 0.0045  # per step, which leaves (1 - (1 - p)^1000) / 1000p = 22% of the steps live
ALTERNATE_LINES = (-2, -1.5, -1, -0.75, -0.5, 0.5, 0.75, 1, 1.5, 2)  # from a board's own


class Workload(NamedTuple):
    title: str
    document: Callable[[], Document]
    kind: Literal["scan", "subsets", "cascade", "distributions"] = "scan"
    large: bool = False
    shared_bytes: int | None = None  # a cap on a block's shared memory


def servers(**changes: Any) -> Document:
    return {**example_board("servers"), **changes}


def players_lines(document: Document) -> list[Document]:
    """Return a board's conditions that are a player's `over`."""
    return [each for each in document["conditions"] if "over" in each and "." in each["of"]]


def seven_scenarios() -> Document:
    board = servers()
    values = ("out", 0.25, 0.5, 0.75, 1, 1.25, 1.5)
    chances = (0.1, 0.1, 0.1, 0.15, 0.3, 0.15, 0.1)
    board["inputs"][-1]["value"] = [
        {"value": value, "chance": chance} for value, chance in zip(values, chances, strict=True)
    ]
    return board


def full_length() -> Document:
    """`servers` with longer paths, and bounds that grow with them."""
    board = servers(paths=MILLION)
    for condition in board["conditions"]:
        for bound in condition.keys() & {"min", "over"}:
            condition[bound] = round(condition[bound] * LONG_STEPS / board["steps"])
    return {**board, "steps": LONG_STEPS}


def uneven() -> Document:
    """`full_length` with one more move in each phase, which ends the path."""
    board = full_length()
    for phase in dict.fromkeys(move["phase"] for move in board["moves"]):
        weights = [move["weight"] for move in board["moves"] if move["phase"] == phase]
        ending = {
            regime: sum(weight[regime] for weight in weights) * END_CHANCE / (1 - END_CHANCE)
            for regime in weights[0]
        }
        board["moves"].append({"phase": phase, "weight": ending, "next": None})
    return board


def wide_counters() -> Document:
    """`servers` with a fourth counter per input, and amounts that spread over many values."""
    board = servers()
    for place, move in enumerate(board["moves"]):
        counters = [*move["credit"], f"{move['by']}.bytes"]
        move["credit"] = dict.fromkeys(counters, 400 + place * 37 % 500)
    for condition in board["conditions"]:
        if "." in condition["of"]:
            condition["min"] *= 650
    return board


WORKLOADS = {
    "servers": Workload("`servers`, top 10", servers),
    "top100": Workload("top 100", lambda: servers(rank={"top": 100})),
    "scenarios": Workload("seven scenarios", seven_scenarios),
    "combinations": Workload(
        "every combination of 2 to 4 of the 47 conditions",
        lambda: servers(combinations=[{"size": size} for size in (2, 3, 4)]),
    ),
    "million": Workload("1,000,000 paths", lambda: servers(paths=MILLION), large=True),
    "basketball": Workload("`basketball`", lambda: example_board("basketball")),
    "capped": Workload(
        "`basketball` in the 99 KB of shared memory that `sm_120` has",
        lambda: example_board("basketball"),
        shared_bytes=99 * 1024,
    ),
    "subsets": Workload("255 subsets with their simulation, before JSON", servers, "subsets"),
    "full-length": Workload("1,000,000 paths of 1,000 steps", full_length, large=True),
    "uneven": Workload("the same, ending at random with 22% of steps live", uneven, large=True),
    "hundred": Workload("100 paths", lambda: servers(paths=100)),
    "thousand": Workload("1,000 paths", lambda: servers(paths=1000)),
    "cascade": Workload("cascade of `servers`, before JSON", servers, "cascade"),
    "large-cascade": Workload(
        "cascade of 121 x 170,000 paths, before JSON",
        lambda: servers(paths=170_000),
        "cascade",
        large=True,
    ),
    "distributions": Workload("distributions, before JSON", wide_counters, "distributions"),
}

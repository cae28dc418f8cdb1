"""A template is a board with any of its fields left out. The fit supplies the rest."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from jointrank.board.models import Board
from jointrank.board.sums import coefficients_of
from jointrank.errors import BadInput, show, suggest
from jointrank.fit.tally import some

Document = dict[str, Any]

_STAND_INS = {
    "steps": 1,
    "inputs": [{"id": "x"}],
    "moves": [{"phase": "x", "weight": 1, "next": None}],
    "conditions": [{"id": "x", "of": "level", "min": 0}],
}


def checked_template(template: object) -> Document:
    """A copy to build on. One with moves is an earlier fit, whose estimates are dropped."""
    if not isinstance(template, Mapping):
        raise BadInput(
            f"the template must be an object with a board's fields (got {show(template)})"
        )
    board: Document = copy.deepcopy(
        {k: v for k, v in template.items() if k not in ("moves", "samples")}
    )
    start = board.get("start", {})
    try:
        whole_start = {"phase": "x", **start} if isinstance(start, dict) else start
        Board.check({**_STAND_INS, **board, "start": whole_start})
    except BadInput as error:
        raise BadInput(f"the template's {error}") from None
    if template.get("moves"):
        board.pop("effects", None)
        board.pop("scales", None)
        for item in board.get("inputs", []):
            item.pop("spread", None)
    return board


def counters_of(condition: Mapping[str, Any]) -> list[str]:
    return list(coefficients_of(condition["of"]))


def drop_unknown(board: Document, counters: Collection[str], notes: list[str]) -> None:
    """Take out what the template says of counters that no move credits."""
    known = {"level", "clock", *counters}
    amounts = board.get("start", {}).get("counters", {})
    missing = [name for name in amounts if name not in known]
    for name in missing:
        del amounts[name]
    dropped = []
    for condition in board["conditions"]:
        named = counters_of(condition)
        missing += [name for name in named if name not in known]
        if known.isdisjoint(named):
            dropped.append(condition["id"])
        elif isinstance(of := condition["of"], dict):
            condition["of"] = {name: of[name] for name in named if name in known}
        elif len(named) > 1:
            condition["of"] = [name for name in named if name in known]
    if not missing:
        return
    cause = (
        f"The log never credits {some(dict.fromkeys(missing))} ({suggest(missing[0], counters)})"
    )
    if len(dropped) == len(board["conditions"]):
        raise BadInput(f"{cause}, so none of the template's conditions is left")
    notes.append(
        cause + (f", so these conditions are left out: {some(dropped)}." if dropped else ".")
    )
    drop_conditions(board, dropped)


def drop_conditions(board: Document, ids: Collection[str]) -> None:
    """Take conditions out, with every mention of them."""

    def left(names: list[str]) -> list[str]:
        return [name for name in names if name not in ids]

    board["conditions"] = [item for item in board["conditions"] if item["id"] not in ids]
    for family in board.get("combinations", []):
        if "from" in family:
            family["from"] = left(family["from"])
    if "exclude" in board:
        board["exclude"] = [left(names) for names in board["exclude"] if len(left(names)) > 1]
    if "quotes" in board:
        board["quotes"] = [q for q in board["quotes"] if left(q["conditions"]) == q["conditions"]]

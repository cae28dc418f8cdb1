"""Turn the names that users write into numbers, with an error that suggests the nearest one."""

import re

from jointrank.board.compiled import CompiledBoard, Numbering
from jointrank.errors import BadInput, show, suggest, unknown

OPPOSITE_MARK = re.compile(r"[!~¬^-] ?|not?[ _-]", re.IGNORECASE)
"""How people begin an opposite. Advice must never drop it: that is the other bet."""


def look_up(numbering: Numbering, name: str, field: str, kind: str) -> int:
    """Return the number of `name`. `field` and `kind` word the error if there is none."""
    number = numbering.numbers.get(name)
    if number is None:
        if kind == "condition" and (opposite := OPPOSITE_MARK.match(name)):
            raise BadInput(
                f"{field}: unknown condition {show(name)}; an opposite cannot stand here, so give "
                f"the other side of {show(name[opposite.end() :])} a condition of its own"
            )
        raise unknown(field, kind, name, numbering.names)
    return number


def look_up_literal(board: CompiledBoard, name: str, field: str) -> int:
    """Return the literal of `id` or `!id`."""
    literal = board.literals.get(name)
    if literal is None:
        mark = OPPOSITE_MARK.match(name)
        meant, prefix = (name[mark.end() :], "!") if mark else (name, "")
        remedy = suggest(prefix + meant, (prefix + each for each in board.conditions.names))
        raise BadInput(f"{field}: unknown condition {show(name)}; {remedy}")
    return literal


def defined_once(field: str, ids: list[str]) -> Numbering:
    """Number the ids of a board's list, and refuse any that is repeated."""
    numbering = Numbering(ids)
    for place, name in enumerate(ids):
        if (other := numbering.numbers[name]) != place:
            raise BadInput(f"{field}[{other}].id: {show(name)} is defined twice; rename one")
    return numbering

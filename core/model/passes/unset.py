"""Allow for the cells that a program may load before it has stored anything in them.

That happens to the number of a name that is None, and to the cells past a list's end. A path
ignores such a value, but steps that have been moved ahead of their guard still work on it. An unset
variable holds 0, and an unset cell of an array may hold anything.
"""

from collections.abc import Sequence

from jointrank.model.builder import Builder
from jointrank.model.typed import Buffer, Step, Var, walk

_Stored = int
"""The variables that every way to a step has stored, with a bit for each."""

_UNREACHED: _Stored = -1


def with_indexes_clamped(setup: Sequence[Step]) -> list[Step]:
    """Keep the set-up's indexes within their arrays, if an index could come from an unset cell."""
    loaded = (step.buffer for step in walk(setup) if step.op == "load" and step.buffer)
    has_whole_array = any(b.kind == "int" and b.size > 1 and b.data is None for b in loaded)
    return _clamped(setup) if has_whole_array else list(setup)


def _clamped(steps: Sequence[Step]) -> list[Step]:
    made = Builder()
    for step in steps:
        step.body, step.otherwise = _clamped(step.body), _clamped(step.otherwise)
        if step.buffer and isinstance(step.args[0], Var):
            index = made.emit("max", made.emit("min", step.args[0], step.buffer.size - 1), 0)
            step.args = (index, *step.args[1:])
        made.add(step)
    return made.steps


def loaded_unset(*bodies: Sequence[Step]) -> set[Buffer]:
    """Return the variables that may be loaded unset, when these lists of steps run in turn."""
    search = _Search()
    search.through([step for body in bodies for step in body], 0)
    return search.found


class _Search:
    def __init__(self) -> None:
        self.found: set[Buffer] = set()
        self._bits: dict[Buffer, _Stored] = {}
        self._on_leaving: dict[object, _Stored] = {}

    def through(self, steps: Sequence[Step], stored: _Stored) -> _Stored:
        """Go from what is stored before some steps to what is stored after them."""
        for step in steps:
            if step.buffer and step.buffer.size == 1:
                bit = self._bits.setdefault(step.buffer, 1 << len(self._bits))
                if step.op == "store":
                    stored |= bit
                elif not stored & bit:
                    self.found.add(step.buffer)
            elif step.op == "leave":
                self._on_leaving[step.label] &= stored
                stored = _UNREACHED
            elif step.op == "if":
                stored = self.through(step.body, stored) & self.through(step.otherwise, stored)
            elif step.op == "block":
                self._on_leaving[step.label] = _UNREACHED
                stored = self.through(step.body, stored) & self._on_leaving[step.label]
            elif step.op == "loop":
                self.through(step.body, stored)
                stored = _UNREACHED
            elif step.op in ("for", "each"):
                after_a_turn, count = self.through(step.body, stored), step.args[0]
                stored = after_a_turn if isinstance(count, int) and count > 0 else stored
        return stored

"""Find the variables that a path may load before it has stored anything in them.

That happens to the number of a name that is None, or that only one arm of a branch assigns. The
path ignores what it loads, but steps that have been moved ahead of their guard still work on it.
"""

from collections.abc import Sequence

from jointrank.model.typed import Buffer, Step

_Stored = int
"""The variables that every way to a step has stored, with a bit for each."""

_UNREACHED: _Stored = -1


def loaded_unset(*bodies: Sequence[Step]) -> set[Buffer]:
    """Return those variables, for lists of steps that run one after another."""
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

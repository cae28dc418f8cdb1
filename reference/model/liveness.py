"""Find the variables and arrays whose present values a path may still read, at each branch.

A lane that is switched off waits at some later step. A store need only spare that lane if the path
can read the old value from there on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jointrank.model.typed import Buffer, Step
from jointrank.reference.model.assembly import Value

Needed = int
"""A set of buffers, with a bit for each."""

DRAWN: Needed = 1
"""The count of a path's draws, which is treated as one more variable."""


def is_variable(buffer: Buffer) -> bool:
    return buffer.size == 1 and buffer.is_own


class Mask(NamedTuple):
    """The lanes that a step applies to, and what the others will read when they go on."""

    on: Value
    latest: Value  # the last of the conditions whose conjunction is `on`
    needed: Needed = 0
    needed_earlier: Needed = 0  # by the lanes that were off before `latest` was applied


class Liveness:
    """What a path still needs `before` and `after` each step that has a body.

    `otherwise` has what it needs at the start of each else arm.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.before: dict[Step, Needed] = {}
        self.after: dict[Step, Needed] = {}
        self.otherwise: dict[Step, Needed] = {}
        self._bits: dict[Buffer, Needed] = {}
        self._on_leaving: dict[object, Needed] = {}
        # A lane keeps its memory for its next path, which may load a cell that it then ignores.
        self._through(steps, self._through(steps, 0, False) & ~DRAWN, True)

    def bit(self, buffer: Buffer) -> Needed:
        return self._bits.get(buffer) or self._bits.setdefault(buffer, 2 << len(self._bits))

    def _through(self, steps: Sequence[Step], needed: Needed, is_final: bool) -> Needed:
        """Go from what is needed after some steps to what is needed before them."""
        for step in reversed(steps):
            if step.buffer and step.op == "load":
                needed |= self.bit(step.buffer)
            elif step.buffer and is_variable(step.buffer):
                needed &= ~self.bit(step.buffer)
            elif step.op in ("draw", "drawn"):
                needed |= DRAWN
            elif step.op == "leave":
                needed = self._on_leaving[step.label]
            elif step.op in ("if", "block", "for", "each", "loop"):
                self.after[step] = needed
                self.before[step] = needed = self._into(step, needed, is_final)
        return needed

    def _into(self, step: Step, after: Needed, is_final: bool) -> Needed:
        if step.op == "if":
            self.otherwise[step] = self._through(step.otherwise, after, is_final)
            return self.otherwise[step] | self._through(step.body, after, is_final)
        if step.op == "block":
            self._on_leaving[step.label] = after
            return self._through(step.body, after, is_final)
        # One pass finds what a turn needs. The steps inside then learn what the next turn needs.
        needed = self._through(step.body, 0, False) | (after if step.result else 0)
        if is_final:
            self._through(step.body, needed, True)
        return needed

"""Work through one path's steps, to learn which measures a model returns.

A walk cannot always tell the length of a list or the keys of a dict, though every path has the
same ones. The compiled model then checks that each path agrees with this trial.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from jointrank.model.builder import ZEROS
from jointrank.model.front.context import Context
from jointrank.model.library import primitives
from jointrank.model.library.uniforms import unit
from jointrank.model.typed import OPERATIONS, Buffer, Operand, Step, Var

_MOST_STEPS = 400_000  # over all the walks of a model
_MEANINGS = {op: meaning or primitives.fma for op, (_, meaning) in OPERATIONS.items()}


class _Abandoned(Exception):
    """The path fails, or is too long."""


class Trial:
    """Path 0 of seed 0, with the inputs at their defaults and 1 in each cell of a table's row."""

    def __init__(self, c: Context, given: Buffer, defaults: Sequence[float]) -> None:
        self._c, self._drawn, self._is_abandoned = c, 0, False
        self._done: set[Step] = set()
        self._values: dict[Var, Operand] = {}
        self._cells = defaultdict[Buffer, dict[int, Operand]](dict)
        self._cells[given].update(enumerate(map(float, defaults)))

    def values_of(self, wanted: Sequence[Operand]) -> list[Any] | None:
        """Return some values as they are after the walk's steps so far, if they can be found."""
        if self._is_abandoned or self._c.is_stale:
            return None
        steps = [*takewhile(lambda step: step not in self._done, reversed(self._c.steps))][::-1]
        self._done.update(steps)
        self._c.facts.tried += len(self._cells) // 16
        for part in [each for each in self._cells if each.within]:
            whole, start = part.outermost()
            self._cells[whole] |= {start + at: x for at, x in self._cells.pop(part).items()}
        try:
            self._run(steps)
        except _Abandoned:
            self._is_abandoned = True
            return None
        return list(map(self._get, wanted))

    def _get(self, value: Operand) -> Any:
        return self._values.get(value, ZEROS[value.kind]) if isinstance(value, Var) else value

    def _run(self, steps: Sequence[Step]) -> object:
        """Return the label for which the path leaves these steps, or None."""
        self._c.facts.tried += 1 + len(steps)
        if self._c.facts.tried > _MOST_STEPS:
            raise _Abandoned
        for step in steps:
            args, left = list(map(self._get, step.args)), None
            if step.op == "leave":
                left = step.label
            elif step.op == "if":
                left = self._run(step.body if args[0] else step.otherwise)
            elif step.op == "block":
                left = None if (left := self._run(step.body)) is step.label else left
            elif step.op in ("for", "loop"):
                left = self._repeat(step, args[0] if args else _MOST_STEPS)
            elif step.op == "check" and not args[0]:
                raise _Abandoned
            elif step.op == "store" and step.buffer:
                whole, start = step.buffer.outermost()
                self._cells[whole][start + args[0]] = args[1]
            elif step.result:
                self._values[step.result] = self._result(step, args)
            if left is not None:
                return left
        return None

    def _repeat(self, step: Step, turns: int) -> object:
        for turn in range(turns):
            if step.result:
                self._values[step.result] = turn
            if (left := self._run(step.body)) is not None:
                return left
        return None

    def _result(self, step: Step, args: list[Any]) -> Any:
        assert step.result
        if meaning := _MEANINGS.get(step.op):
            return meaning(*args)
        if step.buffer:
            (whole, start), zero = step.buffer.outermost(), ZEROS[step.buffer.kind]
            at = start + args[0]
            if whole.data is None:
                return self._cells[whole].get(at, zero)
            return whole.data.item(at) if 0 <= at < whole.size else zero
        if step.routine:
            self._values.update(zip(step.routine.parameters, args, strict=True))
            self._run(step.routine.body)
            return self._get(step.routine.result)
        if step.op == "draw":
            self._drawn += 1
            return unit(primitives.Draw(0, 0, self._drawn - 1), 0)
        if step.op == "word":
            return primitives.word(primitives.Draw(0, 0, args[0]), args[1])
        if step.op == "drawn":
            return self._drawn
        return 1.0 if step.result.kind == "float" else 1

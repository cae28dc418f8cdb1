"""Rewrite steps so that they have no branch.

A branch costs a warp as long as a dozen operations, its lanes often take both arms anyway, and the
compiler overlaps nothing across it. So both arms are worked out, and a `select` keeps one's values.
A check or a rare case is only noted: the caller must then run the original steps instead.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jointrank.model.builder import Builder
from jointrank.model.passes.effects import Survey
from jointrank.model.typed import OPERATIONS, Buffer, Operand, Step, Var, bounds_of

ROW = 1024  # as in model.cuh
DRAWN = Buffer("int", low=0, high=2**32 - 1)
"""The path's place in its stock of draws, which the step `peek` reads."""

_SLOW = {"div": 16, "sqrt": 16, "quotient": 8, "remainder": 8, "mul_fits": 8}
_FREE = {"load", "store", "if", "block", "leave", "not"}


def is_rare(step: Step) -> bool:
    return step.op == "report" or bool(step.routine and step.routine.is_rare)


def straight_cost(steps: Sequence[Step]) -> float:
    """Count the operations of the steps once rewritten, or return infinity if they cannot be."""
    total = 0.0
    for step in steps:
        if is_rare(step):
            break
        if step.op in OPERATIONS or step.op in ("draw", "drawn", "check", "output", *_FREE):
            total += _SLOW.get(step.op, step.op not in _FREE)
            total += straight_cost(step.body) + straight_cost(step.otherwise)
        else:
            return math.inf
    return total


class Flow(NamedTuple):
    """One way through the steps: when it is taken, and the variables that it has changed."""

    is_taken: Operand
    variables: dict[Buffer, Operand]


class Exit(NamedTuple):
    """The way out of a loop. A lane that has taken it runs on idly until the strides end."""

    label: object
    is_taken: Buffer
    saved: dict[Buffer, Buffer]  # where each variable keeps the value that it had then


class Straight(Builder):
    """Builds the steps without branches, and keeps their changes apart.

    Its `steps` change nothing. If `is_usual` holds after them, the caller runs `effects` and the
    `stores` of the final flow. The original steps must not read an array that they also write.

    A load runs even where its branch is not taken, and its index may then come from a cell that was
    never set. So an index is clamped, unless it follows from the `counters` of loops alone.
    """

    def __init__(self, counters: Iterable[Var], way_out: Exit | None = None) -> None:
        super().__init__()
        self.is_usual: Operand = True
        self.effects: list[Step] = []  # outputs, and stores to arrays
        self.values: dict[Var, Operand] = {}  # what stands for each original
        self.at_exit = Flow(True, {})  # the variables of `way_out`
        self._exit, self._survey = way_out, Survey()
        self._left: dict[object, Flow] = {}  # by the label of a block
        self._initial: dict[Buffer, Operand] = {}
        self._counted = set(counters)  # and the values that are made of those and constants

    def run(self, steps: Sequence[Step], flow: Flow | None) -> Flow | None:
        """Append the steps, and return the flow that reaches their end, if any does."""
        for step in steps:
            if flow is None:
                break
            args = [self.values.get(a, a) if isinstance(a, Var) else a for a in step.args]
            flow = self._step(step, args, flow)
        return flow

    def like(
        self, model: Var | Buffer, op: str, *args: Operand, buffer: Buffer | None = None
    ) -> Var:
        """Append a step whose result has the kind and the range of `model`."""
        result = Var(model.kind)
        result.low, result.high = model.low, model.high
        self.add(Step(op, args, result, buffer))
        if not buffer and all(map(self._is_counted, args)):
            self._counted.add(result)
        return result

    @staticmethod
    def stores(flow: Flow) -> list[Step]:
        return [Step("store", (0, value), None, each) for each, value in flow.variables.items()]

    def _step(self, step: Step, args: list[Operand], flow: Flow) -> Flow | None:
        if is_rare(step):
            self._require(False, flow)
            return None
        if step.op == "leave" and self._exit and step.label == self._exit.label:
            self._note_exit(self._exit, flow)
            return None
        if step.op == "leave":
            self._left[step.label] = self._joined(flow.is_taken, flow, self._left.get(step.label))
            return None
        if step.op in ("if", "block"):
            return self._branches(step, args, flow)
        if step.op == "check":
            self._require(args[0], flow)
        elif step.result:
            self.values[step.result] = self._result(step, args, flow)
        elif step.buffer and step.buffer.size == 1:
            flow.variables[step.buffer] = args[1]
        else:
            effect = dataclasses.replace(step, args=tuple(args))
            is_real = self._is_real(flow)
            self.effects += [effect if is_real is True else Step("if", (is_real,), body=[effect])]
        return flow

    def _result(self, step: Step, args: list[Operand], flow: Flow) -> Operand:
        assert step.result
        if step.op in ("draw", "drawn"):
            place = self._variable(DRAWN, flow)
            if step.op == "drawn":
                return self.like(step.result, "quotient", place, ROW)
            flow.variables[DRAWN] = self.like(DRAWN, "add", place, ROW)
            return self.like(step.result, "peek", place)
        if step.buffer and step.buffer.size == 1:
            return self._variable(step.buffer, flow)
        if step.buffer and not self._is_always_within(args[0], step.buffer):
            cells = Buffer("int", low=0, high=step.buffer.size - 1)
            args = [self.like(cells, "clamp", args[0], cells.high)]
        return self.like(step.result, step.op, *args, buffer=step.buffer)

    def _is_counted(self, value: Operand) -> bool:
        return not isinstance(value, Var) or value in self._counted

    def _is_always_within(self, index: Operand, buffer: Buffer) -> bool:
        low, high = bounds_of(index)
        return self._is_counted(index) and low >= 0 and high < buffer.size

    def _branches(self, step: Step, args: list[Operand], flow: Flow) -> Flow | None:
        if step.op == "block":
            found, left = self.run(step.body, flow), self._left.pop(step.label, None)
            found = self._joined(left.is_taken, left, found) if left else found
        else:
            body, otherwise = (
                self.run(arm, Flow(self.emit("and", flow.is_taken, holds), dict(flow.variables)))
                for arm, holds in ((step.body, args[0]), (step.otherwise, self.emit("not", *args)))
            )
            found = self._joined(args[0], body, otherwise) if body else otherwise
        if found and self._survey[step].leaves <= {self._exit and self._exit.label}:
            return found._replace(is_taken=flow.is_taken)
        return found

    def _joined(self, is_first: Operand, first: Flow, second: Flow | None) -> Flow:
        if second is None:
            return first
        variables = {}
        for each in first.variables | second.variables:
            a, b = self._variable(each, first), self._variable(each, second)
            variables[each] = a if a is b else self.like(each, "select", is_first, a, b)
        return Flow(self.emit("or", first.is_taken, second.is_taken), variables)

    def _note_exit(self, way_out: Exit, flow: Flow) -> None:
        """Copy each variable to its saved place, unless the lane has left the loop already."""
        noted = self.at_exit
        has_left = self._variable(way_out.is_taken, noted)
        for each, copy in way_out.saved.items():
            old, new = self._variable(copy, noted), self._variable(each, flow)
            noted.variables[copy] = self.like(copy, "select", has_left, old, new)
        noted.variables[way_out.is_taken] = self.emit("or", has_left, flow.is_taken)

    def _is_real(self, flow: Flow) -> Operand:
        has_left = self._variable(self._exit.is_taken, self.at_exit) if self._exit else False
        return self.emit("and", flow.is_taken, self.emit("not", has_left))

    def _require(self, condition: Operand, flow: Flow) -> None:
        is_fine = self.emit("or", self.emit("not", self._is_real(flow)), condition)
        self.is_usual = self.emit("and", self.is_usual, is_fine)

    def _variable(self, buffer: Buffer, flow: Flow) -> Operand:
        if buffer in flow.variables:
            return flow.variables[buffer]
        if buffer not in self._initial:
            self._initial[buffer] = self.like(buffer, "load", 0, buffer=buffer)
        return self._initial[buffer]

"""Count a path's turns against `steps`, and its work against the budgets.

Whatever is certain to happen is counted once, beforehand. So a model whose loops all have constant
lengths counts nothing as it runs.
"""

import functools
from collections.abc import Sequence

from jointrank.model.builder import Builder
from jointrank.model.passes.effects import Survey
from jointrank.model.passes.ranges import LEAST_TURN_WORK
from jointrank.model.typed import (
    MOST_PATH_WORK,
    SHORT,
    WORK_PER_STEP,
    Buffer,
    Fault,
    Operand,
    Routine,
    Step,
    Var,
)

TOO_MUCH_WORK = (
    f"one path does more than {MOST_PATH_WORK:,} operations; shorten its loops or its arrays"
)
_REPORTED_AT = 2**18  # operations, so that a run over its budget ends soon
_MOST_ASSUMED = 256  # an arm of a branch that costs no more is charged whether it runs or not
_MOST_ASSUMED_IN_A_LOOP = 2048  # likewise for all the turns that a loop may take
_SHORT_TURNS = 4
_DRAW_WORK = 42  # which also keeps a path below 2 ** 22 draws, as the GPU's count of them needs


def gather_turns(steps: Sequence[Step]) -> list[Step]:
    """Merge the counts of turns that always happen together, and lift them out of their loops."""
    survey = Survey()

    def gather(body: Sequence[Step]) -> list[Step]:
        made: list[Step] = []
        open_count: Step | None = None
        for step in body:
            effects, counted = survey[step], step
            step.body, step.otherwise = gather(step.body), gather(step.otherwise)
            if step.op == "for" and isinstance(step.args[0], int) and not effects.leaves:
                inner = next((each for each in step.body if each.op == "turn"), None)
                if inner:
                    step.body = [each for each in step.body if each is not inner]
                    counted = Step("turn", (_count(inner) * step.args[0],), fault=inner.fault)
            if counted.op == "turn" and open_count:
                if _count(counted) > _count(open_count):
                    open_count.fault = counted.fault
                open_count.args = (_count(open_count) + _count(counted),)
            elif counted.op == "turn":
                made.append(open_count := counted)
            made += [step] if step.op != "turn" else []
            open_count = None if effects.leaves else open_count
        return made

    return gather(steps)


def _count(turn: Step) -> int:
    assert isinstance(turn.args[0], int)
    return min(turn.args[0], 2**40)


@functools.cache
def cost_of(routine: Routine) -> int:
    return _plain_cost(routine.body)


def _plain_cost(steps: Sequence[Step]) -> int:
    """Estimate the operations of steps that count nothing themselves."""
    total = 0
    for step in steps:
        inside = max(_plain_cost(step.body), _plain_cost(step.otherwise))
        total += _DRAW_WORK * (step.op == "draw")
        total += 1 + inside * (_SHORT_TURNS if step.op in ("for", "loop") else 1)
        if step.routine and not step.routine.is_rare:
            total += cost_of(step.routine)
    return total


class Meter(Builder):
    """Adds the counting to a set-up or to a path.

    The counts are compared with their limits at the end, and wherever a loop could run on.
    """

    def __init__(self, steps: int, *, reports: bool) -> None:
        super().__init__()
        self._most_turns, self._reports, self._survey = steps, reports, Survey()
        self._turns, self._unreported, self._reported = Buffer("int"), Buffer("int"), Buffer("int")
        self._counts_work, self._line = False, 0
        self._longest = (0, 0)  # the greatest count of turns, and its line
        self._unseen = 0  # the most work that the code so far can add without looking at the total
        self.certain_work = 0

    def metered(self, steps: Sequence[Step], turns: Operand) -> tuple[list[Step], Operand]:
        """Return the new steps, and the count of turns after them, given the count before."""
        body, self.certain_work = self._body(steps)
        self.store(self._turns, 0, turns)
        self.store(self._unreported, 0, 0)
        self.store(self._reported, 0, min(self.certain_work, MOST_PATH_WORK))
        if self.certain_work > MOST_PATH_WORK:
            self._check_turns(self._longest[0], self._longest[1])
            self.check(False, Fault(self._line, TOO_MUCH_WORK))
        self.steps += body
        self._check_turns(turns := self.load(self._turns), self._longest[1])
        if self._counts_work:
            self._report(self.load(self._unreported))
        return self.steps, turns

    def _body(self, steps: Sequence[Step], head: Step | None = None) -> tuple[list[Step], int]:
        """Return the steps with their counting, and the work that is left to be charged ahead."""
        cost = 0
        with self.into([]) as made:
            for step in steps:
                if step.op == "turn":
                    self._count_turns(step, step is head)
                    continue
                if step.label == SHORT or not (step.body or step.otherwise or step.op == "loop"):
                    cost += _plain_cost([step])
                elif step.op in ("for", "loop"):
                    cost += self._loop(step)
                elif step.op == "block":
                    step.body, inside = self._body(step.body)
                    cost += inside
                else:
                    step.body, yes = self._arm(step.body)
                    step.otherwise, no = self._arm(step.otherwise)
                    cost += 1 + max(yes, no)
                made.append(step)
        return made, cost

    def _arm(self, steps: Sequence[Step]) -> tuple[list[Step], int]:
        body, cost = self._body(steps)
        if cost <= _MOST_ASSUMED:
            return body, cost
        looks = self._unseen + cost > _REPORTED_AT
        self._unseen += 0 if looks else cost
        return self._charged(body, cost, looks), 0

    def _loop(self, step: Step) -> int:
        turn = next((each for each in step.body if each.op == "turn"), None)
        count = step.args[0] if step.args and not self._survey[step].leaves else None
        before, self._unseen = self._unseen, 0
        step.body, cost = self._body(step.body, turn)
        unseen, self._unseen = self._unseen, before
        self._line = step.fault.line if step.fault else self._line
        cost = max(cost, WORK_PER_STEP if turn else LEAST_TURN_WORK)
        if isinstance(count, Var) and count.high * cost <= _MOST_ASSUMED_IN_A_LOOP:
            count = max(count.high, 0)
        if isinstance(count, int):
            if before + unseen * count > _REPORTED_AT:
                step.body = self._charged(step.body, 0, True)
            else:
                self._unseen += unseen * count
            return cost * count
        # A loop that counts its turns is bounded by `steps`, and need not look at its work.
        is_bounded = turn is not None and (cost + unseen) * self._most_turns <= MOST_PATH_WORK // 4
        step.body = self._charged(step.body, cost, not is_bounded)
        step.label = self._most_turns if turn else None
        return 1

    def _count_turns(self, step: Step, is_head: bool) -> None:
        assert step.fault
        count, line = min(_count(step), self._most_turns + 1), step.fault.line
        turns, self._longest = (
            self.emit("add", self.load(self._turns), count),
            max(self._longest, (count, line)),
        )
        if is_head or count > _MOST_ASSUMED:
            self._check_turns(turns, line)
        self.store(self._turns, 0, turns)

    def _check_turns(self, turns: Operand, line: int) -> None:
        most = self._most_turns
        message = f"a path takes more than {most:,} turns of loops; end the loop, or raise `steps`"
        self.check(self.emit("le", turns, most), Fault(line, message))

    def _charged(self, body: Sequence[Step], cost: int, looks: bool) -> list[Step]:
        self._counts_work = True
        with self.into([]) as made:
            work = self.emit("add", self.load(self._unreported), min(cost, MOST_PATH_WORK + 1))
            self.store(self._unreported, 0, work)
            if looks:
                with self.into([]) as report:
                    self._report(work)
                self.add(Step("if", (self.emit("le", _REPORTED_AT, work),), body=report))
        return [*made, *body]

    def _report(self, work: Operand) -> None:
        total = self.emit("add", self.load(self._reported), work)
        self.check(self.emit("le", total, MOST_PATH_WORK), Fault(self._line, TOO_MUCH_WORK))
        self.store(self._reported, 0, total)
        self.store(self._unreported, 0, 0)
        if self._reports:
            self.add(Step("report", (work,)))

"""What a step does, counting all the steps inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jointrank.model.typed import Buffer, Step, Var, messages_of

USUAL_TURNS = 16  # a guess, for a loop of unknown length
_MOST_RUNS = 1e18


@dataclass(slots=True)
class Effects:
    uses: set[Var] = field(default_factory=set)  # that are defined outside it
    reads: set[Buffer] = field(default_factory=set)
    writes: set[Buffer] = field(default_factory=set)
    leaves: set[object] = field(default_factory=set)  # the labels outside it
    ops: set[str] = field(default_factory=set)  # with "check" for a call that can fail


class Survey(dict[Step, Effects]):
    """The effects of steps, each worked out when it is first asked for."""

    def __missing__(self, step: Step) -> Effects:
        found = Effects({arg for arg in step.args if isinstance(arg, Var)}, ops={step.op})
        if step.buffer:
            (found.reads if step.op == "load" else found.writes).add(step.buffer.outermost()[0])
        elif step.op == "leave":
            found.leaves.add(step.label)
        elif messages_of(step):
            found.ops.add("check")
        inside = (*step.body, *step.otherwise)
        for inner in map(self.__getitem__, inside):
            found.uses |= inner.uses
            found.reads |= inner.reads
            found.writes |= inner.writes
            found.leaves |= inner.leaves
            found.ops |= inner.ops
        if inside:
            found.uses.difference_update(each.result for each in (step, *inside))
        if step.op == "block":
            found.leaves.discard(step.label)
        self[step] = found
        return found


def usual_runs(steps: Sequence[Step], runs: float = 1.0) -> Iterator[tuple[Step, float]]:
    """Yield every step in order, with an estimate of how often it runs."""
    for step in steps:
        yield step, runs
        turns = step.args[0] if step.op == "for" else USUAL_TURNS if step.op == "loop" else 1
        turns = min(max(turns.high, 1), USUAL_TURNS) if isinstance(turns, Var) else turns
        if step.body or step.otherwise:
            yield from usual_runs([*step.body, *step.otherwise], min(runs * turns, _MOST_RUNS))

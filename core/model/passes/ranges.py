"""Prove a range for every whole number, so that checks can go and 32 bits can stand for 64.

A buffer's range covers all that is ever stored in it. A variable begins at 0, so its range covers
that too if it may be loaded first. A counter that is only added to is bounded as well, since a path
can take only so many turns.
"""

from collections.abc import Iterator, Sequence

from jointrank.model.passes.unset import loaded_unset
from jointrank.model.typed import (
    GREATEST,
    LEAST,
    MOST_PATH_WORK,
    Buffer,
    Operand,
    Step,
    Var,
    kind_of,
)

Range = tuple[int, int]
Node = Var | Buffer

LEAST_TURN_WORK = 8
MOST_TURNS = 2 * MOST_PATH_WORK // LEAST_TURN_WORK
"""No step runs more often than this on one path. The factor covers work that is not yet checked."""

_ANY: Range = (LEAST, GREATEST)
_EITHER: Range = (0, 1)
_WORD: Range = (0, 2**32 - 1)
_FIXED = {"word": _WORD, "drawn": (0, MOST_PATH_WORK)}


def prove(*bodies: Sequence[Step]) -> None:
    """Set `low` and `high` of every whole number, boolean and buffer that these steps define."""
    _Proof(bodies).run()


class _Proof:
    def __init__(self, bodies: Sequence[Sequence[Step]]) -> None:
        self._makers: dict[Node, list[Step]] = {}
        self._runs: dict[Step, int] = {}  # how often an addition may run
        self._found: dict[Node, Range | None] = {}  # None until a value is seen to reach it
        self._unset = loaded_unset(*bodies)
        for body in bodies:
            self._gather(body, 1)

    def _gather(self, steps: Sequence[Step], runs: int) -> None:
        for step in steps:
            if step.buffer and step.buffer.kind != "float":
                stores = self._makers.setdefault(step.buffer, [])
                stores += [step] if step.op == "store" else []
            if step.result and step.result.kind != "float":
                self._makers[step.result], self._runs[step] = [step], runs
            turns = 1
            if step.op in ("for", "each", "loop"):
                count = step.args[0] if step.args else None
                turns = count if isinstance(count, int) else MOST_TURNS
            is_counted = turns > 1 and isinstance(step.label, int)  # all its turns, against `steps`
            inner = runs + step.label if is_counted else runs * turns  # type: ignore[operator]
            self._gather(step.body, min(inner, runs * turns, MOST_TURNS))
            self._gather(step.otherwise, runs)

    def _sources(self, node: Node) -> list[Node]:
        found: list[object] = []
        for step in self._makers[node]:
            found += [step.buffer] if step.op == "load" else _inputs(step)
        return [each for each in found if isinstance(each, Var | Buffer) and each in self._makers]

    def run(self) -> None:
        order = {node: place for place, node in enumerate(self._makers)}
        for group in _cycles({node: self._sources(node) for node in self._makers}):
            group.sort(key=order.__getitem__)
            self._found |= dict.fromkeys(group)
            if len(group) == 1:
                self._improve(group)
            elif all(self._improve(group) for _ in range(6)):
                self._found |= dict.fromkeys(group, self._as_counters(group))
                self._improve(group)  # from a true bound, each further round gives another
                self._improve(group)
            for node in group:
                node.low, node.high = self._found[node] = self._found[node] or (0, 0)

    def _improve(self, group: Sequence[Node]) -> bool:
        """Work out each range from the others, and tell whether any changed."""
        changed = False
        for node in group:
            found = self._of_buffer(node) if isinstance(node, Buffer) else self._of_var(node)
            changed |= found != self._found[node]
            self._found[node] = found
        return changed

    def _range(self, value: Operand | Buffer) -> Range | None:
        if isinstance(value, Var | Buffer):
            unknown = _EITHER if value.kind == "bool" else (value.low, value.high)
            return self._found.get(value, unknown)
        return int(value), int(value)

    def _of_buffer(self, buffer: Buffer) -> Range | None:
        if buffer.data is not None:
            return (int(buffer.data.min()), int(buffer.data.max())) if buffer.size else (0, 0)
        stored = [self._range(step.args[1]) for step in self._makers[buffer]]
        return _hull([*stored, (0, 0)] if buffer in self._unset else stored)

    def _of_var(self, var: Var) -> Range | None:
        step = self._makers[var][0]
        if step.buffer:
            return self._range(step.buffer)
        if step.op in _FIXED:
            return _FIXED[step.op]
        if (
            step.routine
            or step.op in ("cell", "failure")
            or any(kind_of(arg) == "float" for arg in step.args)
        ):
            return _EITHER if var.kind == "bool" else _ANY
        args = [self._range(arg) for arg in _inputs(step)]
        if step.op == "select":
            return _hull(args)
        known = [each for each in args if each]
        if len(known) < len(args):
            return None
        low, high = _result(step.op, *known) or (_EITHER if var.kind == "bool" else _ANY)
        return (low, high) if low >= LEAST and high <= GREATEST else _ANY

    def _as_counters(self, group: Sequence[Node]) -> Range:
        """Bound values that feed each other, if they are only copied, chosen and added to."""
        members, fall, rise = set(group), 0, 0
        starts: list[Range | None] = [] if self._unset.isdisjoint(members) else [(0, 0)]
        for node in group:
            if node.kind == "bool":
                return _EITHER
            for step in self._makers[node]:
                args = () if step.op == "load" else _inputs(step)
                outside = [arg for arg in args if not (isinstance(arg, Var) and arg in members)]
                if step.op in ("store", "select", "min", "max"):
                    starts += [self._range(arg) for arg in outside]
                elif step.op == "add" or (step.op == "sub" and args[0] not in outside):
                    if len(outside) != 1:
                        return _ANY
                    low, high = self._range(outside[0]) or (0, 0)
                    low, high = (low, high) if step.op == "add" else (-high, -low)
                    fall += min(low, 0) * self._runs[step]
                    rise += max(high, 0) * self._runs[step]
                elif step.op != "load":
                    return _ANY
        low, high = _hull(starts) or (0, 0)
        return (
            (low + fall, high + rise) if low + fall >= LEAST and high + rise <= GREATEST else _ANY
        )


def _inputs(step: Step) -> Sequence[Operand]:
    """Return the arguments on which a range depends. So no whole number depends on a boolean."""
    return step.args[1:] if step.op in ("store", "select") else step.args


def _hull(ranges: Sequence[Range | None]) -> Range | None:
    known = [each for each in ranges if each]
    return (min(low for low, _ in known), max(high for _, high in known)) if known else None


def _truth(is_always: bool, is_never: bool) -> Range:
    return int(is_always), int(not is_never)


def _result(op: str, a: Range = _ANY, b: Range = _ANY, *_: Range) -> Range | None:
    """Return a range that holds the exact result of an operation on whole numbers or booleans."""
    (a_low, a_high), (b_low, b_high) = a, b
    if op.endswith("_fits"):
        low, high = _result(op[:3], a, b) or _ANY
        return _truth(low >= LEAST and high <= GREATEST, False)
    if op in ("mul", "shl", "shr", "quotient"):
        if (op == "quotient" and b_low <= 0) or (op[0] == "s" and not 0 <= b_low <= b_high < 64):
            return (min(a_low, 0), max(a_high, 0)) if op == "shr" else None
        corners = [_APPLY[op](x, y) for x in a for y in b]
        return min(corners), max(corners)
    if op in ("and", "or", "xor"):
        if op == "and" and max(a_low, b_low) >= 0:
            return int(a == b == (1, 1)), min(high for low, high in (a, b) if low >= 0)
        size = 1 << max(each.bit_length() for each in (*a, *b))
        if min(a_low, b_low) < 0:
            return -size, size - 1
        return max(a_low, b_low) if op == "or" else 0, size - 1
    is_apart = a_high < b_low or b_high < a_low
    is_one = a_low == a_high == b_low == b_high
    return {
        "add": (a_low + b_low, a_high + b_high),
        "sub": (a_low - b_high, a_high - b_low),
        "neg": (-a_high, -a_low),
        "min": (min(a_low, b_low), min(a_high, b_high)),
        "max": (max(a_low, b_low), max(a_high, b_high)),
        "remainder": (min(b_low + 1, 0), max(b_high - 1, 0)),
        "for": (0, max(min(a_high, MOST_TURNS) - 1, 0)),
        "each": (0, max(min(a_high, MOST_TURNS) - 1, 0)),
        "not": (1 - a_high, 1 - a_low),
        "lt": _truth(a_high < b_low, a_low >= b_high),
        "le": _truth(a_high <= b_low, a_low > b_high),
        "eq": _truth(is_one, is_apart),
        "ne": _truth(is_apart, is_one),
        "within": _truth(a_low >= 0 and a_high < b_low, a_high < 0 or a_low >= b_high),
    }.get(op)


_APPLY = {
    "mul": int.__mul__,
    "shl": int.__lshift__,
    "shr": int.__rshift__,
    "quotient": int.__floordiv__,
}


def _cycles(sources: dict[Node, list[Node]]) -> Iterator[list[Node]]:
    """Yield the strongly connected groups, each after those that it depends on (Tarjan's way)."""
    places: dict[Node, int] = {}  # on the stack; -1 once its group has been yielded
    lowest: dict[Node, int] = {}
    stack: list[Node] = []
    for root in sources:
        path = [] if root in places else [(root, iter(sources[root]))]
        while path:
            node, rest = path[-1]
            if node not in places:
                places[node] = lowest[node] = len(stack)
                stack.append(node)
            for source in rest:
                if source not in places:
                    path.append((source, iter(sources[source])))
                    break
                if places[source] >= 0:
                    lowest[node] = min(lowest[node], places[source])
            else:
                path.pop()
                if lowest[node] < places[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                group = stack[places[node] :]
                del stack[places[node] :]
                places |= dict.fromkeys(group, -1)
                yield group

"""Make every value's uses lie within the steps that follow its definition, as in C.

The front end may use a value after the branch or loop that made it, such as an item of a list that
one arm built. Such a value goes through a variable.
"""

from collections.abc import Sequence

from jointrank.model.builder import ZEROS
from jointrank.model.typed import Buffer, Operand, Step, Var

Path = tuple[Step, ...]


def scoped(steps: Sequence[Step], given: Sequence[Var] = ()) -> list[Step]:
    """Return the steps, changed in place. `given` are defined from the start."""
    homes: dict[Var, tuple[Path, int]] = {}  # the steps around its definition, and its list
    open_lists: set[int] = set()
    cells: dict[Var, Buffer] = {}
    before: dict[Step, list[Step]] = {}

    def reach(arg: Operand, user: Step, path: Path) -> Operand:
        if not isinstance(arg, Var) or arg in given or homes[arg][1] in open_lists:
            return arg
        cell = cells.setdefault(arg, Buffer(arg.kind))
        # A path may come here without having passed the definition, and then ignores the value.
        around = homes[arg][0]
        apart = next((e for at, e in enumerate(around) if path[at : at + 1] != (e,)), around[-1])
        if not any(each.buffer is cell for each in before.setdefault(apart, [])):
            before[apart].append(Step("store", (0, ZEROS[arg.kind]), None, cell))
        loaded = Var(arg.kind)
        before.setdefault(user, []).append(Step("load", (0,), loaded, cell))
        return loaded

    def find(body: Sequence[Step], path: Path) -> None:
        open_lists.add(id(body))
        for step in body:
            step.args = tuple(reach(arg, step, path) for arg in step.args)
            if step.result:
                is_index = step.op == "for"
                homes[step.result] = (
                    ((*path, step), id(step.body)) if is_index else (path, id(body))
                )
            for inner in (step.body, step.otherwise):
                if inner:
                    find(inner, (*path, step))
        open_lists.remove(id(body))

    def kept(step: Step) -> list[Step]:
        cell = cells.get(step.result) if step.result else None
        return [Step("store", (0, step.result), None, cell)] if cell and step.result else []

    def insert(body: Sequence[Step]) -> list[Step]:
        made: list[Step] = []
        for step in body:
            step.body, step.otherwise = insert(step.body), insert(step.otherwise)
            if step.op == "for":
                step.body = [*kept(step), *step.body]
            made += [*before.get(step, ()), step, *(kept(step) if step.op != "for" else ())]
        return made

    find(steps, ())
    return insert(steps)

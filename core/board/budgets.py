"""Limits on the work that one request may ask for."""

from dataclasses import dataclass

from jointrank.board.compiled import CompiledBoard, State
from jointrank.errors import OverBudget

MAX_REPLY_BYTES = 64 * 2**20

_TERMS_PER_CONDITION = 64


@dataclass(frozen=True)
class Budgets:
    """Limits on work. Each field bounds the scenarios times the paths times the thing it names."""

    steps: int = 2**34
    conditions: int = 2**33
    slots: int = 2**41
    measures: int = 2**29  # distributions keep four bytes for each

    def check(
        self, board: CompiledBoard, state: State, *, scans: int = 1, remedy: str = ""
    ) -> None:
        """Refuse `scans` scans of this state if they are over a budget."""
        paths = scans * state.choices * board.paths
        for what, count, budget in self._parts(board):
            self.check_part(what, paths, count, budget, remedy)

    def most_paths(self, board: CompiledBoard) -> int:
        """Return the most paths, over all scenarios, with which one scan passes `check`."""
        return min(budget // count for _, count, budget in self._parts(board) if count)

    def _parts(self, board: CompiledBoard) -> tuple[tuple[str, int, int], ...]:
        """List what a scan does on each path: its name, how many there are, and their budget."""
        return (
            ("steps", board.source.steps, self.steps),
            ("conditions", len(board.conditions), self.conditions),
            ("terms of conditions", len(board.terms), _TERMS_PER_CONDITION * self.conditions),
            ("slots", board.slots, self.slots),
        )

    def check_table(self, board: CompiledBoard, state: State) -> None:
        """Refuse values that would need too much memory. Fixed paths need room for a sum only."""
        measures = 2 if board.source.is_fixed else len(board.measures)
        self.check_part("measures", state.choices * board.paths, measures, self.measures)

    @staticmethod
    def check_part(what: str, paths: int, count: int, budget: int, remedy: str = "") -> None:
        """Refuse work whose `paths` times `count` of `what` is over `budget`."""
        if paths * count > budget:
            raise OverBudget(
                f"paths: {paths:,} paths over all scenarios, times {count:,} {what}, is "
                f"{paths * count:,} and the budget is {budget:,}; "
                f"{remedy}use fewer paths, scenarios or {what}"
            )


def check_reply(field: str, size: int, remedy: str) -> None:
    """Refuse to write a reply of about `size` bytes, if that is too long."""
    if size > MAX_REPLY_BYTES:
        raise OverBudget(
            f"{field}: the reply would have about {size:,} bytes and the limit is "
            f"{MAX_REPLY_BYTES:,}; {remedy}"
        )

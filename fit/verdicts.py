"""Write the verdicts on effects, for people and for programs."""

from collections.abc import Sequence

import orjson

from jointrank.fit.effects import Verdict
from jointrank.fit.scores import aligned

NEEDS = (
    "Effects need a log like a season of games: long runs, in which each input that is there makes "
    "5 moves or more, and two inputs that are together in 6 runs and apart in 6. A log of tickets, "
    "which each pass through a few hands, has no absences to test; `jointrank fit` still takes it."
)


def verdict_json(verdicts: Sequence[Verdict]) -> bytes:
    return orjson.dumps(verdicts, default=lambda record: record._asdict())


def verdict_table(verdicts: Sequence[Verdict]) -> str:
    head = ["without", "input", "kind", "factor", "runs absent", "present", "z", "verdict"]
    return aligned([head, *map(_row, verdicts)])


def _row(verdict: Verdict) -> list[str]:
    failed = [name.replace("_", " ") for name, check in verdict.checks.items() if not check.passed]
    outcome = f"failed: {', '.join(failed)}" if failed else "below the threshold"
    return [
        verdict.without,
        verdict.input,
        verdict.kind or "(all moves)",
        f"{verdict.factor:.2f}",
        f"{verdict.absent_runs:,}",
        f"{verdict.present_runs:,}",
        f"{verdict.z:+.2f}",
        f"confirmed: value x {verdict.value_factor}" if verdict.confirmed else outcome,
    ]

"""One board's paths as tickets read them: a plane for each test, at any depth.

Depth 0 is the board's own paths, and each further depth has four times as many.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jointrank.board.models import MAX_PATHS
from jointrank.engine.sample import Bits, Sample, Values, frozen
from jointrank.engine.stopping import stop_point
from jointrank.pricing.legs import Test, measures_of
from jointrank.pricing.truths import packed, plane_of
from jointrank.version import Version

T = TypeVar("T")


class Need(NamedTuple):
    """Measures that a resident of this version must fetch for this sample."""

    version: Version[Any]
    sample: Sample
    measures: list[int]


Steps = Generator[Need, Values, T]
"""Work that pauses for each `Need`, so that its caller chooses where to wait."""


def resume(steps: Steps[T], values: Values | None) -> Need | T:
    """Begin, or go on with the values of the last need, until the next or the end."""
    try:
        return next(steps) if values is None else steps.send(values)
    except StopIteration as end:
        result: T = end.value
        return result


class TestedPaths(NamedTuple):
    planes: Bits  # [1 + test, scenario, word]; the first has every path
    values: Values  # for its scenarios


def deepest(version: Version[Any], measures: int, tests: int) -> int:
    """The last depth within the budgets, for a ticket with this many measures and tests."""
    named, _, state, _ = version
    board, budgets = named.board, named.budgets
    most = min(
        named.most_paths, budgets.measures // max(measures, 1), budgets.conditions // max(tests, 1)
    )
    if board.source.is_fixed:
        return 0
    depth, most = 0, min(MAX_PATHS, most // state.choices)
    while board.paths * 4 ** (depth + 1) <= most:
        depth += 1
    return depth


def tested(
    version: Version[Any], engine: str, tests: Sequence[Test], depth: int
) -> Steps[TestedPaths]:
    paths = version.named.board.paths
    runs = [(yield from _run(version, version.sample, engine, tests, paths))]
    for level in range(depth):
        added = range(paths * 4**level, paths * 4 ** (level + 1))
        sample = version.sample.beyond(added)
        runs.append((yield from _run(version, sample, engine, tests, len(added))))
    if not depth:
        return runs[0]
    values = runs[0].values._replace(cut_short=sum(run.values.cut_short for run in runs))
    return TestedPaths(np.concatenate([run.planes for run in runs], axis=2), values)


def _run(
    version: Version[Any], sample: Sample, engine: str, tests: Sequence[Test], paths: int
) -> Steps[TestedPaths]:
    known, values = sample.tested(engine), sample.held_values(engine)
    planes = list(map(known.get, (None, *tests)))
    if values and not any(plane is None for plane in planes):
        return TestedPaths(np.array(planes), values)
    missing = [test for test, plane in zip(tests, planes[1:], strict=True) if plane is None]
    wanted = set[int]().union(*map(measures_of, missing))
    if values is None or not values.measures.keys() >= wanted:
        values = yield Need(version, sample, sorted(wanted))
    if planes[0] is None:
        planes[0] = known[None] = frozen(packed(np.ones((len(values.weights), paths), np.bool_)))
    for row, test in enumerate(tests, 1):
        if planes[row] is None:
            stop_point()
            planes[row] = known[test] = frozen(plane_of(values, test))
    return TestedPaths(np.array(planes), values)

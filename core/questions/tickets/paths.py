"""One board's paths as tickets read them: a plane for each test, at any depth.

Depth 0 is the board's own paths, and each further depth has four times as many.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.legs import Test, measures_of
from jointrank.board.models import MAX_PATHS
from jointrank.engine.sample import Bits, Sample, Values, frozen, values_bytes
from jointrank.engine.stopping import stop_point
from jointrank.engine.truths import packed, plane_of
from jointrank.questions.needs import SCRATCH_MEASURES, Steps, ValuesOf, Work
from jointrank.version import Version


class TestedPaths(NamedTuple):
    planes: Bits  # [1 + test, scenario, word]; the first has every path
    values: Values  # for its scenarios


def deepest(version: Version[Any], measures: int, tests: int) -> int:
    """Return the last depth within the budgets, for a ticket with this many measures and tests."""
    board, budgets = version.board, version.named.budgets
    if board.source.table:  # it has no further rows
        return 0
    limits = (budgets.measures // max(measures, 1), budgets.conditions // max(tests, 1))
    depth, most = 0, min(MAX_PATHS, min(version.named.most_paths, *limits) // version.state.choices)
    while board.paths * 4 ** (depth + 1) <= most:
        depth += 1
    return depth


def tested(
    version: Version[Any], tests: Sequence[Test], depth: int, work: Work, tidy: Callable[[], None]
) -> Steps[TestedPaths]:
    """Test all the paths up to a depth, a run at a time.

    `work` is yielded before each run is tested, and `tidy` is called after it.
    """
    own = yield from _run(version, version.sample, tests, work, tidy)
    if not depth:
        return own
    runs = [own]
    for paths in _further_runs(version, len(set[int]().union(*map(measures_of, tests))), depth):
        runs.append((yield from _run(version, version.sample.beyond(paths), tests, work, tidy)))
    values = runs[0].values._replace(cut_short=sum(run.values.cut_short for run in runs))
    return TestedPaths(np.concatenate([run.planes for run in runs], axis=2), values)


def _further_runs(version: Version[Any], measures: int, depth: int) -> Iterator[range]:
    """Cut the paths that each depth adds into runs whose values fit in a sample."""
    board, room_bytes = version.board, version.sample.room_bytes
    most = (
        board.paths * room_bytes // values_bytes(board, version.state, measures + SCRATCH_MEASURES)
    )
    for level in range(depth):
        first = board.paths * 4**level
        size = 3 * first if 3 * first <= most else first
        while size > max(most, board.paths):
            size //= 4
        yield from (range(at, at + size) for at in range(first, 4 * first, size))


def _run(
    version: Version[Any],
    sample: Sample,
    tests: Sequence[Test],
    work: Work,
    tidy: Callable[[], None],
) -> Steps[TestedPaths]:
    known = sample.tested(engine := version.named.engine)
    planes, values = list(map(known.get, (None, *tests))), sample.held_values(engine)
    if values is None or any(plane is None for plane in planes):
        missing = [test for test, plane in zip(tests, planes[1:], strict=True) if plane is None]
        wanted = sorted(set[int]().union(*map(measures_of, missing)))
        values = yield from ValuesOf(version, wanted, sample)
        yield work
        if planes[0] is None:
            shape = (len(values.weights), len(sample.paths or range(version.board.paths)))
            planes[0] = known[None] = frozen(packed(np.ones(shape, np.bool_)))
        for row, test in enumerate(tests, 1):
            if planes[row] is None:
                stop_point()
                planes[row] = known[test] = frozen(plane_of(values, test))
        tidy()
    return TestedPaths(np.array(planes), values._replace(measures={}) if sample.paths else values)

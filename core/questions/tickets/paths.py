"""One board's paths as tickets read them: a plane for each test, at any depth.

Depth 0 is the board's own paths, and each further depth has four times as many.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Sum
from jointrank.board.legs import inside
from jointrank.board.models import MAX_PATHS
from jointrank.engine.mass import Mass, mass_of, sums_of
from jointrank.engine.sample import Bits, Sample, Values, frozen, values_bytes
from jointrank.engine.stopping import stop_point
from jointrank.engine.truths import every_path, holds, kept_values, packed
from jointrank.errors import BadInput
from jointrank.model.typed import WORK_PER_STEP
from jointrank.questions.needs import (
    SCRATCH_MEASURES,
    WEIGHED_PATH_BYTES,
    MassOf,
    Steps,
    ValuesOf,
    Work,
)
from jointrank.questions.tickets.resolved import TestKey, key_of
from jointrank.version import Version

_PACKED_AT_ONCE = 2**18  # truths, of as many tests as have no more than this


class TestedPaths(NamedTuple):
    """The truth of some tests on a board's paths, with the scenarios that they belong to."""

    planes: Bits  # [1 + test, scenario, word]; the first has every path
    values: Values  # for its scenarios
    columns: Mapping[Sum, NDArray[Any]] = {}  # [scenario, path], with the planes' padding


def deepest(version: Version[Any], measures: int, tests: int, work: int) -> int:
    """Return the last depth within the budgets, for a ticket with this many measures and tests.

    `work` is the operations that a model counted on the board's own paths. Each further path is
    expected to cost as much as one of those.
    """
    board, budgets = version.board, version.named.budgets
    if board.source.table:  # it has no further rows
        return 0
    measures += version.has_mass * WEIGHED_PATH_BYTES // board.source.cell_bytes
    limits = [budgets.measures // max(measures, 1), budgets.conditions // max(tests, 1)]
    own_paths = version.state.choices * board.paths
    steps = own_paths * board.source.steps + work // WORK_PER_STEP
    limits.append(budgets.steps * own_paths // max(steps, 1))
    depth, most = 0, min(MAX_PATHS, min(version.named.most_paths, *limits) // version.state.choices)
    while board.paths * 4 ** (depth + 1) <= most:
        depth += 1
    return depth


def tested(
    version: Version[Any],
    tests: Sequence[TestKey],
    depth: int,
    work: Work,
    tidy: Callable[[], None],
    sums: Sequence[Sum] = (),
) -> Steps[TestedPaths]:
    """Test all the paths up to a depth, a run at a time, and keep the values of `sums`.

    `work` is yielded before each run is tested, and `tidy` is called after it.
    """
    own = yield from _run(version, version.sample, tests, sums, work, tidy)
    if not depth:
        return own
    runs, measures = [own], _measures(tests, sums)
    for paths in _further_runs(version, len(measures), depth):
        sample = version.sample.beyond(paths)
        runs.append((yield from _run(version, sample, tests, sums, work, tidy)))
    values = own.values._replace(cut_short=sum(run.values.cut_short for run in runs))
    columns = {total: np.hstack([_padded(run.columns[total]) for run in runs]) for total in sums}
    return TestedPaths(np.concatenate([run.planes for run in runs], axis=2), values, columns)


def tested_with_mass(
    version: Version[Any],
    tests: Sequence[TestKey],
    depth: int,
    work: Work,
    tidy: Callable[[], None],
    sums: Sequence[Sum] = (),
) -> Steps[tuple[TestedPaths, Mass]]:
    """Do as `tested` does, and also return the mass of all those paths."""
    board, state = version.board, version.state
    if not depth:
        mass = yield from MassOf(version)
        try:
            mass.check_some_left()
        except BadInput as error:  # only a what-if can leave no path
            raise inside(f"events.{version.named.name}", error) from None
        yield work
        return (yield from tested(version, tests, depth, work, tidy, sums)), mass
    given = [each.leg for each in state.given.values()]
    wanted = ([*tests, *(key_of(leg.wins) for leg in given)], depth, work, tidy)
    found = yield from tested(version, *wanted, [*sums, *sums_of(board, given)])
    planes = [found.planes[0], *found.planes[1 + len(tests) :]]
    paths, width = board.paths << 2 * depth, 64 * found.planes.shape[2]
    mass = mass_of(board, state, found.values, planes, found.columns.__getitem__, paths, width)
    return found._replace(planes=found.planes[: 1 + len(tests)]), mass


def _measures(tests: Iterable[TestKey], sums: Iterable[Sum]) -> list[int]:
    read: list[TestKey | Sum] = [*tests, *sums]
    return sorted({measure for each in read for measure in each.measures})


def _padded(column: NDArray[Any]) -> NDArray[Any]:
    return np.pad(column, ((0, 0), (0, -column.shape[1] % 64)))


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
    tests: Sequence[TestKey],
    sums: Sequence[Sum],
    work: Work,
    tidy: Callable[[], None],
) -> Steps[TestedPaths]:
    """Test one run of paths, reusing the planes that its sample has kept."""
    known, columns = sample.tested(engine := version.named.engine), {}
    missing, values = list(filterfalse(known.__contains__, tests)), sample.held_values(engine)
    if values is None or sums or missing or None not in known:
        values = yield from ValuesOf(version, _measures(missing, sums), sample)
        yield work
        scenarios, paths = len(values.weights), len(sample.paths or range(version.board.paths))
        if None not in known:
            known[None] = frozen(every_path(scenarios, paths))
        at_once = max(_PACKED_AT_ONCE // (scenarios * paths), 1)
        for first in range(0, len(missing), at_once):
            stop_point()
            some = missing[first : first + at_once]
            made = frozen(packed(np.concatenate([holds(values, key.test) for key in some])))
            known.update(zip(some, made.reshape(len(some), scenarios, -1), strict=True))
        columns = {total: np.array(kept_values(values.measures, total)) for total in sums}
        tidy()
    values = values._replace(measures={}) if sample.paths else values
    planes: list[Any] = [known[None], *map(known.__getitem__, tests)]
    stacked: Bits = np.ndarray((len(planes), *planes[0].shape), np.uint64, bytearray().join(planes))
    return TestedPaths(stacked, values, columns)

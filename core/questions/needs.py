"""What a question may ask of its driver.

A question is a generator. It yields a `Need` when it wants something of an engine, and a `Work`
before each stretch on the host that may be long or large. It returns its reply. So a question
never blocks or awaits, and its driver chooses where each step runs: `drive` runs them all in line,
and the service has a driver that uses its queues and threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from jointrank.board.compiled import Rank
from jointrank.board.edits import reshapes
from jointrank.board.legs import SettledLeg
from jointrank.board.models import Event
from jointrank.engine.mass import Mass, fetch_mass, held_mass, measures_of_mass
from jointrank.engine.protocol import Ranking, Resident
from jointrank.engine.sample import Planes, Sample, Values, planes_bytes, values_bytes
from jointrank.engine.weights import tail_share
from jointrank.version import B, Version

T = TypeVar("T")

SCRATCH_MEASURES = 6
"""Adding up a sum and testing it takes about as much memory as this many measures."""

WEIGHED_PATH_BYTES = 64
"""Making the mass of paths that differ in weight takes about this much for each."""

_SCAN_BYTES_PER_SLOT = 64
_TESTING_MEASURES = 4  # testing one given leg takes as much memory as this many measures


class Work(NamedTuple):
    """The size of what a question does next on the host."""

    text_bytes: int = 0  # to parse
    results: int = 0  # to write
    words: int = 0  # of planes, to count
    values: int = 0  # of paths, to add up and test
    quotes: int = 0  # to check, or to look through
    is_long: bool = False  # whatever the counts say
    is_bulk: bool = False  # it belongs to a question that takes many scans
    memory_bytes: int = 0
    remedy: str = ""  # for a request that may not have so much memory


Steps = Generator["Need[Any] | Work", Any, T]


class Need(ABC, Generic[T]):
    """Something that a resident must do for a version. Write `found = yield from need`."""

    version: Version[Any]
    is_bulk = False  # it may take many scans
    remedy = ""  # as in `Work`

    def __iter__(self) -> Steps[T]:
        found = self.recall()
        return (yield self) if found is None else found

    def recall(self) -> T | None:
        """Return the result if the sample has it already."""
        return None

    @abstractmethod
    def run(self, resident: Resident) -> T:
        """Return the result, simulating only what neither the sample nor the resident holds."""

    @property
    def memory_bytes(self) -> int:
        """Estimate the most host memory that `run` takes."""
        version = self.version
        planes, slots = planes_bytes(version.board, version.state), version.board.slots
        in_batches = min(planes + _SCAN_BYTES_PER_SLOT * slots, 4 * version.sample.room_bytes)
        # A mass needs all the planes at once.
        return max(in_batches, planes) + mass_bytes(version) if version.has_mass else in_batches


class Scan(Need[Ranking]):
    """Asks for a version's ranking."""

    def __init__(
        self, version: Version[Any], rank: Rank, masks: bool = False, *, is_bulk: bool = False
    ) -> None:
        self.version, self.rank, self.masks, self.is_bulk = version, rank, masks, is_bulk

    def run(self, resident: Resident) -> Ranking:
        return resident.scan(self.version.state, self.rank, self.masks, self.version.sample)


class PlanesOf(Need[Planes]):
    """Asks for a version's planes on the host."""

    def __init__(self, version: Version[Any]) -> None:
        self.version = version

    def recall(self) -> Planes | None:
        return self.version.sample.held_planes(self.version.named.engine)

    def run(self, resident: Resident) -> Planes:
        return self.version.sample.planes(resident, self.version.state)

    @property
    def memory_bytes(self) -> int:
        return 2 * planes_bytes(self.version.board, self.version.state)


class ValuesOf(Need[Values]):
    """Asks for measures of the version's own paths, or of a `sample` of further ones."""

    def __init__(
        self,
        version: Version[Any],
        measures: Sequence[int],
        sample: Sample | None = None,
        *,
        is_bulk: bool = False,
    ) -> None:
        self.version, self.measures, self.sample = version, measures, sample or version.sample
        self.is_bulk = is_bulk or bool(self.sample.paths)

    def recall(self) -> Values | None:
        values = self.sample.held_values(self.version.named.engine)
        return values if values and values.measures.keys() >= set(self.measures) else None

    def run(self, resident: Resident) -> Values:
        return self.sample.values(resident, self.version.state, self.measures)

    @property
    def memory_bytes(self) -> int:
        board, sample = self.version.board, self.sample
        if board.source.is_fixed:
            return 0
        times = len(sample.paths) // board.paths if sample.paths else 1
        each = values_bytes(board, self.version.state, 1) * times
        # An engine may add other measures, if all of them fit in the sample.
        return max(each * len(self.measures), min(each * len(board.measures), sample.room_bytes))


class MassOf(Need[Mass]):
    """Asks for the mass of a version's own paths. It may have none left."""

    def __init__(self, version: Version[Any], *, is_bulk: bool = False) -> None:
        self.version, self.is_bulk = version, is_bulk

    def recall(self) -> Mass | None:
        return held_mass(self.version.sample, self.version.named.engine, self.version.state)

    def run(self, resident: Resident) -> Mass:
        return fetch_mass(resident, self.version.state, self.version.sample)

    @property
    def memory_bytes(self) -> int:
        return mass_bytes(self.version)


def mass_bytes(version: Version[Any]) -> int:
    """Estimate the memory that it takes to make a version's mass, with the values that it reads."""
    if not version.has_mass:
        return 0
    board, state = version.board, version.state
    scratch = values_bytes(board, state, _TESTING_MEASURES)
    if board.weighting or any(each.leg.beyond for each in state.given.values()):
        scratch = weighing_bytes(version)
    return ValuesOf(version, sorted(measures_of_mass(board, state))).memory_bytes + scratch


def weighing_bytes(version: Version[Any], legs: Iterable[SettledLeg] = ()) -> int:
    """Estimate the memory that weighing a version's paths takes, with its tail or one in `legs`.

    The paths of a tail are also listed and sorted. With one scenario, other legs only make a mask.
    """
    board, state = version.board, version.state
    legs = [*legs, *(each.leg for each in state.given.values())]
    tail = max((tail_share(leg.beyond) for leg in legs if leg.beyond), default=0.0)
    if tail or board.weighting or (state.given and state.choices > 1):
        return round(state.choices * board.paths * WEIGHED_PATH_BYTES * (1 + 2 * tail))
    return board.paths * len(state.given) // 4  # each leg's plane, and a copy


class Job(Need[T]):
    """Asks for any other call of a resident, which takes `more_bytes` beyond a scan's memory."""

    def __init__(
        self,
        version: Version[Any],
        call: Callable[[Resident], T],
        *,
        is_bulk: bool = False,
        more_bytes: int = 0,
    ) -> None:
        self.version, self.is_bulk = version, is_bulk
        self._call, self._more_bytes = call, more_bytes

    def run(self, resident: Resident) -> T:
        return self._call(resident)

    @property
    def memory_bytes(self) -> int:
        return super().memory_bytes + self._more_bytes


def work_of(version: Version[Any], event: Event) -> Work:
    """Return the size of applying an event, which may have to compile conditions."""
    quotes = len(event.quotes or ()) + bool(event.conditions) * len(version.state.prices.quotes)
    return Work(
        results=4 * len(event.given or ()),
        quotes=quotes,
        is_long=reshapes(version.board, version.state, event),
    )


def what_if(latest: Version[B], event: Event) -> Steps[Version[B]]:
    """Return `latest` with an event tried on it."""
    if not event.model_fields_set:
        latest.check_budget()
        return latest
    if event.edits_board or event.quotes or event.given:
        yield work_of(latest, event)
    return latest.after(event)


def drive(steps: Steps[T], resident_for: Callable[[Version[Any]], Resident]) -> T:
    """Answer a question in the caller's thread."""
    found = None
    try:
        while True:
            step = steps.send(found)
            found = None if isinstance(step, Work) else step.run(resident_for(step.version))
    except StopIteration as end:
        reply: T = end.value
        return reply

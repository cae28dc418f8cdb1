"""The protocol that both engines speak, and the counts that they return."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Floats, Ints, Rank, State
from jointrank.board.state import with_out
from jointrank.engine.sample import Planes, Sample, Values

# The columns of a priced combination. A mass counts each path by its scenario's weight.
#   GRADE                     what orders a ranking; see `pricing.scores`
#   MASS, STANDING, WHOLE     of its hits; of all paths where it is not void; of all paths
#   INDEPENDENT, PAYOUT       the bits of doubles; a payout of 0 is none
#   REFUND                    the same: what landing lines add to its chance of the whole payout
SLOT, GRADE, HITS, MASS, STANDING, WHOLE, INDEPENDENT, PAYOUT, REFUND = range(9)
# Where paths differ in weight, the three masses give way to the doubles that follow from them.
CHANCE, STANDS, ERROR = MASS, STANDING, WHOLE
HASHED = STATUS = 9
PRICE_COLUMNS = 10
# A ranked row goes on with its conditions, rising, padded with NONE.
MEMBERS = 10
RANKED_COLUMNS = 14

ARITHMETIC = 2
"""The version of the arithmetic. It rises whenever the same board would get other hashes."""

# The values of STATUS. All other columns of a void row are 0.
PRICED, REDUNDANT, VOID = range(3)

# The columns of a measure's summary. All are 0 for a measure that stands in no scenario.
SUMMARY_STANDING, SUMMARY_WHOLE, LEAST, GREATEST, STRIDE, THRESHOLDS, FIRST_QUANTILE = range(7)
DEFAULT_QUANTILES = tuple(Fraction(percent, 100) for percent in (1, 5, 25, 50, 75, 95, 99))
SUMMARY_COLUMNS = FIRST_QUANTILE + len(DEFAULT_QUANTILES)
DEFAULT_THRESHOLDS = 512


class Basis(NamedTuple):
    """What the figures of a board with a `given` or weights rest on."""

    effective_paths: float
    is_weighted: bool  # so rows have CHANCE, STANDS and ERROR
    is_ratio: bool


class Ranking(NamedTuple):
    """The outcome of a scan."""

    rows: Ints  # [result, RANKED_COLUMNS], best first
    scenarios: int
    ranked: int
    cut_short: int
    masks: bytes | None = None  # the bytes behind `masks_hash`, when asked for
    basis: Basis | None = None


class Questions(NamedTuple):
    """Combinations to price."""

    literals: NDArray[np.int16]  # [combination, 16], in board order, padded with NONE
    quoted: Floats  # [combination]: the odds quoted for exactly that set, or 0


class Prices(NamedTuple):
    """The outcome of a query."""

    rows: Ints  # [combination, PRICE_COLUMNS]; SLOT and GRADE are 0
    scenarios: int
    cut_short: int
    basis: Basis | None = None


class Distributions(NamedTuple):
    """How each measure of a process ends, over the scenarios in which its input is not out.

    With `mass(test) = sum(weight * paths whose value passes)`:

        quantile q = the least v with mass(value <= v) >= q * the standing mass
        stride     = the first of 1, 2, 5, 10, 20, ... that gives at most the thresholds asked for
        thresholds = (least // stride + i) * stride, for every i that stays within greatest
    """

    summary: Ints  # [measure, SUMMARY_COLUMNS]
    table: Ints  # [measure, thresholds asked for] -> mass(value >= threshold); 0 past the last
    scenarios: int
    cut_short: int


def followups(others: Sequence[int], depth: int = 2) -> list[tuple[int, ...]]:
    """List the sets of inputs that a cascade puts out: none, each of `others`, then each pair."""
    return [out for size in range(depth + 1) for out in itertools.combinations(others, size)]


class Resident(ABC):
    """A board loaded on an engine. One caller uses it at a time; load another for more.

    Given the `sample` of the state's process, a method reuses whatever was simulated for it.
    What it returns belongs to the caller. Heavy work releases the GIL. On a GPU, any method may
    raise `DeviceFault`, or `OverBudget` when memory runs out, which leaves it usable.
    """

    board: CompiledBoard
    engine_name: str

    @abstractmethod
    def scan(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> Ranking:
        """Simulate, score and rank."""

    @abstractmethod
    def fetch_planes(self, state: State, sample: Sample) -> Planes:
        """Copy the planes to the host."""

    @abstractmethod
    def fetch_values(self, state: State, measures: Sequence[int], sample: Sample) -> Values:
        """Copy these measures of the sample's paths, and any others that come for nothing."""

    # Work too large for the host is done where the paths lie, unless they have a mass.

    @abstractmethod
    def query(self, state: State, questions: Questions, sample: Sample | None = None) -> Prices:
        """Price the given combinations, but for their REFUND, which the host adds from planes."""

    @abstractmethod
    def distributions(
        self, state: State, thresholds: int, sample: Sample | None = None
    ) -> Distributions:
        """Tabulate every measure of a process at 2 to `MAX_THRESHOLDS` thresholds at most."""

    def cascade(self, state: State, rank: Rank, others: Sequence[int]) -> list[Ranking]:
        """Scan `state` with each set of `followups(others)` out as well, in that order."""
        return [self.scan(with_out(self.board, state, out), rank) for out in followups(others)]

    # A scan in two halves, for an event loop.

    def is_brief(self, state: State, rank: Rank, sample: Sample | None = None) -> bool:
        """Say whether this scan is known to take under a millisecond, with nothing to build."""
        return False

    def fetches_briefly(self, state: State, measures: int) -> bool:
        """Say whether `fetch_values` of this many measures of the board's own paths is brief."""
        return False

    def hurry(self) -> None:  # noqa: B027
        """Use general kernels for the first scan, since an event is waiting for it."""

    def holds(self, sample: Sample) -> bool:
        """Say whether the planes of this sample are on the device."""
        return False

    def launch(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> None:
        """Begin a scan. A GPU works on it while the caller does something else."""
        self._launched = (state, rank, masks, sample)

    def launch_if_brief(self, state: State, rank: Rank, sample: Sample) -> bool:
        """Begin a scan if it is brief, and say whether it began."""
        if is_brief := self.is_brief(state, rank, sample):
            self.launch(state, rank, False, sample)
        return is_brief

    def has_ended(self) -> bool:
        """Say whether the scan that `launch` began is known to be over, so that nothing waits."""
        return False

    def collect(self) -> Ranking:
        """Finish the scan that `launch` began. Call it before any other method."""
        assert hasattr(self, "_launched"), "launch must come before collect"
        return self.scan(*vars(self).pop("_launched"))

    def rehearse(self, state: State, rank: Rank, sample: Sample) -> Ranking | None:
        """Simulate and rank once more, only to keep the host's caches warm, if that is of use."""
        return None

    @property
    def memory_bytes(self) -> int:
        """Return the device memory that is held now."""
        return 0

    def close(self) -> None:  # noqa: B027
        """Give the memory back."""


class Engine(Protocol):
    """Loads boards on a GPU or on the CPU. Any thread may call it."""

    @property
    def name(self) -> Literal["gpu", "cpu"]: ...

    @property
    def description(self) -> str:
        """Name the hardware, such as "NVIDIA H200" or "Numba on 16 cores"."""

    def load(self, board: CompiledBoard, *, urgent: bool = True) -> Resident:
        """Make a board resident. Urgent work overtakes the other kind."""

"""How measures and sums end: their quantiles, moments and tails."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, CompiledBoard, Ints
from jointrank.board.fields import Of
from jointrank.board.given import check_one_tail
from jointrank.board.legs import HOLDS_OR_NOT, SettledLeg, inside, read_leg, settle
from jointrank.board.sums import measure_alone, needs_of, sum_of
from jointrank.board.ticket_models import DistributionsRequest
from jointrank.engine import weights
from jointrank.engine.mass import Mass, columns_of, distinct
from jointrank.engine.protocol import DEFAULT_QUANTILES, DEFAULT_THRESHOLDS
from jointrank.engine.resolving import check_thresholds, choose_measures
from jointrank.engine.sample import Values, values_bytes
from jointrank.engine.stopping import stop_point
from jointrank.engine.truths import kept_values, plane_of, unpacked
from jointrank.errors import BadInput
from jointrank.pricing.distributions import (
    Histogram,
    Summary,
    histogram_in,
    histogram_of,
    moments_of,
    summarise,
    summary_in,
)
from jointrank.questions.needs import (
    SCRATCH_MEASURES,
    WEIGHED_PATH_BYTES,
    Job,
    MassOf,
    Steps,
    ValuesOf,
    Work,
    what_if,
)
from jointrank.render.table import Subject, Table, Tabulated
from jointrank.version import NamedBoard, Version

_HOST_VALUES = 2**18  # about a millisecond's work
_LEAST_FETCH = 2**12  # fewer values than this take as long to fetch

_RowMaker = Callable[[Subject, Histogram | None, float], Tabulated]
"""Makes a subject's row from its histogram, unless it is void, and the chance that it stands."""


def of_measures(
    version: Version[Any],
    inputs: Sequence[str],
    measures: Sequence[str],
    thresholds: object,
    *,
    as_csv: bool = False,
) -> Steps[bytes]:
    """Tabulate the counters of `inputs` and the named `measures`; with neither, all of them."""
    version.check_budget()
    board = version.board
    subjects = [
        Subject(board.measures[n], _owner(board, n), measure_alone(board, n))
        for n in choose_measures(board, inputs, measures)
    ]
    tabulator = _Tabulator(version, subjects, check_thresholds(thresholds))
    on_engine = tabulator.is_bulk and board.source.is_tabulated_by_engines and not version.has_mass
    table = yield from tabulator.on_engine() if on_engine else tabulator.on_host()
    return _reply(version, table, as_csv)


def of_sums(
    latest: Version[Any], request: DistributionsRequest, *, as_csv: bool = False
) -> Steps[bytes]:
    """Tabulate the sums that a request names, over the paths on which its `given` holds."""
    version = yield from what_if(latest, request.event)
    subjects = [_subject(version.board, of, f"of[{n}]") for n, of in enumerate(request.of)]
    given = [_given(version, leg, f"given[{n}]") for n, leg in enumerate(request.given)]
    check_one_tail(given)
    asked = request.quantiles
    shares = DEFAULT_QUANTILES if asked is None else [Fraction(str(share)) for share in asked]
    thresholds = request.thresholds or DEFAULT_THRESHOLDS
    table = yield from _Tabulator(version, subjects, thresholds, given, shares).on_host()
    return _reply(version, table, as_csv)


def _reply(version: Version[Any], table: Table, as_csv: bool) -> bytes:
    named: NamedBoard = version.named
    return (
        table.csv()
        if as_csv
        else named.describer.distributions(table, version.number, named.engine)
    )


class _Tabulator:
    """Tabulates from the sample's values on the host, or many plain measures on the engine."""

    def __init__(
        self,
        version: Version[Any],
        subjects: Sequence[Subject],
        thresholds: int,
        given: Sequence[SettledLeg] = (),
        shares: Sequence[Fraction] = DEFAULT_QUANTILES,
    ) -> None:
        self._version, self._subjects, self._thresholds = version, subjects, thresholds
        self._given, self._shares = given, shares
        self._mass: Mass | None = None  # of the paths that count, unless all do
        self._amounts: NDArray[Any] | None = None  # of each scenario, before the request's `given`
        read = [measure for each in subjects for measure in each.total.measures]
        read += (measure for leg in given for measure in leg.measures)
        board, state, budgets = version.board, version.state, version.named.budgets
        budgets.check_table(board, state)
        budgets.check_part("terms", state.choices * board.paths, len(read), budgets.conditions)
        self._measures = sorted(set(read))
        self.is_bulk = len(read) * state.choices * max(board.paths, _LEAST_FETCH) > _HOST_VALUES

    def on_host(self) -> Steps[Table]:
        def row(subject: Subject, histogram: Histogram | None, stands: float) -> Tabulated:
            asked = (subject.total, self._thresholds, self._shares)
            return self._row(subject, histogram, histogram and summarise(histogram, *asked), stands)

        values = yield from self._fetch([] if self.is_bulk else self._measures)
        if self._given or self._version.has_mass:
            yield from self._weigh()
        rows = yield from self._rows(self._subjects, row)
        basis = self._mass and self._mass.basis
        return Table(rows, self._shares, len(values.weights), values.cut_short, basis)

    def on_engine(self) -> Steps[Table]:
        """Let the engine tabulate, and fetch values only where the moments need them."""
        version = self._version
        asked = (version.state, self._thresholds, version.sample)
        scratch = values_bytes(version.board, version.state, 1 + SCRATCH_MEASURES)
        found = yield from Job(
            version,
            lambda resident: resident.distributions(*asked),
            is_bulk=True,
            more_bytes=(scratch + version.sample.room_bytes) * (version.named.engine == "cpu"),
        )
        summaries = {each: summary_in(found, each.total.measures[0]) for each in self._subjects}

        def row(subject: Subject, histogram: Histogram | None, _: float = 0) -> Tabulated:
            return self._row(subject, histogram, *summaries[subject] or ())

        known = {each: summary and histogram_in(summary[0]) for each, summary in summaries.items()}
        # A measure with more values than thresholds needs those values for its moments.
        wide = [each for each in self._subjects if summaries[each] and not known[each]]
        from_values = dict(zip(wide, (yield from self._rows(wide, row)), strict=True))
        rows = [from_values.get(each) or row(each, known[each]) for each in self._subjects]
        return Table(rows, self._shares, found.scenarios, found.cut_short)

    def _row(
        self,
        subject: Subject,
        histogram: Histogram | None,
        summary: Summary | None = None,
        stands: float = 0.0,
    ) -> Tabulated:
        if histogram is None or summary is None:
            return Tabulated(subject)
        moments = moments_of(histogram, subject.total, summary.quantiles, self._shares)
        return Tabulated(subject, stands, summary, moments)

    def _fetch(self, measures: Sequence[int]) -> Steps[Values]:
        """Return these measures. Fixed paths are the same in all scenarios, so one will do."""
        board, state = self._version.board, self._version.state
        values = yield from ValuesOf(self._version, measures, is_bulk=self.is_bulk)
        memory_bytes = values_bytes(board, state, len(measures) + SCRATCH_MEASURES)
        if board.source.is_fixed:
            memory_bytes = values_bytes(board, state, SCRATCH_MEASURES) // state.choices
        if self._version.has_mass or any(leg.beyond for leg in self._given):
            memory_bytes += WEIGHED_PATH_BYTES * state.choices * board.paths
        yield Work(is_long=True, is_bulk=self.is_bulk, memory_bytes=memory_bytes)
        return distinct(board, values)

    def _weigh(self) -> Steps[None]:
        """Find the mass of the paths on which the board's `given` and the request's both hold."""
        mass = (yield from MassOf(self._version, is_bulk=self.is_bulk)).check_some_left()
        planes, values = [], None
        for leg in sorted(self._given, key=lambda leg: leg.beyond is not None):  # a tail goes last
            values = yield from self._fetch(sorted(leg.measures))
            planes.append(plane_of(values, leg.wins))
        self._amounts = mass.amounts
        self._mass = mass.narrowed(self._given, planes, columns_of(values)) if values else mass

    def _rows(self, subjects: Sequence[Subject], row: _RowMaker) -> Steps[list[Tabulated]]:
        """Make each subject's row from its histogram, fetching values in batches that fit."""
        board, rows, needed = self._version.board, [], 0
        for leg in self._given:
            needed |= leg.needs
        room = self._version.sample.room_bytes // values_bytes(board, self._version.state, 1)
        for batch, measures in _batches(subjects, room):
            values = yield from self._fetch(measures)
            amounts = values.weights if self._amounts is None else self._amounts
            for each in batch:
                stop_point()
                needs = needed | needs_of(board, each.total.measures, None, "of")
                (kept,) = np.nonzero((values.out & np.uint64(needs) == 0) & (amounts > 0))
                histogram = self._histogram(kept_values(values.measures, each.total), values, kept)
                if histogram is None and len(kept) and not (self._mass and self._mass.left.any()):
                    raise BadInput("given: it holds on no path; loosen it, or use more paths")
                rows.append(
                    row(each, histogram, sum(amounts[kept].tolist()) / sum(amounts.tolist()))
                )
        return rows

    def _histogram(self, sums: NDArray[Any], values: Values, kept: Ints) -> Histogram | None:
        """Return the histogram of a sum over the scenarios that are `kept`, if any path counts."""
        mass, is_fixed = self._mass, self._version.board.source.is_fixed
        if mass and mass.each is not None:
            found = weights.histogram(sums if is_fixed else sums[kept], mass.dense()[kept])
            whole = math.fsum(mass.amounts[kept].tolist())
            return Histogram(*found, whole) if len(found[0]) else None
        kept_weights = values.weights[kept].tolist()
        if is_fixed and kept_weights:
            kept, kept_weights = kept[:1], [sum(kept_weights)]
        rows = [sums[0 if is_fixed else scenario] for scenario in kept]
        if mass:
            rows = list(map(np.compress, unpacked(mass.mask[kept], mass.paths), rows))
        return histogram_of(rows, kept_weights)


def _batches(subjects: Sequence[Subject], room: int) -> Iterator[tuple[list[Subject], list[int]]]:
    """Cut the subjects into runs that read at most `room` measures, or have only one subject."""
    batch, measures = list[Subject](), set[int]()
    for each in subjects:
        if batch and len(measures.union(each.total.measures)) > room:
            yield batch, sorted(measures)
            batch, measures = [], set()
        batch.append(each)
        measures.update(each.total.measures)
    if batch:
        yield batch, sorted(measures)


def _owner(board: CompiledBoard, measure: int) -> str | None:
    owner = board.source.owners[measure]
    return None if owner == NONE else board.inputs.names[owner]


def _subject(board: CompiledBoard, of: Of, field: str) -> Subject:
    summed = sum_of(board, of, field)
    is_alone = summed == measure_alone(board, summed.measures[0]) and not isinstance(of, dict)
    return Subject(of, _owner(board, summed.measures[0]) if is_alone else None, summed)


def _given(version: Version[Any], written: object, field: str) -> SettledLeg:
    try:
        leg = read_leg(written)
        if leg.board not in (None, version.named.name):
            raise BadInput("board: another board is independent of this one; leave the leg out")
        return settle(version.board, version.state, leg, HOLDS_OR_NOT)
    except BadInput as error:
        raise inside(field, error) from None

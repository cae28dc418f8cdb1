"""The steps from a request for distributions to its reply."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np

from jointrank.board.compiled import NONE, CompiledBoard
from jointrank.board.fields import Of
from jointrank.board.sums import measure_alone, needs_of, sum_of
from jointrank.board.ticket_models import DistributionsRequest
from jointrank.engine.protocol import DEFAULT_QUANTILES, DEFAULT_THRESHOLDS, Resident
from jointrank.engine.resolving import check_thresholds, choose_measures
from jointrank.engine.sample import MAX_PART_BYTES, Values, values_bytes
from jointrank.engine.stopping import stop_point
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
from jointrank.pricing.legs import HOLDS_OR_NOT, SettledLeg, inside, read_leg, settle
from jointrank.pricing.truths import holds, kept_values
from jointrank.render.table import Subject, Table, Tabulated
from jointrank.version import Operation, Version

_HOST_VALUES = 2**18  # about a millisecond's work
_LEAST_FETCH = 2**12  # fewer values than this take as long to fetch

Fetch = Callable[[Sequence[int]], Values]


class DistributionsOperation(Operation[Table, bytes]):
    """The host tabulates from the sample's values. An engine does so for many plain measures."""

    def __init__(
        self,
        version: Version[Any],
        subjects: Sequence[Subject],
        thresholds: object,
        as_csv: bool,
        given: Sequence[SettledLeg] = (),
        shares: Sequence[Fraction] = DEFAULT_QUANTILES,
    ) -> None:
        named, _, state, _ = self.version = version
        self._subjects, self._thresholds = subjects, check_thresholds(thresholds)
        self._as_csv, self._given, self._shares = as_csv, given, shares
        read = [measure for each in subjects for measure in each.total.measures]
        read += (measure for leg in given for measure in leg.measures)
        board, budgets, self._measures = named.board, named.budgets, sorted(set(read))
        budgets.check_table(board, state)
        budgets.check_part("terms", state.choices * board.paths, len(read), budgets.conditions)
        self.is_bulk = len(read) * state.choices * max(board.paths, _LEAST_FETCH) > _HOST_VALUES
        self._on_engine = False

    @classmethod
    def of_measures(
        cls,
        version: Version[Any],
        inputs: Sequence[str],
        measures: Sequence[str],
        thresholds: object,
        *,
        as_csv: bool = False,
    ) -> Self:
        """Of the counters of `inputs` and the named `measures`; with neither, all of them."""
        board: CompiledBoard = version.named.board
        subjects = [
            Subject(board.measures[n], _owner(board, n), measure_alone(board, n))
            for n in choose_measures(board, inputs, measures)
        ]
        operation = cls(version, subjects, thresholds, as_csv)
        operation._on_engine = operation.is_bulk and not board.source.is_fixed
        return operation

    @classmethod
    def requested(
        cls, version: Version[Any], request: DistributionsRequest, *, as_csv: bool = False
    ) -> Self:
        """`version` has had the request's `event` applied."""
        board: CompiledBoard = version.named.board
        subjects = [_subject(board, of, f"of[{place}]") for place, of in enumerate(request.of)]
        given = [_given(version, leg, f"given[{n}]") for n, leg in enumerate(request.given)]
        asked = request.quantiles
        shares = DEFAULT_QUANTILES if asked is None else [Fraction(str(share)) for share in asked]
        thresholds = request.thresholds or DEFAULT_THRESHOLDS
        return cls(version, subjects, thresholds, as_csv, given, shares)

    def recall(self, engine: str) -> Callable[[], Table] | None:
        values = None if self.is_bulk else self.version.sample.held_values(engine)
        if values is None or not values.measures.keys() >= set(self._measures):
            return None
        return partial(self._on_host, lambda _: values)

    def run(self, resident: Resident) -> Table:
        _, _, state, sample = self.version
        fetch = partial(sample.values, resident, state)
        if not self._on_engine:
            return self._on_host(fetch)
        found = resident.distributions(state, self._thresholds, sample)
        summaries = [summary_in(found, each.total.measures[0]) for each in self._subjects]
        known = [each and histogram_in(each[0]) for each in summaries]
        # A measure with more values than thresholds needs those values for its moments.
        each_one = list(zip(self._subjects, summaries, known, strict=True))
        wide = [subject for subject, summary, histogram in each_one if summary and not histogram]
        fetched, rows = self._histograms(wide, fetch), []
        for subject, summary, histogram in each_one:
            histogram = summary and (histogram or next(fetched)[0])
            rows.append(self._row(subject, histogram, *summary or ()))
        return Table(rows, self._shares, found.scenarios, found.cut_short)

    def describe(self, result: Table, engine: str) -> bytes:
        if self._as_csv:
            return result.csv()
        reply: bytes = self.version.named.describer.distributions(
            result, self.version.number, engine
        )
        return reply

    def _on_host(self, fetch: Fetch) -> Table:
        values, rows = fetch([] if self.is_bulk else self._measures), []
        histograms = self._histograms(self._subjects, fetch)
        for each, (histogram, stands) in zip(self._subjects, histograms, strict=True):
            summary = histogram and summarise(histogram, each.total, self._thresholds, self._shares)
            rows.append(self._row(each, histogram, summary, stands))
        return Table(rows, self._shares, len(values.weights), values.cut_short)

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

    def _histograms(
        self, subjects: Sequence[Subject], fetch: Fetch
    ) -> Iterator[tuple[Histogram | None, float]]:
        """Each one's histogram, unless it is void, and the chance that it stands."""
        (named, _, state, _), counts, needed = self.version, None, 0

        def distinct(measures: Sequence[int]) -> Values:
            """All the scenarios of a table have the same paths, so the first will do."""
            values = fetch(measures)
            first = {measure: values.measures[measure][:1] for measure in measures}
            return values._replace(measures=first) if named.board.source.is_fixed else values

        for leg in self._given:
            truth = holds(distinct(sorted(leg.measures)), leg.wins)
            counts, needed = truth if counts is None else counts & truth, needed | leg.needs
        room = MAX_PART_BYTES // values_bytes(named.board, state, 1)
        for batch, measures in _batches(subjects, room):
            values = distinct(measures)
            for each in batch:
                stop_point()
                needs = needed | needs_of(named.board, each.total.measures, None, "of")
                (kept,) = np.nonzero(values.out & np.uint64(needs) == 0)
                sums = kept_values(values.measures, each.total)
                weights = values.weights[kept].tolist()
                if named.board.source.is_fixed and weights:
                    kept, weights = np.zeros(1, np.intp), [sum(weights)]
                rows = [sums[n] if counts is None else sums[n][counts[n]] for n in kept]
                if (histogram := histogram_of(rows, weights)) is None and weights:
                    raise BadInput("given: it holds on no path; loosen it, or use more paths")
                yield histogram, sum(weights) / int(values.weights.sum())


def _batches(subjects: Sequence[Subject], room: int) -> Iterator[tuple[list[Subject], list[int]]]:
    """Runs of them that read at most `room` measures, or else one alone."""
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
        return settle(version.named.board, version.state, leg, HOLDS_OR_NOT)
    except BadInput as error:
        raise inside(field, error) from None

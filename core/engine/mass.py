"""The paths' mass: how much each path counts, once what is given and the weights are allowed for.

It is made once for a sample, on the host, and every question and both engines read it. Where the
paths that are left weigh alike it is only a mask, and counts stay whole numbers. A GPU that ranks
a table makes the simplest masks itself.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Floats, Ints, State, Sum, Weighting
from jointrank.board.given import Given
from jointrank.board.legs import Range, SettledLeg, Test
from jointrank.board.sums import shown
from jointrank.engine import ranges, weights
from jointrank.engine.protocol import Basis
from jointrank.engine.sample import Bits, Fetcher, Sample, Values, frozen
from jointrank.engine.truths import every_path, kept_values, plane_of, unpacked
from jointrank.engine.weights import OWN
from jointrank.errors import BadInput, show
from jointrank.units import CERTAINTY

Columns = Callable[[Sum], NDArray[np.integer]]
"""Gives a sum's kept values by [scenario, path]. Fixed paths may come as one scenario."""

_INT64 = np.iinfo(np.int64)
_NONE_LEFT = (
    "given: no path is left on which it all holds with a weight above 0; loosen or remove a leg, "
    "or use more `paths`"
)


class Mass(NamedTuple):
    """How much each path of a sample counts. Its scenarios are those of `Values`."""

    weights: Ints  # [scenario]
    out: Bits  # [scenario]
    mask: Bits  # [scenario, word] -> the paths that count
    left: Ints  # [scenario] -> how many they are
    paths: int
    width: int  # the paths, with any padding between the runs in which they were made
    effective_paths: float
    each: Floats | None = None  # [scenario, path] -> OWN, SQUARED; None if those paths weigh alike
    totals: Floats | None = None  # [scenario] -> the sums of those
    is_ratio: bool = False  # the OWN total is the number of paths, and not the sum

    @property
    def basis(self) -> Basis:
        return Basis(self.effective_paths, self.each is not None, self.is_ratio)

    @property
    def amounts(self) -> NDArray[Any]:
        """Return each scenario's mass, which its chances are shares of."""
        return self.weights * self.left if self.totals is None else self.totals[:, OWN]

    @property
    def memory_bytes(self) -> int:
        return self.mask.nbytes + (0 if self.each is None else self.each.nbytes)

    def dense(self) -> Floats:
        """Return the mass of each [scenario, path], in the unit of `amounts`."""
        if self.each is not None:
            return self.each[..., OWN]
        return np.where(unpacked(self.mask, self.width), self.weights[:, None], 0.0)

    def shares(self) -> Floats:
        """Return each [scenario, path]'s share of the whole. Ratios need not add up to 1."""
        return self.dense() / math.fsum(self.amounts.tolist())

    def check_some_left(self) -> "Mass":
        """Return the mass, or refuse it if what is given leaves no path."""
        if not self.effective_paths:
            raise BadInput(_NONE_LEFT)
        return self

    def narrowed(
        self, legs: Sequence[SettledLeg], planes: Iterable[Bits], columns: Columns
    ) -> "Mass":
        """Return the mass that is left once more legs are given. `planes` are their truths."""
        if not legs:
            return self
        mask = _masked(self.mask, self.out, legs, planes)
        if self.each is None or self.totals is None:
            mass = _alike(self, mask)
        else:
            each = self.each * unpacked(mask, self.width)[..., None]
            stands = self.totals[:, OWN] * _stands(self.out, legs)
            is_ratio = self.is_ratio and _only_tail(legs)
            mass = _weighed(self, each, mask, stands if is_ratio else None)
        return _with_tail(mass, legs, columns)


class _Shape(NamedTuple):
    """The parts of a `Mass` that no `given` changes."""

    weights: Ints
    out: Bits
    paths: int
    width: int


class KnownMass(NamedTuple):
    """A sample's mass, and what it was made for."""

    engine: str
    given: Mapping[str, Given]
    mask: Bits  # of the given legs, before any weight or tail
    mass: Mass
    cells: Floats | None  # of the measure that weighs the paths, once checked

    @property
    def memory_bytes(self) -> int:
        return self.mass.memory_bytes + (0 if self.cells is None else self.cells.nbytes)


def basis_of(left: int) -> Basis:
    """Return the basis of `left` paths that weigh alike, or refuse it if there are none."""
    if not left:
        raise BadInput(_NONE_LEFT)
    return Basis(float(left), False, False)


def measures_of_mass(board: CompiledBoard, state: State) -> set[int]:
    weighted = board.weighting.total.measures if board.weighting else ()
    return set(weighted).union(*(each.leg.measures for each in state.given.values()))


def held_mass(sample: Sample, engine: str, state: State) -> Mass | None:
    known = sample.known
    return known.mass if known and known.engine == engine and known.given is state.given else None


def fetch_mass(fetcher: Fetcher, state: State, sample: Sample) -> Mass:
    """Return a sample's mass. If legs were only added since its last, only those are tested."""
    board, engine, given = fetcher.board, fetcher.engine_name, state.given
    if mass := held_mass(sample, engine, state):
        return mass
    known = known if (known := sample.known) and known.engine == engine else None
    if known and known.given.items() <= given.items():
        mask, new = known.mask, [given[name].leg for name in given if name not in known.given]
    else:
        mask, new = None, [each.leg for each in given.values()]
    legs = [each.leg for each in given.values()]
    wanted = {measure for leg in new for measure in leg.measures}
    for total in sums_of(board, legs):
        wanted.update(total.measures)
    values = distinct(board, sample.values(fetcher, state, sorted(wanted)))
    mask = every_path(len(values.weights), board.paths) if mask is None else mask
    for leg in new:
        mask = _where_it_holds(mask, values, leg.wins)
    mask, columns = _masked(mask, values.out, new, ()), columns_of(values)
    cells = known.cells if known else _weights_of(board.weighting, columns)
    shape = _Shape(values.weights, values.out, board.paths, board.paths)
    mass = _from_mask(board, shape, mask, legs, columns, cells)
    sample.known = KnownMass(engine, given, mask, mass, cells)
    return mass


def mass_of(
    board: CompiledBoard,
    state: State,
    scenarios: Values,
    planes: Sequence[Bits],
    columns: Columns,
    paths: int,
    width: int,
) -> Mass:
    """Return the mass of any paths of a state. `planes` has every path, and then each given leg."""
    legs = [each.leg for each in state.given.values()]
    mask = _masked(planes[0], scenarios.out, legs, planes[1:])
    shape = _Shape(scenarios.weights, scenarios.out, paths, width)
    return _from_mask(board, shape, mask, legs, columns, _weights_of(board.weighting, columns))


def sums_of(board: CompiledBoard, legs: Iterable[SettledLeg]) -> list[Sum]:
    """List the sums whose values a mass needs: the weight's and the tail's."""
    tails = [leg.wins.total for leg in legs if leg.beyond and isinstance(leg.wins, Range)]
    return [board.weighting.total, *tails] if board.weighting else tails


def columns_of(values: Values) -> Columns:
    return lambda total: kept_values(values.measures, total)


def distinct(board: CompiledBoard, values: Values) -> Values:
    """Cut fixed paths down to one scenario, since they are the same in all."""
    if not board.source.is_fixed or len(values.weights) == 1:
        return values
    return values._replace(measures={n: cells[:1] for n, cells in values.measures.items()})


def _stands(out: Bits, legs: Iterable[SettledLeg]) -> NDArray[np.bool_]:
    needs = 0
    for leg in legs:
        needs |= leg.needs
    return np.asarray(out & np.uint64(needs) == 0)


def _only_tail(legs: Iterable[SettledLeg]) -> bool:
    return all(leg.beyond for leg in legs)


def _where_it_holds(mask: Bits, values: Values, test: Test) -> Bits:
    if isinstance(test, Range):
        return _within(mask, kept_values(values.measures, test.total), *test[1:])
    return mask & plane_of(values, test)


def _within(
    mask: Bits, kept: NDArray[np.integer], low: int, high: int, opposite: bool = False
) -> Bits:
    # Numba compiles once for each layout and writability, so it is always given the same.
    cells = frozen(np.ascontiguousarray(kept).view())
    return ranges.narrowed(frozen(mask), cells, low, high, opposite)


def _masked(mask: Bits, out: Bits, legs: Sequence[SettledLeg], planes: Iterable[Bits]) -> Bits:
    """Keep the paths on which all the legs hold, in the scenarios in which none is void."""
    for plane in planes:
        mask = mask & plane
    if any(leg.needs for leg in legs) and out.any():
        mask = mask * _stands(out, legs)[:, None]
    return frozen(mask)


def _alike(like: "Mass | _Shape", mask: Bits) -> Mass:
    """Return the mass in which the paths of `mask` count, and weigh alike within a scenario."""
    left = weights.paths_in(mask)
    effective = left.item() if len(left) == 1 else weights.effective_paths(like.weights, mask)
    effective = float(min(effective, like.paths))
    return Mass(like.weights, like.out, mask, left, like.paths, like.width, effective)


def _weighed(
    like: "Mass | _Shape", each: Floats, among: Bits, ratio_totals: Floats | None = None
) -> Mass:
    """Return the mass in which the paths `among` have the OWN masses of `each`.

    The array `each` is filled in and becomes part of the result, so the caller must not change it.
    """
    mask, totals, effective = weights.summed(each, frozen(among))
    if ratio_totals is not None:
        totals[:, OWN] = ratio_totals
    left = weights.paths_in(frozen(mask))
    weighed = (min(effective, like.paths), frozen(each), frozen(totals), ratio_totals is not None)
    return Mass(like.weights, like.out, mask, left, like.paths, like.width, *weighed)


def _weights_of(weighting: Weighting | None, columns: Columns) -> Floats | None:
    """Return the measure that weighs the paths, as the user sees it, or refuse it."""
    if weighting is None:
        return None
    kind, measure, total = weighting
    cells = shown(columns(total), total).astype(np.float64, "C")
    is_wrong = (cells == math.inf) | ((cells < 0) & (kind != "log"))
    for scenario, path in np.argwhere(is_wrong)[:1].tolist() if is_wrong.any() else ():
        raise BadInput(
            f"weight.{kind}: {show(measure)} is {cells[scenario, path]:g} on path {path:,}, and a "
            'weight is finite and not negative; for logarithms, write {"log": ...}'
        )
    return frozen(cells)


def _from_mask(
    board: CompiledBoard,
    shape: _Shape,
    mask: Bits,
    legs: Sequence[SettledLeg],
    columns: Columns,
    cells: Floats | None,
) -> Mass:
    """Apply the board's weights, which are `cells`, and any tail to the paths of `mask`."""
    if board.weighting is None or cells is None:
        mass = _with_tail(_alike(shape, mask), legs, columns)
        if _is_uneven(mass):
            return _weighed(mass, np.repeat(mass.dense()[..., None], 2, axis=2), mass.mask)
        return mass
    kind, measure, _ = board.weighting
    is_ratio, chances = kind == "ratio" and _only_tail(legs), shape.weights / CERTAINTY
    is_left, least_top = unpacked(mask, cells.shape[1]), 1.0 if is_ratio else -math.inf
    each, one = weights.scaled(cells, is_left, chances, kind == "log", least_top)
    ratio_totals = chances * (one * shape.paths) * _stands(shape.out, legs) if is_ratio else None
    mass = _weighed(shape, each, mask, ratio_totals)
    if not (legs or mass.effective_paths):
        raise BadInput(f"weight.{kind}: every path weighs 0 by {show(measure)}; name another")
    return _with_tail(mass, legs, columns)


def _is_uneven(mass: Mass) -> bool:
    """Say whether one number of effective paths would not do for every combination.

    That is so if some combinations are void in some scenarios, and scenarios keep different paths.
    """
    if mass.each is not None or len(mass.left) == 1:
        return False
    out, mask = mass.out[mass.left > 0], mass.mask[mass.left > 0]
    return bool((out != out[:1]).any() and (mask != mask[:1]).any())


def _with_tail(mass: Mass, legs: Iterable[SettledLeg], columns: Columns) -> Mass:
    """Keep only the tail that one of the legs may ask for. Paths that tie share what remains."""
    for leg in legs:
        if leg.beyond and isinstance(leg.wins, Range) and mass.effective_paths:
            return _tail(mass, columns(leg.wins.total), leg.beyond)
    return mass


def _tail(mass: Mass, kept: NDArray[np.integer], share: float) -> Mass:
    """Return the mass past `share` of the values `kept`. Only paths near that end are visited."""

    def from_value(value: int) -> Bits:
        low, high = (value, _INT64.max) if share >= 0.5 else (_INT64.min, value)
        return _within(mass.mask, kept, low, high)

    whole = math.fsum(mass.amounts.tolist())
    for cut in weights.tail_cuts(kept, share):
        listed = np.flatnonzero(unpacked(from_value(cut), mass.width))
        near = kept.take(listed % kept.size)
        if mass.each is None:
            masses = mass.weights.astype(np.float64)[listed // mass.width]
        else:
            masses = mass.each.reshape(-1, 2)[listed, OWN]
        values, amounts = weights.histogram(near, masses)
        if amounts.sum() > weights.tail_share(share) * whole:
            break
    place, taken = weights.tail_edge(amounts, share, whole)
    edge = int(values[place])
    if mass.each is None and taken == 1:
        return _alike(mass, frozen(from_value(edge)))
    is_past = near > edge if share >= 0.5 else near < edge
    each = np.zeros((len(mass.mask), mass.width, 2))
    each.reshape(-1, 2)[listed, OWN] = masses * np.where(near == edge, taken, is_past)
    return _weighed(mass, each, from_value(edge))

"""Count combinations on bit planes, and price the counts, in Numba."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, OPPOSITE, CompiledBoard, Floats, Ints, State
from jointrank.caches import borrowing, inlined, jit
from jointrank.engine.protocol import (
    HITS,
    INDEPENDENT,
    MASS,
    PAYOUT,
    PRICE_COLUMNS,
    PRICED,
    REDUNDANT,
    STANDING,
    STATUS,
    VOID,
    WHOLE,
    Prices,
    Questions,
)
from jointrank.engine.sample import Bits, Planes, frozen
from jointrank.engine.words import popcount, recast

Literals = NDArray[np.int16]

# The columns of a combination's tally. A member matters if it alone fails on some path.
TALLY_HITS, _WEIGHTED_HITS, _MATTERS = range(3)
TALLY_COLUMNS = 3
_ALL, _NO_BITS = np.uint64(2**64 - 1), np.uint64(0)
_ALL_LEFT, _NO_MASK = frozen(np.zeros(0, np.int64)), frozen(np.zeros(0, np.uint64))


class PricingContext(NamedTuple):
    """What pricing reads besides a combination's own tally."""

    paths: int
    product_payout: bool
    needs: Bits  # [condition]
    odds: Floats  # [condition]
    weights: Ints  # [scenario]
    out: Bits  # [scenario]
    held: Ints  # [scenario, test] -> paths on which it holds
    left: Ints = _ALL_LEFT  # [scenario] -> paths that count, if any are ruled out


class Run(NamedTuple):
    """Some consecutive paths of one scenario."""

    planes: Bits  # [condition, word]
    first_word: int
    paths: int
    weight: int
    out: np.uint64
    mask: Bits = _NO_MASK  # [word] -> the paths that count, if any are ruled out


@inlined
def _test_of(literal: int | np.int64) -> np.uint64:
    """Return a literal's plane. Numba reads an unsigned index without testing its sign."""
    return np.uint64(literal) % np.uint64(OPPOSITE)


@inlined
def holds_in(planes: Bits, literal: int, word: np.uint64) -> np.uint64:
    """Return the paths of one word on which a literal holds, with any bits past the last path."""
    bits: np.uint64 = planes[_test_of(literal), word]
    return bits ^ (_ALL if literal >= OPPOSITE else _NO_BITS)


@inlined
def size_and_needs(literals: Literals, row: int, needs: Bits) -> tuple[int, np.uint64]:
    """Return a combination's size, and a bit for each input that it needs."""
    size, needed = 0, _NO_BITS
    while size < literals.shape[1] and literals[row, size] != NONE:
        needed |= needs[_test_of(literals[row, size])]
        size += 1
    return size, needed


@inlined
def is_redundant(tallies: Ints, row: int, size: int) -> bool:
    """Say whether a tallied combination has a member that never fails alone."""
    return size > 1 and tallies[row, _MATTERS] != (1 << size) - 1


@inlined
def _mattering(run: Run, counted: Bits, literals: Literals, row: int, size: int, known: int) -> int:
    """Add to `known` a bit for each member that alone fails on one of the `counted` paths."""
    for word in range(np.uint64(len(counted))):
        if known == (1 << size) - 1:
            break
        at, all_hold, one_fails = np.uint64(run.first_word) + word, counted[word], _NO_BITS
        for member in range(size):
            holds = holds_in(run.planes, literals[row, member], at)
            all_hold, one_fails = all_hold & holds, one_fails & holds | all_hold & ~holds
        for member in range(size):
            known |= (one_fails & ~holds_in(run.planes, literals[row, member], at) != 0) << member
    return known


@jit
def tally(run: Run, needs: Bits, literals: Literals, tallies: Ints) -> None:
    """Add a run of paths to each combination's tally."""
    counted = np.empty((run.paths + 63) // 64, np.uint64)
    for word in range(len(counted)):
        counted[word] = run.mask[run.first_word + word] if len(run.mask) else _ALL
    counted[-1] &= _ALL >> np.uint64(-run.paths % 64)
    _tally(run, needs, literals, tallies, counted, np.empty(len(counted), np.uint64))


@borrowing
def _tally(
    run: Run, needs: Bits, literals: Literals, tallies: Ints, counted: Bits, shared: Bits
) -> None:
    """Do the work of `tally`. Neighbouring rows mostly differ only in their last member.

    So `shared` keeps the paths on which all the other members of the latest row hold.
    """
    first, words, latest, latest_size = np.uint64(run.first_word), np.uint64(len(counted)), 0, 0
    for row in range(len(literals)):
        size, needed = size_and_needs(literals, row, needs)
        if needed & run.out:
            continue
        is_shared = size == latest_size
        for member in range(size - 1):
            is_shared &= literals[row, member] == literals[latest, member]
        if not is_shared:
            for word in range(words):
                shared[word] = counted[word]
            for member in range(size - 1):
                literal = literals[row, member]
                for word in range(words):
                    shared[word] &= holds_in(run.planes, literal, first + word)
        latest, latest_size, last, hits = row, size, literals[row, size - 1], np.int64(0)
        for word in range(words):
            hits += np.int64(popcount(shared[word] & holds_in(run.planes, last, first + word)))
        tallies[row, TALLY_HITS] += hits
        tallies[row, _WEIGHTED_HITS] += hits * run.weight
        known = tallies[row, _MATTERS]
        tallies[row, _MATTERS] = _mattering(run, counted, literals, row, size, known)


@inlined
def unquoted_payout(is_product: bool, odds: Floats, members: Literals) -> float:
    """Return what a combination pays without a quote, or 0."""
    if len(members) > 1 and not is_product:
        return 0.0
    payout = 1.0
    for literal in members:
        payout *= 0.0 if literal >= OPPOSITE else odds[literal]
    return payout


@inlined
def _mass(context: PricingContext, needed: np.uint64, literal: np.int64) -> int:
    """Return the mass of a literal, or of all paths for NONE, where the needed inputs are in."""
    total = 0
    for scenario in range(len(context.weights)):
        if not needed & context.out[scenario]:
            left = context.left[scenario] if len(context.left) else context.paths
            held = left if literal == NONE else context.held[scenario, _test_of(literal)]
            total += context.weights[scenario] * (left - held if literal >= OPPOSITE else held)
    return total


@borrowing
def price(
    context: PricingContext, literals: Literals, quoted: Floats, tallies: Ints, rows: Ints
) -> None:
    """Fill in zeroed rows, all but their SLOT, GRADE and REFUND."""
    whole, doubles = _mass(context, _NO_BITS, np.int64(NONE)), recast(rows, np.float64)
    for row in range(len(literals)):
        size, needed = size_and_needs(literals, row, context.needs)
        standing = _mass(context, needed, np.int64(NONE))
        if not standing:
            rows[row, STATUS] = VOID
            continue
        independent = 1.0
        for member in range(size):
            independent *= _mass(context, needed, np.int64(literals[row, member])) / standing

        rows[row, HITS], rows[row, MASS] = tallies[row, TALLY_HITS], tallies[row, _WEIGHTED_HITS]
        rows[row, STANDING], rows[row, WHOLE] = standing, whole
        doubles[row, INDEPENDENT] = independent
        doubles[row, PAYOUT] = quoted[row] or unquoted_payout(
            context.product_payout, context.odds, literals[row, :size]
        )
        rows[row, STATUS] = REDUNDANT if is_redundant(tallies, row, size) else PRICED


@jit
def _price_planes(
    paths: int,
    product_payout: bool,
    needs: Bits,
    odds: Floats,
    weights: Ints,
    out: Bits,
    held: Ints,
    bits: Bits,
    literals: Literals,
    quoted: Floats,
    rows: Ints,
) -> None:
    """Tally and price combinations. The arguments are flat, as Numba is slow to open tuples."""
    tallies = np.zeros((len(literals), TALLY_COLUMNS), np.int64)
    for scenario in range(len(weights)):
        run = Run(bits[scenario], np.int64(0), paths, weights[scenario], out[scenario], _NO_MASK)  # type: ignore[arg-type]
        tally(run, needs, literals, tallies)
    context = PricingContext(paths, product_payout, needs, odds, weights, out, held, _ALL_LEFT)
    price(context, literals, quoted, tallies, rows)


def price_questions(
    board: CompiledBoard, state: State, planes: Planes, questions: Questions
) -> Prices:
    """Price from a sample's planes, in one call. Any thread may do so."""
    weights, out, cut_short, bits, held = planes
    rows = np.zeros((len(questions.literals), PRICE_COLUMNS), np.int64)
    given = (board.paths, board.product_payout, board.needs, np.array(state.prices.odds))
    _price_planes(*given, weights, out, held, bits, *questions, rows)
    return Prices(rows, len(weights), cut_short)

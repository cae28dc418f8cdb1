"""Count combinations on bit planes, and price the counts, in Numba."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, OPPOSITE, CompiledBoard, Floats, Ints, State
from jointrank.caches import inlined, jit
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
_HITS, _WEIGHTED_HITS, _MATTERS = range(3)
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
def size_and_needs(literals: Literals, row: int, needs: Bits) -> tuple[int, np.uint64]:
    """Return a combination's size, and a bit for each input that it needs."""
    size, needed = 0, _NO_BITS
    while size < literals.shape[1] and literals[row, size] != NONE:
        needed |= needs[literals[row, size] % OPPOSITE]
        size += 1
    return size, needed


@inlined
def _fails_alone(run: Run, literals: Literals, row: int, member: int) -> bool:
    """Say whether the other members all hold on some path on which this one does not."""
    for word in range((run.paths + 63) // 64):
        bits = _ALL >> np.uint64(max(64 * word + 64 - run.paths, 0))
        if len(run.mask):
            bits &= run.mask[run.first_word + word]
        for other in range(literals.shape[1]):
            literal = literals[row, other]
            if literal != NONE:
                flip = _ALL if (literal >= OPPOSITE) != (other == member) else _NO_BITS
                bits &= run.planes[literal % OPPOSITE, run.first_word + word] ^ flip
        if bits:
            return True
    return False


@jit
def tally(run: Run, needs: Bits, literals: Literals, tallies: Ints) -> None:
    """Add a run of paths to each combination's tally."""
    joint = np.empty((run.paths + 63) // 64, np.uint64)
    for row in range(len(literals)):
        size, needed = size_and_needs(literals, row, needs)
        if needed & run.out:
            continue
        joint[:] = _ALL
        joint[-1] >>= np.uint64(-run.paths % 64)
        for word in range(len(joint) if len(run.mask) else 0):
            joint[word] &= run.mask[run.first_word + word]
        for member in range(size):
            plane = run.planes[literals[row, member] % OPPOSITE, run.first_word :]
            flip = _ALL if literals[row, member] >= OPPOSITE else _NO_BITS
            for word in range(len(joint)):
                joint[word] &= plane[word] ^ flip
            known = tallies[row, _MATTERS] >> member & 1
            if not known and _fails_alone(run, literals, row, member):
                tallies[row, _MATTERS] |= 1 << member
        hits = np.int64(0)
        for word in range(len(joint)):
            hits += np.int64(popcount(joint[word]))
        tallies[row, _HITS] += hits
        tallies[row, _WEIGHTED_HITS] += hits * run.weight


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
            held = left if literal == NONE else context.held[scenario, literal % OPPOSITE]
            total += context.weights[scenario] * (left - held if literal >= OPPOSITE else held)
    return total


@jit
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
        redundant = size > 1 and tallies[row, _MATTERS] != (1 << size) - 1

        rows[row, HITS], rows[row, MASS] = tallies[row, _HITS], tallies[row, _WEIGHTED_HITS]
        rows[row, STANDING], rows[row, WHOLE] = standing, whole
        doubles[row, INDEPENDENT] = independent
        doubles[row, PAYOUT] = quoted[row] or unquoted_payout(
            context.product_payout, context.odds, literals[row, :size]
        )
        rows[row, STATUS] = REDUNDANT if redundant else PRICED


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

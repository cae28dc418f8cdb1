"""Bring a log within a board's limits by merging whatever is rare."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from jointrank.board.sources.move_compiler import MAX_COUNTERS, MAX_PHASES
from jointrank.fit.tally import Tally, numbered, owner, some
from jointrank.fit.totals import CARRIED, LoggedMove

MAX_INPUTS = 64
MAX_MOVES = 16_384
_OTHER = "(other)"


def merge_rare(
    tally: Tally, inputs: Sequence[str], counters: Collection[str], notes: list[str]
) -> tuple[Tally, list[str]]:
    """A tally that fits a board, and its inputs. The given inputs and counters are kept first."""
    tally, kept_inputs = _merge_inputs(tally, inputs, counters, notes)
    tally = _merge_phases(_end_dead_ends(tally, notes), notes)
    return _merge_moves(_merge_counters(tally, counters, notes), notes), kept_inputs


def _commonest(tally: Tally, names: Callable[[LoggedMove], Iterable[str | None]]) -> list[str]:
    masses: dict[str, float] = defaultdict(float)
    for move, mass in zip(tally.moves, tally.mass.tolist(), strict=True):
        for name in filter(None, names(move)):
            masses[name] += mass
    return sorted(masses, key=lambda name: (-masses[name], name))


def _share(tally: Tally, changed: Sequence[bool]) -> str:
    return f"{tally.mass[np.array(changed)].sum() / tally.mass.sum():.1%} of the moves made"


def _merge_inputs(
    tally: Tally, first: Sequence[str], counters: Collection[str], notes: list[str]
) -> tuple[Tally, list[str]]:
    seen = _commonest(tally, lambda move: [move.by])
    owners = {owner(counter) for counter in counters}
    ranked = list(dict.fromkeys([*first, *sorted(seen, key=lambda name: name not in owners)]))
    kept, rare = ranked[:MAX_INPUTS], set(ranked[MAX_INPUTS:])
    if not rare:
        return tally, kept
    notes.append(
        f"A board has at most {MAX_INPUTS} inputs, so the moves of the rarest {len(rare):,} "
        f"({some(ranked[MAX_INPUTS:], 3)}; {_share(tally, [m.by in rare for m in tally.moves])}) "
        "now belong to no input."
    )

    def disowned(move: LoggedMove) -> LoggedMove:
        credit = tuple(c for c in move.credit if owner(c[0]) not in rare or c[0] in counters)
        move = move._replace(credit=credit)
        return move._replace(by=None, retire=False) if move.by in rare else move

    return tally.rewritten(map(disowned, tally.moves)), kept


def _end_dead_ends(tally: Tally, notes: list[str]) -> Tally:
    known = {None, *(move.phase for move in tally.moves)}
    if dead := sorted({str(move.next) for move in tally.moves if move.next not in known}):
        notes.append(f"The log shows no move from {some(dead)}, so a path that gets there ends.")
        return tally.rewritten(m if m.next in known else m._replace(next=None) for m in tally.moves)
    return tally


def _merge_phases(tally: Tally, notes: list[str]) -> Tally:
    phases = _commonest(tally, lambda move: [move.phase])
    if len(phases) <= MAX_PHASES:
        return tally
    start = tally.start_phase()
    phases.sort(key=lambda phase: phase != start)

    def kind(phase: str) -> str:
        return phase.partition(CARRIED)[0][:100] + CARRIED + _OTHER if CARRIED in phase else _OTHER

    # Keep as many as leave room for the rest's kinds, or else give the rest a single phase.
    merged = dict.fromkeys(phases[MAX_PHASES - 1 :], _OTHER)
    for kept in range(MAX_PHASES - 1, MAX_PHASES // 2, -1):
        if kept + len(set(map(kind, phases[kept:]))) <= MAX_PHASES:
            merged = {phase: kind(phase) for phase in phases[kept:]}
            break
    notes.append(
        f"A board has at most {MAX_PHASES} phases, so the rarest {len(merged):,} "
        f"({_share(tally, [move.phase in merged for move in tally.moves])}) were merged into "
        f"{some(dict.fromkeys(merged.values()), 3)}."
    )
    return tally.rewritten(
        m._replace(phase=merged.get(m.phase, m.phase), next=m.next and merged.get(m.next, m.next))
        for m in tally.moves
    )


def _merge_counters(tally: Tally, first: Collection[str], notes: list[str]) -> Tally:
    counters = _commonest(tally, lambda move: (name for name, _ in move.credit))
    rare = set(sorted(counters, key=lambda name: name not in first)[MAX_COUNTERS:])
    if not rare:
        return tally
    notes.append(
        f"A board has at most {MAX_COUNTERS:,} counters, so the rarest {len(rare):,} "
        f"({some(sorted(rare), 3)}) are left out."
    )
    return tally.rewritten(
        move._replace(credit=tuple(pair for pair in move.credit if pair[0] not in rare))
        for move in tally.moves
    )


def _likeness(move: LoggedMove) -> tuple[object, ...]:
    """Sorts moves so that neighbours differ first in their amounts."""
    counters = [name for name, _ in move.credit]
    return (
        move.phase,
        move.by or "",
        move.next or "",
        move.retire,
        counters,
        move.shift,
        move.credit,
    )


def _merge_moves(tally: Tally, notes: list[str]) -> Tally:
    """Cut the sorted moves into runs of about equal mass, and let each run's median stand for it.

    Unlike dropping the rarest, this keeps the spread of amounts that seldom repeat.
    """
    room = MAX_MOVES - MAX_PHASES  # each phase may need a move of last resort
    if len(tally.moves) <= room:
        return tally
    order = np.array(sorted(range(len(tally.moves)), key=lambda m: _likeness(tally.moves[m])))
    mass = tally.mass[order]
    _, phase = numbered(tally.moves[place].phase for place in order)
    running = np.cumsum(mass)
    for groups in room * 0.9 ** np.arange(64):
        heavy = mass >= running[-1] / groups
        part = (running - mass) * groups // running[-1]
        begins = np.r_[True, (np.diff(phase) != 0) | (np.diff(part) != 0) | heavy[1:]]
        if begins.sum() <= room:
            break
    starts = np.flatnonzero(begins)
    ends = np.r_[starts[1:], len(order)] - 1
    middles = (running[starts] - mass[starts] + running[ends]) / 2
    medians = np.searchsorted(running, middles).clip(starts, ends)
    stand_in = np.empty_like(order)
    stand_in[order] = order[medians[np.cumsum(begins) - 1]]
    notes.append(
        f"A board has at most {MAX_MOVES:,} moves, so {len(order) - len(starts):,} rare ones "
        f"({_share(tally, (stand_in != np.arange(len(order))).tolist())}) were merged with the "
        "most similar that stay."
    )
    return tally.rewritten(tally.moves[place] for place in stand_in)

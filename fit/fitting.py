"""From a log's totals to a board that can be served."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jointrank.board.clock import ticks_per_unit
from jointrank.board.compiler import compile_board
from jointrank.board.models import Board
from jointrank.errors import BadInput, show, unknown
from jointrank.fit.absences import shows_absences
from jointrank.fit.durations import time_bins
from jointrank.fit.endings import MAX_STEPS, enough_steps, last_resorts
from jointrank.fit.merging import MAX_MOVES, merge_rare
from jointrank.fit.outcomes import Outcomes, propose
from jointrank.fit.tally import Floats, Tally, numbered, some, sums
from jointrank.fit.template import Document, checked_template, counters_of, drop_unknown
from jointrank.fit.totals import Totals
from jointrank.fit.weights import MAX_SPREAD, Scaling
from jointrank.units import M

EffectFinder = Callable[[Totals], Sequence[Mapping[str, Any]]]

_PHASE_WEIGHT = 1000
_MAX_EFFECTS = 4096
_OVERTIMES_ALLOWED_FOR = 5
_RECENT_RUNS = 3


@dataclasses.dataclass(frozen=True)
class FitSettings:
    """The choices of a fit. None leaves one to the log."""

    half_life_runs: float | None = None
    time_bins: int = 8
    spread: float | None = None
    absences: bool | None = None
    remember: Literal["auto", "activity"] = "auto"

    def __post_init__(self) -> None:
        if self.half_life_runs is not None and not self.half_life_runs > 0:
            raise BadInput(
                f"half-life: {show(self.half_life_runs)} is not a number of runs above 0"
            )
        if self.spread is not None and not 0 <= self.spread <= MAX_SPREAD:
            raise BadInput(f"spread: {show(self.spread)} is not a number from 0 to {MAX_SPREAD}")
        if self.time_bins < 1:
            raise BadInput(f"time bins: {show(self.time_bins)} is too few; give 1 or more")


class Fit(NamedTuple):
    """A legal board, and what its user should know of how it was made."""

    board: Document
    notes: list[str]
    absences: bool


def fit_board(
    totals: Totals,
    settings: FitSettings | None = None,
    template: Mapping[str, Any] | None = None,
    find_effects: EffectFinder | None = None,
    *,
    absences: bool | None = None,
) -> Fit:
    """Fit a board. `find_effects` is called only for a log that shows absences.

    `absences` is for a caller that settled that on the log as read, before it changed the phases.
    """
    if not totals.runs:
        raise BadInput("the log holds no moves, so there is nothing to fit")
    settings, notes = settings or FitSettings(), list[str]()
    board = checked_template({} if template is None else template)
    if absences is None:
        absences = shows_absences(totals) if settings.absences is None else settings.absences
    wanted = {name for item in board.get("conditions", []) for name in counters_of(item)}
    listed = [item["id"] for item in board.get("inputs", [])]
    tally, inputs = merge_rare(Tally.of(totals, settings.half_life_runs), listed, wanted, notes)

    weights, spreads = tally.mass, np.zeros(len(inputs))
    if absences:
        _add_effects(board, find_effects(totals) if find_effects else [], inputs)
        scaling = Scaling(tally, inputs, board.get("effects", []))
        weights = scaling.weights()
        spreads = scaling.spreads() if settings.spread is None else spreads
    elif settings.absences is None and inputs:
        notes.append(
            "The runs are too short, or share too little work, to show that an input was absent, "
            "so moves are simply counted and no spreads or effects are estimated. --absences "
            "overrides this."
        )
    _add_inputs(board, dict(zip(inputs, spreads.tolist(), strict=True)), totals, settings, notes)
    if absences:
        _note_recent_absences(board, totals, notes)
    board["moves"], ticks = _moves(tally, weights, settings.time_bins)
    board["start"] = {"phase": tally.start_phase(), **board.get("start", {})}
    _choose_length(board, tally, ticks, notes)
    counters = dict.fromkeys(name for move in tally.moves for name, _ in move.credit)
    add_conditions(board, tally, inputs if absences else [], counters, notes)
    if board.get("regimes"):
        notes.append("Regimes are kept, but a move is fitted with one weight for all of them.")
    board.setdefault(
        "description", f"Fitted from {totals.count.sum():,} moves in {len(totals.runs):,} runs."
    )
    board["format"] = 1
    if ticks > 1000:
        _keep_to_the_clock(board, notes)
    compile_board(board)
    return Fit({key: board[key] for key in Board.model_fields if key in board}, notes, absences)


def _add_effects(board: Document, found: Sequence[Mapping[str, Any]], inputs: list[str]) -> None:
    effects = board.get("effects", [])
    for place, effect in enumerate(effects):
        for field in ("without", "input"):
            if effect[field] not in inputs:
                raise unknown(
                    f"the template's effects[{place}].{field}", "input", effect[field], inputs
                )
    given = {(effect["without"], effect["input"]) for effect in effects}
    for effect in found:
        pair = effect["without"], effect["input"]
        if pair not in given and set(pair) <= set(inputs) and len(effects) < _MAX_EFFECTS:
            effects.append(dict(effect))
    if effects:
        board["effects"] = effects


def _add_inputs(
    board: Document,
    spreads: dict[str, float],
    totals: Totals,
    settings: FitSettings,
    notes: list[str],
) -> None:
    items = board.setdefault("inputs", [])
    listed = {item["id"] for item in items}
    items += [{"id": name} for name in spreads if name not in listed]
    for item in items:
        item["value"] = totals.statuses.get(item["id"], item.get("value", 1))
        if settings.spread is not None:
            item["spread"] = settings.spread
        item.setdefault("spread", round(spreads[item["id"]], 2))
    if strangers := [name for name in totals.statuses if name not in spreads]:
        notes.append(f"The status of {some(strangers)} is ignored: the board has no such input.")
    if not items:
        items.append({"id": "none", "value": 1})
        notes.append('No move is by an input. A board needs one, so it has the idle input "none".')


def _note_recent_absences(board: Document, totals: Totals, notes: list[str]) -> None:
    outcomes = Outcomes(totals)
    unset = [item["id"] for item in board["inputs"] if item["id"] not in totals.statuses]
    out = {item["id"] for item in board["inputs"] if item["value"] in (0, "out")}
    if gone := [n for n in unset if n not in out and not outcomes.present(n)[-_RECENT_RUNS:].any()]:
        notes.append(
            f"{some(gone)} missed the last {_RECENT_RUNS} runs, but the board counts every input "
            'as present. Set those that are away to "out", by a status line or an event.'
        )


def _moves(tally: Tally, weights: Floats, bins_each: int) -> tuple[list[Document], int]:
    """Return the moves, and the ticks in a unit of their times.

    The weights of each phase add up to `_PHASE_WEIGHT`.
    """
    phases, phase = numbered(move.phase for move in tally.moves)
    scaled = (_PHASE_WEIGHT * weights / sums(phase, weights, len(phases))[phase]).tolist()
    moves = []
    bins = time_bins(tally, bins_each, MAX_MOVES - len(phases))
    for place, share, time in zip(bins.move, bins.share, bins.time, strict=True):
        move = tally.moves[place]
        fields = {
            "phase": move.phase,
            "by": move.by,
            "weight": max(round(float(f"{scaled[place] * share:.5g}"), 4), 0.0001),
            "time": time,
            "shift": move.shift,
            "credit": dict(move.credit),
            "retire": move.retire,
        }
        moves.append({key: value for key, value in fields.items() if value} | {"next": move.next})
    moves += last_resorts(moves, bins.ticks)
    return sorted(moves, key=lambda move: str(move["phase"])), bins.ticks


def _keep_to_the_clock(board: Document, notes: list[str]) -> None:
    """Round the moves' times to the board's own tick, which long paths make coarser."""
    ticks, moved, total = ticks_per_unit(Board.check(board)), 0.0, 0.0
    for move in board["moves"]:
        if time := move.get("time"):
            move["time"] = round(time * ticks) / ticks
            moved += move["weight"] * abs(move["time"] - time)
            total += move["weight"] * time
    if moved > 0.01 * total:
        notes.append(
            f"A path may last so long that the clock counts in ticks of {1 / ticks:g}, which "
            f"changes the times by {moved / total:.0%}. A `horizon` allows finer ones."
        )


def _choose_length(board: Document, tally: Tally, ticks: int, notes: list[str]) -> None:
    """Set `steps`, and a horizon if the log's runs seem to stop at one."""
    moves, start = board["moves"], board["start"]
    if start["phase"] not in (phases := [move["phase"] for move in moves]):
        raise unknown("the template's start.phase", "phase", start["phase"], phases)
    horizons = [part["horizon"] for part in (board, start) if "horizon" in part]
    if not horizons and all(move["next"] is not None for move in moves):
        if "steps" in board:
            return
        outcomes = Outcomes(tally.totals)
        lengths, clock = outcomes.moves(), float(np.median(outcomes.clock_milli())) / 1000
        if not 0 < clock <= M or lengths.min() == lengths.max():
            board["steps"] = min(round(float(np.median(lengths))), MAX_STEPS)
            notes.append(f"No move ends a run, so a path has {board['steps']:,} moves: the median.")
            return
        horizons = [board.setdefault("horizon", round(clock * ticks) / ticks)]
        notes.append(f"No move ends a run, so the horizon is the median run's time: {clock:,g}.")
    longest = (
        max(horizons) + _OVERTIMES_ALLOWED_FOR * board.get("overtime", 0) if horizons else None
    )
    steps = enough_steps(moves, start["phase"], longest)
    if steps is None:
        notes.append(
            f"Some paths may not end within {MAX_STEPS:,} moves, the most allowed, and are "
            'cut short. End each run with "next": null, or give a template with a short horizon.'
        )
    board["steps"] = max(steps or MAX_STEPS, board.get("steps", 1))


def add_conditions(
    board: Document, tally: Tally, missable: list[str], counters: Collection[str], notes: list[str]
) -> None:
    if "conditions" not in board:
        board["conditions"] = propose(tally, missable, timed="horizon" not in board)
        if len({condition["of"] for condition in board["conditions"]}) < 2:
            board.setdefault("combinations", [{"size": 1}])
    drop_unknown(board, counters, notes)

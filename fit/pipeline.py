"""Fit a log of either kind. For a log of cases, the phases are chosen first."""

from collections.abc import Mapping
from typing import Any

from jointrank.fit.absences import nobody_missed_a_run, shows_absences
from jointrank.fit.events import START
from jointrank.fit.fitting import EffectFinder, Fit, FitSettings, fit_board
from jointrank.fit.memory import remember
from jointrank.fit.merging import MAX_MOVES
from jointrank.fit.readers.cases import TimedTotals
from jointrank.fit.tally import recency_of

_ROOM_FOR_AMOUNTS = MAX_MOVES // 4  # the rest is for time bins


def fit_runs(
    log: TimedTotals,
    settings: FitSettings,
    template: Mapping[str, Any] | None = None,
    find_effects: EffectFinder | None = None,
) -> Fit:
    """A template that starts in a phase of the user's choosing keeps the phases that they know."""
    totals, notes = log.totals, list[str]()
    start = (template or {}).get("start", {})
    absences = shows_absences(totals) if settings.absences is None else settings.absences
    if (events := log.events) is not None:
        if settings.remember == "auto" and start.get("phase", START) == START:
            recency = recency_of(len(totals.runs), settings.half_life_runs)
            # With absences, who is there comes from the inputs' values, and not from a phase.
            one_lineup = not absences or nobody_missed_a_run(totals)
            # A horizon stops a path part way, where the order does matter.
            may_reorder = one_lineup and "horizon" not in {*start, *(template or {})}
            events = remember(events, recency, one_lineup, may_reorder=may_reorder, notes=notes)
        events = events.with_coarser_amounts(_ROOM_FOR_AMOUNTS)
        totals = totals if events is log.events else events.totals()
    # `jointrank effects` tests the log as it was read, and must agree.
    as_read = None if find_effects is None else lambda _: find_effects(log.totals)
    fit = fit_board(totals, settings, template, as_read, absences=absences)
    return fit._replace(notes=notes + fit.notes)

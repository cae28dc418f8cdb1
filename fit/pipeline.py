"""Fit a log of either kind. For a log of cases, the phases are chosen first."""

from collections.abc import Mapping
from typing import Any

from jointrank.fit.events import START
from jointrank.fit.fitting import EffectFinder, Fit, FitSettings, fit_board
from jointrank.fit.memory import remember
from jointrank.fit.merging import MAX_MOVES
from jointrank.fit.readers.cases import TimedTotals
from jointrank.fit.tally import recency_of
from jointrank.fit.weights import shows_absences

_ROOM_FOR_AMOUNTS = MAX_MOVES // 4  # the rest is for time bins


def fit_runs(
    log: TimedTotals,
    settings: FitSettings,
    template: Mapping[str, Any] | None = None,
    find_effects: EffectFinder | None = None,
) -> Fit:
    """A template that starts in a phase of the user's choosing keeps the phases that they know."""
    totals, start = log.totals, (template or {}).get("start", {}).get("phase", START)
    if (events := log.events) is not None:
        if settings.remember == "auto" and start == START:
            # With absences, who is there comes from the inputs' values, and not from a phase.
            absences = shows_absences(totals) if settings.absences is None else settings.absences
            recency = recency_of(len(totals.runs), settings.half_life_runs)
            events = remember(events, recency, of_resources=not absences)
        events = events.with_coarser_amounts(_ROOM_FOR_AMOUNTS)
        totals = totals if events is log.events else events.totals()
    # `jointrank effects` tests the log as it was read, and must agree.
    as_read = None if find_effects is None else lambda _: find_effects(log.totals)
    return fit_board(totals, settings, template, as_read)

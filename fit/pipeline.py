"""Fit a log of either kind. For a log of cases, the phases are chosen first."""

from collections.abc import Mapping
from typing import Any

from jointrank.fit.events import START
from jointrank.fit.fitting import EffectFinder, Fit, FitSettings, fit_board
from jointrank.fit.memory import remember
from jointrank.fit.readers.cases import TimedTotals
from jointrank.fit.tally import recency_of
from jointrank.fit.weights import shows_absences


def fit_runs(
    log: TimedTotals,
    settings: FitSettings,
    template: Mapping[str, Any] | None = None,
    find_effects: EffectFinder | None = None,
) -> Fit:
    """A template that starts in a phase of the user's choosing keeps the phases that they know."""
    start = (template or {}).get("start", {}).get("phase", START)
    if log.events is None or settings.remember == "activity" or start != START:
        return fit_board(log.totals, settings, template, find_effects)
    # With absences, who is there comes from the inputs' values, and must not come from a phase.
    absences = shows_absences(log.totals) if settings.absences is None else settings.absences
    recency = recency_of(len(log.totals.runs), settings.half_life_runs)
    totals = remember(log.events, recency, of_resources=not absences).totals()
    # `jointrank effects` tests the plain phases, and must agree.
    on_plain_phases = None if find_effects is None else lambda _: find_effects(log.totals)
    return fit_board(totals, settings, template, on_plain_phases)

"""Fit on the past alone, and score the boards on the runs that came next."""

import dataclasses
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jointrank.board.compiled import CompiledBoard
from jointrank.board.compiler import compile_board
from jointrank.engine.protocol import Engine
from jointrank.errors import BadInput, show, unknown
from jointrank.fit.fitting import EffectFinder, Fit, FitSettings
from jointrank.fit.pipeline import fit_runs
from jointrank.fit.readers.cases import TimedTotals
from jointrank.fit.record import Record
from jointrank.fit.scores import BASE_RATE, BOARD, INDEPENDENT, Report, Scores, gap, verdict
from jointrank.fit.tally import Flags, Floats, only_runs, recency_of
from jointrank.fit.totals import Integers, Totals
from jointrank.scanner import Scanner

GROUPS = {1: "singles", 2: "pairs", 3: "triples"}

_MOST_OF_A_SIZE = 1000


def held_out(log: TimedTotals, first: str, last: str) -> Integers:
    """The runs to score, in the order in which they began. A bound is a run or a share."""
    order = np.argsort(log.began, kind="stable")
    names = [log.totals.runs[place] for place in order]

    def position(flag: str, bound: str, inclusive: int) -> int:
        if bound in names:
            return names.index(bound) + inclusive
        if bound in ("0", "1"):
            return int(bound) * len(names)
        if not bound.endswith("%"):
            raise unknown(f"{flag} (a run, or a share such as 70%)", "run", bound, names[:10_000])
        try:
            share = float(bound[:-1]) / 100
        except ValueError:
            share = math.nan
        if not 0 <= share <= 1:
            raise BadInput(f"{flag}: {show(bound)} is not a share from 0% to 100%")
        return math.floor(round(share * len(names), 6))

    runs: Integers = order[position("--from", first, 0) : position("--to", last, 1)]
    if not len(runs):
        raise BadInput(f"no run lies between --from {show(first)} and --to {show(last)}")
    return runs


def backtest(
    log: TimedTotals,
    runs: Integers,
    engine: Engine,
    settings: FitSettings,
    template: Mapping[str, Any] | None = None,
    *,
    refits: int = 10,
    paths: int | None = None,
    find_effects: EffectFinder | None = None,
    progress: Callable[[int], object] = lambda runs_done: None,
) -> Report:
    """Score `runs` in `refits` blocks, each on a board fitted to the runs that ended before it."""
    scorer, notes = None, list(log.notes)
    blocks = np.array_split(runs, min(refits, len(runs)))
    for block in blocks:
        past = log.ended < log.began[block[0]]
        if not past.any():
            raise BadInput(
                f"no run ended before {show(log.totals.runs[block[0]])} began, so there is nothing "
                "to fit; give a later --from"
            )
        earlier = log.only(past)
        fit = fit_runs(earlier, settings, template, find_effects)
        if paths is not None:
            fit.board["paths"] = paths
        if scorer is None:
            # The first fit fixes the questions and the kind of fit for all the others.
            scorer = _Scorer(engine, fit.board.get("paths", 10_000))
            template = {"conditions": fit.board["conditions"], **(template or {})}
            settings = dataclasses.replace(settings, absences=fit.absences)
        wanted = np.isin(np.arange(len(past)), block)
        recency = recency_of(len(earlier.totals.runs), settings.half_life_runs)
        scorer.score(fit, earlier.totals, recency, only_runs(log.totals, wanted), progress)
    assert scorer is not None
    if settings.absences:
        notes.append("Each run was priced knowing which inputs it missed, and nothing else of it.")
    if scorer.cut_short:
        notes.append(f"{scorer.cut_short:,} paths were cut short, so totals may be too low.")
    groups = scorer.scores.report()
    return {
        "runs": len(runs),
        "fits": len(blocks),
        "groups": groups,
        "verdict": verdict(groups) + scorer.drift(),
        "conditions": scorer.conditions(),
        "notes": notes,
    }


def score_combinations(
    scores: Scores,
    runs: Sequence[str],
    combinations: Sequence[Sequence[int]],
    chances: Floats,
    singles: Floats,
    held: Flags,
    base_rates: Floats | None = None,
) -> None:
    """Score each size beside the product of its `singles`. `held` is [run, condition]."""
    for size in (2, 3):
        places = [place for place, members in enumerate(combinations) if len(members) == size]
        members = np.array([combinations[place] for place in places], np.int64).reshape(-1, size)
        forecasts = {BOARD: chances[places], INDEPENDENT: singles[members].prod(axis=1)}
        if base_rates is not None:
            forecasts[BASE_RATE] = base_rates[places]
        scores.add(GROUPS[size], runs, forecasts, held[:, members].all(axis=2))


class _Scorer:
    def __init__(self, engine: Engine, paths: int) -> None:
        self.scores, self.cut_short = Scores(paths), 0
        self._engine = engine
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
        self._fewest_earlier = math.inf

    def score(
        self,
        fit: Fit,
        earlier: Totals,
        recency: Floats,
        later: Totals,
        progress: Callable[[int], object],
    ) -> None:
        board, state = compile_board(fit.board)
        past, record = (Record(board, state, runs, fit.absences) for runs in (earlier, later))
        ids, combinations = record.board.conditions.names, _combinations(record.board)
        base_rates = np.array([past.base_rate(members, recency) for members in combinations])
        self._fewest_earlier = min(self._fewest_earlier, float(recency.sum()))
        with Scanner(fit.board, engine=self._engine) as scanner:
            for alike in record.by_lineup():
                chances, cut_short = record.chances(scanner, combinations, alike[0])
                self.cut_short += cut_short
                runs, held = [later.runs[run] for run in alike], record.held[:, alike].T
                self._add(ids, combinations, chances, base_rates, runs, held)
                progress(len(alike))

    def conditions(self) -> list[Report]:
        return [
            {
                "id": name,
                "runs": round(n),
                "predicted": round(said / n, 6),
                "observed": round(was / n, 6),
                "base_rate": round(base / n, 6),
            }
            for name, row in self._sums.items()
            for n, said, base, was in [row.tolist()]
        ]

    def drift(self) -> list[str]:
        """A sentence, if the scored runs differ from the earlier ones, which no fit can follow."""
        conditions = self.conditions()
        moved = [
            item
            for item in conditions
            if gap(item["base_rate"], self._fewest_earlier, item["observed"], item["runs"])[1]
        ]
        if not moved:
            return []
        most = max(moved, key=lambda item: abs(item["base_rate"] - item["observed"]))
        return [
            f"The process drifts: {len(moved)} of {len(conditions)} conditions have moved by more "
            f"than chance, {show(most['id'])} from {most['base_rate']:.0%} of runs to "
            f"{most['observed']:.0%}. A shorter --half-life follows it more closely."
        ]

    def _add(
        self,
        ids: Sequence[str],
        combinations: Sequence[Sequence[int]],
        chances: Floats,
        base_rates: Floats,
        runs: Sequence[str],
        held: Flags,
    ) -> None:
        """A void combination's chance is NaN. The singles come first, in board order."""
        singles, stands = chances[: len(ids)], ~np.isnan(chances)
        standing = np.flatnonzero(stands[: len(ids)])
        forecasts = {BOARD: singles[standing], BASE_RATE: base_rates[standing]}
        self.scores.add(GROUPS[1], runs, forecasts, held[:, standing])
        for n in standing.tolist():
            means = 1, singles[n], base_rates[n], held[:, n].mean()
            self._sums[ids[n]] += len(runs) * np.array(means)
        priced = list(itertools.compress(combinations, stands))
        score_combinations(
            self.scores, runs, priced, chances[stands], singles, held, base_rates[stands]
        )


def _combinations(board: CompiledBoard) -> list[tuple[int, ...]]:
    """Every single, then the pairs and triples that may be ranked together, or a seeded sample."""
    numbers, sampler = range(len(board.conditions)), random.Random(0)
    chosen: list[tuple[int, ...]] = [(number,) for number in numbers]
    clash = board.clash.tolist()
    for size in (2, 3):
        candidates = list(itertools.combinations(numbers, size))
        drawn = sampler.sample(candidates, min(len(candidates), 10 * _MOST_OF_A_SIZE))
        allowed = (
            c for c in drawn if not any(clash[a][b] for a, b in itertools.combinations(c, 2))
        )
        chosen += itertools.islice(allowed, _MOST_OF_A_SIZE)
    return chosen

"""Find the inputs whose absence changes another's rate by more than the proportional share."""

import math
from collections.abc import Iterable, Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jointrank.fit.effects_shares import ActorShares
from jointrank.fit.totals import Totals
from jointrank.gpu.fit.effects import DeviceJudge
from jointrank.gpu.runtime.device import Device
from jointrank.reference import effects as rules

FALSE_ALARM_CHANCE = 0.01
"""That any test of a log without effects clears the threshold, before the checks."""

_MAX_PASSES = 8


class Check(NamedTuple):
    """`figure` is a z score or, for the placebo, the share of shuffles that did as well."""

    passed: bool
    figure: float


class Verdict(NamedTuple):
    """One test: while `without` is absent, `input` has `factor` times its share of `kind`."""

    without: str
    input: str
    kind: str | None  # of counter; None is all of the input's moves
    factor: float
    absent_runs: int
    present_runs: int
    z: float
    needed_z: float  # in size, given the number of tests
    checks: Mapping[str, Check]  # placebo, falsifier, early_half, late_half; none unless it cleared
    confirmed: bool
    value_factor: float | None  # if confirmed: the pair's factor on a board, for all kinds at once


def find_effects(totals: Totals, device: Device | None = None) -> list[Verdict]:
    """Every test that the log allows: the confirmed ones first, then by strength.

    One input's gain is the others' loss, so a real effect casts shadows. Each pass therefore keeps
    only the strongest effect on or of an input, and the next tests the rest with it allowed for.
    """
    shares = ActorShares(totals)
    tests = shares.tests()
    if not len(tests):
        return []
    judge = rules.judge if device is None else DeviceJudge(device)
    threshold = threshold_for(len(tests))
    findings = np.zeros((len(tests), rules.PASSED.stop), np.int64)
    settled = np.zeros((len(shares.inputs),) * 2, np.bool_)
    for passes_left in reversed(range(_MAX_PASSES)):
        still_open = ~settled[tests[:, 0], tests[:, 1]]
        if not still_open.any():
            break
        findings[still_open] = judge(shares.rates(), shares.states, tests[still_open], threshold)
        fresh = np.flatnonzero(still_open & findings[:, rules.PASSED].all(axis=1))
        if not len(fresh):
            break
        fresh = fresh[np.argsort(-np.abs(findings[fresh, rules.SCORE]), kind="stable")]
        pairs = [(without, subject) for without, subject, _ in tests[fresh].tolist()]
        pairs = _unrelated(pairs) if passes_left else pairs
        settled[tuple(np.transpose(pairs))] = True
        shares.allow_for(pairs)

    counts = shares.run_counts()
    verdicts = (
        _verdict(shares, counts, test, finding, threshold)
        for test, finding in zip(tests.tolist(), findings.tolist(), strict=True)
    )
    return sorted(verdicts, key=lambda verdict: (not verdict.confirmed, -abs(verdict.z)))


def board_effects(verdicts: Iterable[Verdict]) -> list[dict[str, Any]]:
    """A board's `effects`: one for each pair of inputs with a confirmed verdict."""
    factors = {(one.without, one.input): one.value_factor for one in verdicts if one.confirmed}
    return [
        {"without": without, "input": subject, "factor": factors[without, subject]}
        for without, subject in sorted(factors)
    ]


def threshold_for(test_count: int) -> int:
    """Bonferroni's two-sided bound, as a score."""
    z = NormalDist().inv_cdf(FALSE_ALARM_CHANCE / 2 / test_count)
    return math.ceil(z * z * rules.SCORE_UNIT)


def _unrelated(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The pairs that come first both for their `without` and for their `input`."""
    first_without = {pair[0]: pair for pair in reversed(pairs)}
    first_input = {pair[1]: pair for pair in reversed(pairs)}
    return sorted(set(first_without.values()) & set(first_input.values()))


def _z(score: int) -> float:
    return round(math.copysign(math.sqrt(abs(score) / rules.SCORE_UNIT), score), 2)


def _verdict(
    shares: ActorShares,
    counts: tuple[Any, Any],
    test: list[int],
    finding: list[int],
    threshold: int,
) -> Verdict:
    without, subject, kind = test
    absent_runs, present_runs = (int(table[without, subject]) for table in counts)
    usual = max(finding[rules.PRESENT_SUM], 1) / present_runs
    as_far, *scores = finding[rules.FIGURES]
    figures = [as_far / rules.SHUFFLES, *map(_z, scores)]
    checks = map(Check, map(bool, finding[rules.PASSED]), figures)
    confirmed = all(finding[rules.PASSED])
    return Verdict(
        without=shares.inputs[without],
        input=shares.inputs[subject],
        kind=shares.kinds[kind],
        factor=round(finding[rules.ABSENT_SUM] / absent_runs / usual, 3),
        absent_runs=absent_runs,
        present_runs=present_runs,
        z=_z(finding[rules.SCORE]),
        needed_z=_z(threshold),
        checks=dict(zip(rules.CHECKS, checks, strict=True)) if finding[rules.CLEARED] else {},
        confirmed=confirmed,
        value_factor=round(shares.factors[without, subject], 3) if confirmed else None,
    )

"""The effect tests and their checks, one after another in Python's integers."""

import numpy as np
from numpy.typing import NDArray

from jointrank.caches import jit

ABSENT, PRESENT = 1, 2
MAX_RUNS, MAX_RATE = 2**16, 2**14 - 1
SHUFFLES = 256
SCORE_UNIT = 256
"""A score is z squared in these units, with the sign of z."""

CHECKS = ("placebo", "falsifier", "early_half", "late_half")
# The columns of a finding. A check's figure is a score, or the shuffles that did as well.
SCORE, ABSENT_SUM, PRESENT_SUM, CLEARED = range(4)
FIGURES, PASSED = slice(4, 8), slice(8, 12)

_HALF_SCORE = round(1.645**2 * SCORE_UNIT)
_FALSIFIER_SCORE = 2**2 * SCORE_UNIT
_LEAST_SPELLS = 3
_MEAN_UNIT = 256

Integers = NDArray[np.int64]


def judge(
    rates: NDArray[np.uint16], states: NDArray[np.uint8], tests: NDArray[np.uint32], threshold: int
) -> Integers:
    """A row of findings for each test, which is a row of `without`, `input` and `kind`.

    `rates` is by kind, input and run. `states` is by input and run: `ABSENT`, `PRESENT`, or 0
    where the run says nothing. A test that scores `threshold` or more in size is checked.
    """
    findings = np.zeros((len(tests), PASSED.stop), np.int64)
    for finding, (without, subject, kind) in zip(findings, tests.tolist(), strict=True):
        counted = (states[subject] == PRESENT) & (states[without] != 0)
        values = rates[kind, subject][counted].astype(np.int64)
        absent = states[without][counted] == ABSENT
        difference, score = _contrast(values[absent], values[~absent])
        finding[:CLEARED] = score, values[absent].sum(), values[~absent].sum()
        if abs(score) >= max(threshold, 1) and 20 * abs(difference) >= _mean(values[~absent]):
            finding[CLEARED] = True
            checks = _checks(values, absent, difference)
            finding[FIGURES], finding[PASSED] = zip(*checks, strict=True)
    return findings


def _mean(values: Integers) -> int:
    return int(values.sum()) * _MEAN_UNIT // len(values)


def _variance(values: Integers) -> int:
    scatter = int(values @ values) - int(values.sum()) ** 2 // len(values)
    return scatter * _MEAN_UNIT**2 // (len(values) - 1)


def _contrast(a: Integers, b: Integers) -> tuple[int, int]:
    """The difference of the means, and its score under the larger of two variances."""
    if min(len(a), len(b)) < 2:
        return 0, 0
    together = _variance(np.concatenate([a, b]))
    shuffled = together // len(a) + together // len(b)
    welch = _variance(a) // len(a) + _variance(b) // len(b)
    difference = _mean(a) - _mean(b)
    size = difference**2 * SCORE_UNIT // max(shuffled, welch, 1)
    return difference, size if difference >= 0 else -size


def _checks(values: Integers, absent: NDArray[np.bool_], difference: int) -> list[tuple[int, bool]]:
    sign, missed = 1 if difference >= 0 else -1, np.flatnonzero(absent)

    sums = np.append(_shuffled_sums(values, len(missed)), values[absent].sum())
    strays = np.abs(sums * len(values) - values.sum() * len(missed))
    as_far = int((strays[:-1] >= strays[-1]).sum())

    eve = ~absent & np.append(absent[1:], False)
    eve_difference, eve_score = _contrast(values[eve], values[~absent & ~eve])
    foretold = sign * eve_score >= _FALSIFIER_SCORE and 3 * sign * eve_difference >= abs(difference)

    middle = missed[-(len(missed) // 2)]
    halves = [
        _contrast(values[half][absent[half]], values[half][~absent[half]])[1]
        for half in (slice(middle), slice(middle, None))
    ]
    return [
        (as_far, as_far == 0),
        (eve_score, bool(eve.sum() >= _LEAST_SPELLS) and not foretold),
        *((score, sign * score >= _HALF_SCORE) for score in halves),
    ]


@jit
def _shuffled_sums(values: Integers, size: int) -> Integers:
    """The sums of random subsets of `size` values, by selection sampling."""
    sums = np.zeros(SHUFFLES, np.int64)
    for shuffle in range(SHUFFLES):
        wanted = size
        for place in range(len(values)):
            left = len(values) - place
            word = left * SHUFFLES + shuffle
            word = (word ^ word >> 16) * 0x7FEB352D & 0xFFFFFFFF
            word = (word ^ word >> 15) * 0x846CA68B & 0xFFFFFFFF
            if (word ^ word >> 16) * left >> 32 < wanted:
                wanted -= 1
                sums[shuffle] += values[place]
    return sums

"""The methods of `random` that work on lists, built from its scalar methods.

This is ordinary model code. Each function says how many values it takes from its path.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Protocol

Matrix = Sequence[Sequence[float]]


class Source(Protocol):
    """The scalar methods of `random` that this module uses."""

    def random(self) -> float: ...
    def integers(self, low: int, high: int) -> int: ...


def _check_chances(p: Sequence[float]) -> None:
    total = 0.0
    for chance in p:
        assert chance >= 0.0, "choice() needs chances of at least 0"
        total += chance
    assert abs(total - 1.0) < 1e-6, "choice() needs p to add up to 1; divide it by its sum"


def _weighted(random: Source, weights: Sequence[float]) -> int:
    """Pick an index in proportion to its weight, from one value."""
    total = 0.0
    for weight in weights:
        total += weight
    assert total > 0.0, "choice() needs at least `size` chances above 0 when replace is False"
    target = random.random() * total
    index, reached = 0, 0.0
    for i in range(len(weights) - 1):
        reached += weights[i]
        index += 1 if reached <= target and reached < total else 0
    return index


def pick(random: Source, p: Sequence[float]) -> int:
    """Pick an index with the chances `p`, from one value."""
    _check_chances(p)
    return _weighted(random, p)


def pick_distinct(random: Source, count: int, size: int) -> list[int]:
    """Pick `size` different indices below `count`, from one value each."""
    assert size <= count, "choice() cannot take more than there are when replace is False"
    order = [i for i in range(count)]  # noqa: C416
    for i in range(size):
        j = random.integers(i, count)
        order[i], order[j] = order[j], order[i]
    return [order[i] for i in range(size)]


def pick_distinct_weighted(random: Source, p: Sequence[float], size: int) -> list[int]:
    """Pick `size` different indices, from one value each, by the chances of those that are left."""
    _check_chances(p)
    left = [float(chance) for chance in p]
    picked = [0 for _ in range(size)]
    for i in range(size):
        picked[i] = _weighted(random, left)
        left[picked[i]] = 0.0
    return picked


def _unexplained(cov: Matrix, factor: list[float], i: int, j: int) -> float:
    """Return the part of a covariance that the factor's columns before `j` leave over."""
    rest, n = float(cov[i][j]), len(cov)
    for k in range(n):  # later columns are still 0, and only a fixed count is shared out on a GPU
        rest -= factor[i * n + k] * factor[j * n + k]
    return rest


def cholesky(cov: Matrix) -> list[float]:
    """Return the lower triangular factor of a covariance matrix, flattened row after row.

    The matrix may be singular. The work goes by columns, since a GPU can do all their rows at once.
    """
    n = len(cov)
    assert len(cov[0]) == n, "multivariate_normal() needs cov to be square"
    factor, rests = [0.0] * (n * n), [0.0] * n
    for j in range(n):
        for i in range(n):
            rests[i] = _unexplained(cov, factor, i, j)
        root = sqrt(rests[j]) if rests[j] > 1e-13 * abs(cov[j][j]) else 0.0
        for i in range(n):
            slack = 1e-6 * sqrt(abs(cov[i][i] * cov[j][j]))
            symmetric = abs(cov[i][j] - cov[j][i]) <= slack
            assert symmetric, "multivariate_normal() needs a symmetric cov"
            # Without a root, earlier variables fix variable j, so it has nothing more to share.
            possible = root > 0.0 or i < j or abs(rests[i]) <= slack
            assert possible, "multivariate_normal() needs cov to be positive semidefinite"
            factor[i * n + j] = rests[i] / root if root > 0.0 and i >= j else 0.0
    return factor

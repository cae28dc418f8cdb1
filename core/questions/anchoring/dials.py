"""What a search may move: a board's scales, or some of its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from jointrank.board.compiled import Floats, State
from jointrank.board.legs import SettledLeg
from jointrank.questions.anchoring.market import Round, Target

Probe = Callable[[State], Floats | None]
"""Gives each target's angle at a state, always from the same random numbers.

It gives None where the board's `given` leaves too few paths to tell.
"""


class Dials(ABC):
    """Numbers that change a board's paths. A position has one for each, and 0 is preferred."""

    field: ClassVar[str]
    """Names them in an event and in the reply."""
    out_of_reach: ClassVar[str]
    pull: ClassVar[float]
    """The weight of the squared position, beside the squared gaps."""
    can_unsettle: ClassVar[bool]
    """Whether they can move a leg that has the same outcome on every path."""
    has_costly_slopes: ClassVar[bool]
    """Whether old slopes should be kept for as long as they work."""
    reads_values: ClassVar[bool]
    """Whether slopes come from the values of a round, and not from probes."""

    starts_elsewhere = False
    """Whether the position 0 has other settings than the board had before the search."""
    reach: Floats
    """How far each may go before its slopes are taken again. A step is at most twice that."""

    @abstractmethod
    def aim(self, targets: Sequence[Target]) -> Floats:
        """Begin a search for these targets, and return the position at which it starts."""

    @abstractmethod
    def allowed(self, position: Floats) -> Floats:
        """Return the nearest position that the dials can take."""

    @abstractmethod
    def settings(self, position: Floats) -> dict[str, float]:
        """Return a position as an event writes it."""

    @abstractmethod
    def turned(self, state: State, settings: dict[str, float]) -> State:
        """Return the state with these settings. With none, it is as it was before any search."""

    @abstractmethod
    def changes(self, state: State, settings: dict[str, float]) -> dict[str, Any]:
        """Return what the event's `field` must hold to give `state` these settings."""

    @abstractmethod
    def read(self, state: State) -> dict[str, float]:
        """Return the settings that a state has."""

    @abstractmethod
    def slopes(self, position: Floats, paths: Round, found: Floats, probe: Probe) -> Floats:
        """Return, by [target, dial], how fast an angle moves. `found` has `paths`' chances."""

    def angles(self, chances: Floats) -> Floats:
        """Return chances on the scale in which the search measures its gaps."""
        return angles(chances)

    def paths_worth(self, paths: Round, legs: Sequence[SettledLeg]) -> float | None:
        """Return one over the variance of an angle, unless the effective paths are that."""
        return None

    def spoilers(self, position: Floats, gaps: Floats, paths: float) -> set[int]:
        """Find the targets that have dragged a dial too far, for the search to leave out."""
        return set()


def angles(chances: Floats) -> Floats:
    """Return `2 asin(sqrt(chance))`, in which noise is the same size at any chance.

    A chance from likelihood ratios may pass 1.
    """
    return 2 * np.arcsin(np.sqrt(np.where(np.isnan(chances), 0.5, np.minimum(chances, 1))))

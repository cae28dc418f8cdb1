"""Every parameter that a request's query string may have. Each route takes some of them."""

from typing import Annotated, Any

from pydantic import Field

from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.board.compiler import overridden
from jointrank.board.fields import Rule, integer, number
from jointrank.board.models import MAX_THRESHOLDS, Extras, RankSettings
from jointrank.engine.protocol import DEFAULT_THRESHOLDS

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def _flag(text: Any) -> bool:
    if str(text).lower() not in _FLAGS:
        raise ValueError("must be true or false")
    return _FLAGS[str(text).lower()]


def _means(description: str) -> Any:
    return Field(description=description)


class Options(RankSettings, Extras):
    """A checked query string. Where `top` or `by` is not given, the board's own applies."""

    masks: Annotated[bool, Rule(_flag, {"type": "boolean"}), _means("Add `masks_hash`")] = False
    age_s: Annotated[
        float | None,
        number(0, 10**9, float),
        _means("The seconds since the first attempt, if this is a retry"),
    ] = None
    after: Annotated[int, integer(0, 2**53), _means("Start beyond this version")] = 0
    before: Annotated[
        int | None, integer(1, 2**53), _means("Keep this version and all later ones")
    ] = None
    limit: Annotated[int, integer(1, 1000), _means("The most versions")] = 100
    input: Annotated[tuple[str, ...], _means("Give this input's measures")] = ()
    measure: Annotated[tuple[str, ...], _means("Give this measure")] = ()
    thresholds: Annotated[
        int, integer(2, MAX_THRESHOLDS), _means("The most thresholds for each measure")
    ] = DEFAULT_THRESHOLDS
    format: Annotated[str, _means("The reply's format")] = ""

    def rank(self, board: CompiledBoard) -> Rank:
        """Return the board's own ranking, with whatever the request overrides."""
        return board.rank if self is PLAIN else overridden(board.rank, self)


PLAIN = Options()

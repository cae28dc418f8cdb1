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


_Flag = Annotated[bool, Rule(_flag, {"type": "boolean"})]


class Options(RankSettings, Extras):
    """A checked query string. Where `top` or `by` is not given, the board's own applies."""

    masks: Annotated[_Flag, _means("Add `masks_hash`")] = False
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

    replace: Annotated[_Flag, _means("Drop the conditions that are not on the sheet")] = False
    keep: Annotated[_Flag, _means("Keep earlier sheets' lines that this one has moved")] = False
    name: Annotated[str, _means("The column of names, such as players")] = ""
    market: Annotated[str, _means("The column of what is counted, such as points")] = ""
    side: Annotated[str, _means("The column of over and under")] = ""
    line: Annotated[str, _means("The column of lines")] = ""
    odds: Annotated[str, _means("The column of odds")] = ""
    odds_format: Annotated[str, _means("How the odds are written, such as american")] = ""
    where: Annotated[tuple[str, ...], _means("COLUMN=VALUE: keep only such rows")] = ()
    alias: Annotated[tuple[str, ...], _means("THEIRS=OURS: read one name as another")] = ()
    encoding: Annotated[str, _means("The encoding of the sheet's text")] = ""
    skip_bad_lines: Annotated[_Flag, _means("Leave out the rows that cannot be read")] = False

    def rank(self, board: CompiledBoard) -> Rank:
        """Return the board's own ranking, with whatever the request overrides."""
        return board.rank if self is PLAIN else overridden(board.rank, self)


PLAIN = Options()

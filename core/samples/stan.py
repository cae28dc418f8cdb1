"""Find the rows at the start of CmdStan's output that are not draws from the posterior."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import IO, NamedTuple

from jointrank.errors import BadInput
from jointrank.samples.csv_layout import Layout

_SETTING = re.compile(r"#\s*(\w+) ?= ?(\w+)")
_END_OF_WARM_UP = "# Adaptation terminated"


class Skipped(NamedTuple):
    rows: int = 0
    warning: str = ""


def rows_to_skip(layout: Layout, file: IO[str]) -> Skipped:
    """Count the warm-up draws, or the row of means, by what the file's own comments say."""
    settings = {found[1]: found[2] for found in map(_SETTING.match, layout.comments) if found}
    if settings.get("method") == "optimize":
        raise BadInput(
            "samples: the file says `method = optimize`, so its rows are an optimiser's steps and "
            "not draws; run Stan with `method = sample` or `method = laplace`"
        )
    if settings.get("method") == "variational":
        return Skipped(1, "Left out the first row, which holds the means of Stan's approximation.")
    has_warm_up = settings.get("save_warmup", "").lower() in ("1", "true")
    if not has_warm_up or settings.get("algorithm", "").lower() == "fixed_param":
        return Skipped()
    file.seek(0)
    rows = _rows_before_marker(itertools.islice(file, layout.lines_above, None))
    if rows is None:  # Stan writes no marker when it does not adapt
        stated, thin = settings.get("num_warmup", ""), settings.get("thin", "1")
        if not (stated.isdecimal() and thin.isdecimal()):
            raise saved_warm_up("the file says `save_warmup`, but not where the warm-up ends")
        rows = math.ceil(int(stated) / max(int(thin), 1))
    return Skipped(
        rows, f"Left out the first {rows:,} rows, which are Stan's warm-up." * bool(rows)
    )


def saved_warm_up(sign: str) -> BadInput:
    return BadInput(
        f"samples: {sign}. Warm-up draws are not from the posterior; save the draws without them"
    )


def _rows_before_marker(lines: Iterable[str]) -> int | None:
    rows = 0
    for line in lines:
        if line.startswith(_END_OF_WARM_UP):
            return rows
        rows += bool(line.strip()) and not line.startswith("#")
    return None

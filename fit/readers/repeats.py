"""Find rows that read as one bet, though the sheet tells them apart in a way that was not read."""

from collections.abc import Collection, Mapping, Sequence

from jointrank.errors import show
from jointrank.fit.readers.clues import may_be_times
from jointrank.fit.readers.columns import plain
from jointrank.fit.readers.line import Line


def fault_doubtful_repeats(
    lines: Sequence[Line],
    header: Sequence[str],
    rows: Mapping[int, Sequence[str]],
    taken: Collection[int | None],
) -> list[Line]:
    """Give a fault to each bet that one venue prices twice, in rows that differ in some words.

    Those words may name a game or a period. Rows that also differ in a time are the same bet, seen
    twice. `rows` has the cells by row number, and `taken` the columns that state the bet.
    """
    first, faults = dict[object, Line](), dict[object, str]()
    for line in lines:
        if (
            line.bet
            and line.odds
            and (other := first.setdefault(_identity(line), line)).odds != line.odds
        ):
            pairs = enumerate(zip(rows[other.row], rows[line.row], strict=True))
            differing = [
                (header[at], two) for at, two in pairs if at not in taken and two[0] != two[1]
            ]
            worded = [each for each in differing if any(map(str.isalpha, "".join(each[1])))]
            if worded and not any(may_be_times(name, two) for name, two in differing):
                name, (one, another) = min(worded, key=lambda each: len("".join(each[1])))
                faults[_identity(line)] = (
                    f"one bet has other odds where {show(name)} is {show(one)} than where it is "
                    f"{show(another)}, which may be another game, period or venue; keep one, as "
                    f"with --where {show(f'{name}={one}')}, or remove that column"
                )
    return [
        line._replace(bet=None, fault=fault) if (fault := faults.get(_identity(line))) else line
        for line in lines
    ]


def _identity(line: Line) -> object:
    return line.game, line.period, line.book, plain(line.name), plain(line.market), line.bet

"""`jointrank lines`. It imports its work only when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from jointrank.board.market_models import Devig
from jointrank.board.reading import read_board_file
from jointrank.errors import BadInput, show
from jointrank.fit.boardfile import check_output, write_board
from jointrank.fit.options import (
    EXISTING_FILE,
    FILE,
    column,
    engine_options,
    sheet_options,
    tell,
    use_data_option,
)

if TYPE_CHECKING:
    from jointrank.answers import Samples

_FORMATS = ("american", "decimal", "fractional", "cents", "dollars", "percent")


def _pairs(
    context: click.Context, option: click.Parameter, texts: list[str]
) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"write {option.make_metavar(context)}, not {show(text)}")
    return [(name.strip(), value.strip()) for name, _, value in (t.partition("=") for t in texts)]


def _ranges(
    context: click.Context, option: click.Parameter, texts: list[str]
) -> dict[str, list[float]] | None:
    ranges = {}
    for name, ends in _pairs(context, option, texts):
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            raise click.BadParameter(f"write {name}=LOW:HIGH, not {show(ends)}") from None
        ranges[name] = [low, high]
    return ranges or None


def _one_row_like(table: "Samples") -> dict[str, list[float]]:
    """Stand in for a server's table. Lines depend only on its columns, and on which are whole."""
    kinds = zip(table.columns, table.decimals, strict=True)
    return {name: [1 if decimals == 0 else 0.5] for name, decimals in kinds}


@click.command()
@click.argument("board")
@click.argument("sheet", type=EXISTING_FILE)
@click.option(
    "--out", type=FILE, help="Write here, and leave BOARD as it is. - is standard output."
)
@click.option("--replace", is_flag=True, help="Drop the conditions that are not on the sheet.")
@click.option("--keep", is_flag=True, help="Keep earlier sheets' lines that this one has moved.")
@click.option("--anchor", is_flag=True, help="Scale the moves to agree with the two-sided prices.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="ID=LOW:HIGH",
    callback=_ranges,
    help="Have --anchor move this input in place of scales, as a model needs. Repeatable.",
)
@click.option(
    "--devig",
    type=click.Choice(get_args(Devig)),
    default="proportional",
    show_default=True,
    help="How --anchor removes the margin.",
)
@click.option(
    "--url", help="Change this server's BOARD, by one event. JOINTRANK_API_KEY is its key."
)
@column("--name", "names, such as players")
@column("--market", "what is counted, such as points")
@column("--side", "over and under")
@column("--line", "lines, such as 24.5")
@column("--odds", "odds")
@click.option(
    "--odds-format",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="What the prices are, where neither they nor their column's name says so.",
)
@click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=_pairs,
    help="Keep only such rows. Repeat it for more columns, or for more values of one.",
)
@click.option(
    "--alias",
    multiple=True,
    metavar="THEIRS=OURS",
    callback=_pairs,
    help="Read a name or market of the sheet as another, such as a nickname. Repeatable.",
)
@sheet_options
@engine_options
def lines(
    board: str, sheet: Path, out: Path | None, url: str | None, anchor: bool, **options: Any
) -> None:
    """Add a condition to BOARD for each line in SHEET: CSV, Excel, or The Odds API's JSON."""
    from jointrank.client import Client
    from jointrank.fit.api import add_lines
    from jointrank.fit.lines import to_anchor

    if options["keep"] and options["replace"]:
        raise click.UsageError("give --keep or --replace, not both")
    if (inputs := options.pop("inputs")) and not anchor:
        raise click.UsageError("--input says what --anchor may move; give both")
    check_output(out, sheet)
    use_data_option(options)
    if url:
        with Client(url) as client:
            name = Path(board).stem
            document = client.board(name)
            stored = document.get("samples")
            table = {"samples": _one_row_like(client.uploaded(stored))} if stored else {}
            lined = add_lines(document | table, sheet, **options)
            lined.update({key: document[key] for key in table})
            if anchor:
                market, devig = to_anchor(lined.market, str(sheet)), options["devig"]
                answer = client.anchor(name, market, inputs=inputs, devig=devig, event=lined.event)
                lined.anchored(answer)
            else:
                client.apply(name, lined.event)
    else:
        document = read_board_file(board)
        if not (out or (board.lower().endswith(".json") and Path(board).is_file())):
            raise BadInput(
                f"only a .json file is rewritten in place, not {show(board)}; give --out"
            )
        lined = add_lines(document, sheet, anchor=anchor, inputs=inputs, **options)
        out = out or Path(board)
    tell(lined.notes)
    if out:
        write_board(lined, out)
    click.echo(lined.summary(), err=True)

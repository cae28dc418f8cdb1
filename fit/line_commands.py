"""`jointrank lines`. It imports its work only when it runs."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from jointrank.answers import AnchorAnswer
from jointrank.board.market_models import Devig
from jointrank.board.reading import read_board_file
from jointrank.caches import use_data_folder
from jointrank.engine.choice import choose_engine
from jointrank.errors import BadInput, show
from jointrank.fit.boardfile import check_output, write_board
from jointrank.fit.options import EXISTING_FILE, FILE, chosen, column, engine_options, sheet_options

if TYPE_CHECKING:
    from jointrank.fit.lines import Added

_FORMATS = ("american", "decimal", "fractional", "cents", "dollars", "percent")


def _pairs(
    context: click.Context, option: click.Parameter, texts: list[str]
) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"write {option.make_metavar(context)}, not {show(text)}")
    return [(name.strip(), value.strip()) for name, _, value in (t.partition("=") for t in texts)]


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
    from jointrank.fit.lines import add_lines
    from jointrank.fit.readers.offers import LineFormat, read_lines
    from jointrank.fit.session import tell
    from jointrank.scanner import Scanner

    if options["keep"] and options["replace"]:
        raise click.UsageError("give --keep or --replace, not both")
    check_output(out, sheet)
    if options["data"]:
        use_data_folder(options["data"].expanduser())
    notes: list[str] = []
    name, answer = Path(board).stem, None
    with Client(url) if url else contextlib.nullcontext() as client:
        document = client.board(name) if client else read_board_file(board)
        if not (url or out or (board.lower().endswith(".json") and Path(board).is_file())):
            raise BadInput(
                f"only a .json file is rewritten in place, not {show(board)}; give --out"
            )
        offers = read_lines(sheet, chosen(LineFormat, options), notes)
        added = add_lines(document, offers, notes, options["replace"], options["keep"])
        if anchor and not added.market:
            raise BadInput(f"--anchor: {sheet} has no line with a price on both sides that matches")
        tell(notes)
        if client and anchor:
            answer = client.anchor(name, added.market, devig=options["devig"], event=added.event)
        elif client:
            client.apply(name, added.event)
        elif anchor:
            with Scanner(added.board, engine=choose_engine(options["engine"]).engine) as scanner:
                answer = scanner.anchor(added.market, devig=options["devig"])
    if out or not url:
        write_board(added.board | ({"scales": answer.scales} if answer else {}), out or Path(board))
    summary = f"Added: {added.new}. Repriced: {added.repriced}. Unmatched: {len(added.unmatched)}."
    if withdrawn := added.event["remove"]:
        summary += f" Withdrawn: {len(withdrawn)}."
    click.echo("\n  ".join([summary, *added.unmatched]), err=True)
    if answer:
        click.echo(_anchors_table(added, answer), err=True)
        tell(answer.warnings)


def _anchors_table(added: "Added", answer: AnchorAnswer) -> str:
    from jointrank.fit.scores import aligned
    from jointrank.fit.template import counters_of

    legs = [
        name
        for row in added.market
        for name in row.get("outcomes") or [f"{' + '.join(counters_of(row))} over {row['line']:g}"]
    ]
    rows = [["anchored", "before", "market", "after", ""]]
    for leg, one in zip(legs, answer.market, strict=True):
        figures = ("-" if x is None else f"{x:.1%}" for x in (one.before, one.target, one.after))
        rows.append([leg, *figures, f"not met: {one.reason}" if one.reason else ""])
    return aligned(rows)

"""`jointrank bench` and `jointrank loadtest`."""

import math
import re
import signal
from pathlib import Path
from typing import Any, get_args

import click
import orjson
from tqdm import tqdm

from jointrank.board.compiler import compile_board
from jointrank.board.reading import read_board_file
from jointrank.board.sources import check_board, table_id_of
from jointrank.engine.choice import Preference
from jointrank.errors import BadInput
from jointrank.gpu import KERNELS
from jointrank.loadtest.bench.peers import PEERS
from jointrank.loadtest.bench.run import SECTIONS, open_session, run_bench
from jointrank.loadtest.bench.session import BenchSettings, reasons
from jointrank.loadtest.bench.tables import load_table, summary
from jointrank.loadtest.driver.load import RemoteServer, require_clean, run_load
from jointrank.loadtest.driver.wire import MAX_CONNECTIONS, Plan
from jointrank.loadtest.workloads import WORKLOADS

MAX_EVENTS = 10_000_000
_DEFAULT_DURATION_S = 10


class _Positive(click.FloatRange):
    """A range that also refuses NaN, which passes every comparison."""

    def __init__(self, most: float) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


@click.command(context_settings={"show_default": True})
@click.option("--engine", type=click.Choice(get_args(Preference)), default="auto")
@click.option("--device", type=click.IntRange(0), default=0, help="The GPU's number.")
@click.option(
    "--section",
    "sections",
    type=click.Choice(list(SECTIONS)),
    multiple=True,
    help="Run only this section; repeat for more.",
)
@click.option(
    "--row",
    "rows",
    type=click.Choice(list(WORKLOADS)),
    multiple=True,
    help="Run only this in-process row; repeat for more.",
)
@click.option(
    "--peer",
    "peers",
    type=click.Choice(list(PEERS)),
    multiple=True,
    help="Run only this peer; repeat for more.",
)
@click.option(
    "--kernel",
    type=click.Choice(["auto", *KERNELS]),
    default="auto",
    help="Force a kernel in process, and leave out the comparison of kernels.",
)
@click.option(
    "--scale",
    type=_Positive(100),
    default=1.0,
    help="Multiply every count of repeats.",
)
@click.option(
    "--max-paths", type=click.IntRange(1), help="Shrink the boards, to try the benchmark quickly."
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the report.  [default: the device's name, here]",
)
def bench(engine: Preference, output: Path | None, **chosen: Any) -> None:
    """Check bytes, measure this machine, and write a JSON report.

    It refuses a busy GPU, and measures the CPU engine if there is no GPU. A part that fails is
    recorded with its reason; the rest still runs, and the exit status is 1.
    """
    chosen["sections"] += tuple(section for section in ("rows", "peers") if chosen[section])
    session, gpu = open_session(engine, BenchSettings(**chosen))
    words = re.findall(r"[a-z0-9]+", session.engine.description.lower())
    output = output or Path("-".join(words) + ".json")
    report = run_bench(session, gpu, output, lambda line: click.echo(line, err=True))
    click.echo(f"{summary(report)}\n\nThe report is in {output}.")
    if failures := reasons(report, "failed"):
        raise click.ClickException(f"these parts failed: {', '.join(failures)}")


@click.command(context_settings={"show_default": True})
@click.argument("url")
@click.option("--board", help="Test on a copy of this board of the server's.")
@click.option("--file", help="Test on this board file or example.  [default: servers]")
@click.option("--connections", type=click.IntRange(1, MAX_CONNECTIONS), default=1)
@click.option(
    "--rate",
    type=_Positive(1_000_000),
    help="Events a second, each timed from its scheduled send.  [default: a closed loop]",
)
@click.option("--events", type=click.IntRange(1, MAX_EVENTS), help="Stop after this many events.")
@click.option(
    "--duration",
    type=_Positive(86_400),
    help=f"Stop after this many seconds.  [default: {_DEFAULT_DURATION_S} without --events]",
)
@click.option(
    "--check",
    type=click.IntRange(0, 10_000),
    default=20,
    help="How many answers to compare with /reference.",
)
@click.option("--timeout", type=_Positive(3600), default=10.0, help="Seconds to await an answer.")
@click.option("--key", envvar="JOINTRANK_API_KEY", show_envvar=True, help="The bearer key.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def loadtest(
    url: str,
    board: str | None,
    file: str | None,
    connections: int,
    rate: float | None,
    events: int | None,
    duration: float | None,
    check: int,
    timeout: float,
    key: str | None,
    as_json: bool,
) -> None:
    """Send events to the server at URL, and report their latency.

    The events go to a temporary board, which is deleted afterwards. The exit status is 1 if an
    event failed or a checked answer was wrong.
    """
    if board is not None and file is not None:
        raise click.UsageError("give --board or --file, not both")
    duration_s = duration or (math.inf if events else _DEFAULT_DURATION_S)
    plan = Plan(events or MAX_EVENTS, duration_s, connections, rate, timeout)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the board is deleted
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    with RemoteServer(url, key) as server:
        document = read_board_file(file or "servers") if board is None else server.ask("GET", board)
        if table_id_of(check_board(document)):
            raise BadInput("a load test changes an input's value, which a board of samples refuses")
        compile_board(document)
        with tqdm(total=events, unit=" events", leave=False, disable=None) as bar:
            report = run_load(server, document, plan, check, lambda sent: bar.update(sent - bar.n))
    click.echo(orjson.dumps(report) if as_json else load_table(report))
    require_clean(report)

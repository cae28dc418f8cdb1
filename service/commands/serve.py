"""`jointrank serve`: the HTTP service."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from jointrank.board.compiler import compile_board
from jointrank.board.models import check_name
from jointrank.board.reading import EXAMPLE_BOARDS, read_board_file
from jointrank.board.sources import table_id_of
from jointrank.board.state import board_document
from jointrank.engine.choice import Preference, choose_engine
from jointrank.errors import BadInput, show
from jointrank.model.isolation import isolate_compilers
from jointrank.samples.sources import with_table
from jointrank.service.commands.nats_options import nats_options
from jointrank.service.commands.options import (
    F,
    data_option,
    device_option,
    engine_option,
    setting,
)
from jointrank.service.http.access import check_settings
from jointrank.service.settings import Settings
from jointrank.service.store.opening import open_store

_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(1)
_SECONDS = click.FloatRange(0, 3600, min_open=True)

log = logging.getLogger("jointrank")


def _field(flag: str, meaning: str, **details: Any) -> Callable[[F], F]:
    """Declare the option for a field of `Settings`, with that field's default."""
    default = getattr(Settings, flag.removeprefix("--").replace("-", "_"))
    return setting(flag, default=default, is_flag=default is False, help=meaning, **details)


class _Listed(click.types.StringParamType):
    envvar_list_splitter = ","


def _list(flag: str, name: str, meaning: str) -> Callable[[F], F]:
    """Declare an option that takes several values, repeated or separated by commas."""

    def split(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
        if given and not "".join(given).strip(", "):
            raise click.BadParameter("it is empty")
        return tuple(part.strip() for text in given for part in text.split(",") if part.strip())

    envvar = f"JOINTRANK_{name.upper()}"
    meaning += " Repeat it, or separate values with commas."
    return setting(
        flag, name, type=_Listed(), multiple=True, envvar=envvar, callback=split, help=meaning
    )


@click.command()
@click.argument("boards", nargs=-1, envvar="JOINTRANK_BOARDS", type=_Listed())
@_field("--host", "The address to listen on.")
@_field("--port", "The port; 0 takes a free one.", type=click.IntRange(0, 65_535))
@engine_option
@device_option
@data_option
@_field("--replace", "Let board files replace stored boards of the same name.")
@_list("--precompute", "precompute", "A board whose follow-ups are computed ahead.")
@_list("--write-key", "write_keys", "A bearer key that may do everything.")
@_list("--read-key", "read_keys", "A bearer key that may change nothing.")
@_field("--allow-anonymous", "Listen beyond loopback without a key.")
@_list("--allowed-hosts", "allowed_hosts", "A name that callers may use for this server, or *.")
@_field("--ssl-certfile", "Serve HTTPS with this certificate.", type=_FILE)
@_field("--ssl-keyfile", "The certificate's private key.", type=_FILE)
@_field("--ssl-keyfile-password", "The private key's password.")
@_field("--ssl-ca-certs", "Require client certificates signed by these.", type=_FILE)
@setting(
    "--sync/--no-sync",
    default=Settings.sync,
    envvar="JOINTRANK_SYNC",
    help="Answer a write once it is on disk; or sooner, and risk a second's writes in a power cut.",
)
@_field("--retain", "Versions of each board to keep, at least.", type=_COUNT)
@_field("--snapshot-every", "Events between snapshots of a board.", type=_COUNT)
@_field("--on-fault", "What to do when the GPU fails.", type=click.Choice(["cpu", "exit"]))
@_field("--launch-timeout-s", "When a launch counts as hung.", type=_SECONDS)
@_field(
    "--cross-check-s",
    "Time between checks of a GPU answer on the CPU; 0 for none.",
    type=click.FloatRange(0, 86_400),
)
@_field(
    "--spin-us",
    "How long to poll for the next event before sleeping; 0 saves CPU.",
    type=click.IntRange(0, 10**9),
)
@_field(
    "--rehearse-s",
    "How long after a board's last use to keep warm for the next event; 0 for never.",
    type=click.FloatRange(0),
)
@_field("--drain-s", "How long to finish requests after SIGTERM.", type=_COUNT)
@_field("--access-log", "Log every request.")
@_field("--max-boards", "Most boards stored.", type=_COUNT)
@_field("--max-queue", "Most requests in each queue.", type=click.IntRange(2))
@_field("--max-streams", "Most streams open.", type=_COUNT)
@_field("--max-connections", "Most connections open.", type=_COUNT)
@_field("--head-timeout-s", "How long a request's head may take to arrive.", type=_SECONDS)
@_field("--body-timeout-s", "How long a body may take, or a reply go unread.", type=_SECONDS)
@_field("--device-memory-mib", "GPU memory beyond which idle boards leave it.", type=_COUNT)
@_field("--host-memory-mib", "Memory beyond which idle boards are unloaded.", type=_COUNT)
@_field("--samples-mib", "Most that the uploaded tables may take in the store.", type=_COUNT)
@_field("--max-steps", "Budget for scenarios x paths x steps.", type=_COUNT)
@_field("--max-conditions", "Budget for scenarios x paths x conditions.", type=_COUNT)
@_field("--max-slots", "Budget for scenarios x paths x slots.", type=_COUNT)
@_field("--max-measures", "Budget for scenarios x paths x measures.", type=_COUNT)
@nats_options
def serve(boards: tuple[str, ...], engine: Preference, device: int, **chosen: Any) -> None:
    """Serve BOARDS, and all stored boards, over HTTP.

    Each of BOARDS is a JSON, YAML or Python file, and names its board. With none, the examples
    servers, basketball and tennis are loaded. A board that is stored already keeps its events.
    """
    settings = Settings(**chosen)
    check_settings(settings)
    if (settings.ssl_keyfile or settings.ssl_ca_certs) and not settings.ssl_certfile:
        raise BadInput("--ssl-certfile: missing; the other --ssl settings need a certificate")
    if settings.nats and not settings.sync:
        raise BadInput("--no-sync: it is for SQLite; with --nats, the NATS servers do the syncing")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    files = _read_files(boards or EXAMPLE_BOARDS, settings)
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(_serve(settings, engine, device, files, examples=not boards))


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # it does not exist for Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def _read_files(paths: tuple[str, ...], settings: Settings) -> dict[str, Any]:
    """Read and check the board files, and return their documents by name."""
    files: dict[str, Any] = {}
    for path in paths:
        name, document = Path(path).stem, read_board_file(path)
        try:
            check_name(name)
            spec, table = with_table(document)
            if table or not table_id_of(spec):  # else the store may have its table
                board, state = compile_board(spec, table)
                settings.budgets.check(board, state)
                document = board_document(board, state)  # as the server will give it back
            if name in files:
                raise BadInput(f"another file also names the board {show(name)}; rename one")
        except BadInput as error:
            raise type(error)(f"{path}: {error}") from None
        files[name] = document | {"samples": table} if table else document
    return files


async def _serve(
    settings: Settings, engine: Preference, device: int, files: dict[str, Any], *, examples: bool
) -> None:
    # Imported late: they load Numba, which must first know the data folder.
    from jointrank.service.http.server import Server, leave_if_stuck, listen
    from jointrank.service.live.service import Service

    isolate_compilers()
    store = await open_store(
        settings.data, settings.nats, sync=settings.sync, retain=settings.retain
    )
    with listen(settings) as listener:
        choice = choose_engine(engine, device, settings.launch_timeout_s)
        used, reason = choice
        log.info("Engine: %s (%s), because %s", used.name, used.description, reason)
        cpu = used if used.name == "cpu" else choose_engine("cpu").engine
        service = Service.of(settings, choice, cpu, store)
        await Server(service).serve_boards(listener, files, examples=examples)
    leave_if_stuck(service)

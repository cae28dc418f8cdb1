"""The `jointrank` command. Each subcommand is an entry point, loaded only when it is run."""

import io
import sys
from importlib import metadata
from typing import Any

import click

from jointrank.errors import JointrankError, unknown

_GROUP = "jointrank.commands"

# Listed from here so that --help imports no engine.
_SUMMARIES = {
    "serve": "Serve boards over HTTP.",
    "rank": "Rank one board and print its best combinations.",
    "query": "Price one combination, and its subsets.",
    "distributions": "Show how measures and sums end, with their tails.",
    "price": "Price one ticket, or a file of them.",
    "exposure": "Show what a book of bets stands to lose.",
    "selftest": "Check that the engines agree to the byte.",
    "replay": "Recompute stored versions on the CPU and check their hashes.",
    "export": "Write stored boards to a file.",
    "import": "Read exported boards into a store.",
    "fit": "Fit a board to an event log.",
    "lines": "Add a condition to a board for each line in a sheet of odds.",
    "effects": "Test whether one input's absence changes another's rate.",
    "backtest": "Fit boards to earlier runs and score them on later ones.",
    "bench": "Time scans on this machine and write a report.",
    "loadtest": "Drive a running server with events and report its latency.",
}


def printable(text: str) -> str:
    """Return `text` on one line, with anything that could steer a terminal spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class _Commands(click.Group):
    """Finds subcommands among the entry points, and prints our errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = metadata.entry_points(group=_GROUP).names
        return [name for name in _SUMMARIES if name in names] + sorted(names - set(_SUMMARIES))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for point in metadata.entry_points(group=_GROUP, name=cmd_name):
            command: click.Command = point.load()
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        problem = unknown("COMMAND", "command", cmd_name, self.list_commands(ctx))
        raise click.UsageError(printable(str(problem)), ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(n, _SUMMARIES.get(n, "")) for n in self.list_commands(ctx)])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except JointrankError as error:
            raise click.ClickException(printable(" ".join(str(error).splitlines()))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jointrank", message="jointrank %(version)s")
def main() -> None:
    """Simulate, score and rank combinations of correlated outcomes, exactly."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")

"""`jointrank selftest`: check that the engines agree to the byte."""

from pathlib import Path

import click

from jointrank.engine.choice import Preference, choose_engine
from jointrank.service.commands.options import data_option, device_option, engine_option


@click.command()
@engine_option
@device_option
@data_option
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def selftest(engine: Preference, device: int, data: Path, as_json: bool) -> None:
    """Check that the engines agree to the byte. Exits with 1 if they do not."""
    from jointrank.reference import CpuEngine
    from jointrank.service.selftest import run_selftest

    chosen, reason = choose_engine(engine, device)
    if not as_json:
        click.echo(f"Engine: {chosen.description} ({reason})")
    report = run_selftest([chosen, CpuEngine()] if chosen.name == "gpu" else [chosen])
    if as_json:
        click.echo(report.model_dump_json())
    else:
        for check in report.checks:
            click.echo(f"{'ok' if check.ok else 'FAIL':<5}{check.name} ({', '.join(check.hashes)})")
            if check.detail:
                click.echo(f"     {check.detail}")
        passed = sum(check.ok for check in report.checks)
        click.echo(f"{passed} of {len(report.checks)} checks passed.")
    if not report.ok:
        raise SystemExit(1)

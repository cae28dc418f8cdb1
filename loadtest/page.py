"""Render the performance page, and the README's table, from the reports beside the page.

python -m jointrank.loadtest.page docs/performance.md
"""

import re
from collections import ChainMap
from pathlib import Path

import click
import orjson

from jointrank.errors import BadInput
from jointrank.gpu.runtime.sources import sources_hash
from jointrank.loadtest.bench.chart import chart
from jointrank.loadtest.bench.tables import TABLES, machine_table, results_table
from jointrank.loadtest.timing import Figures

_BLOCK = re.compile(r"(<!-- report:(\w+) -->\n).*?(<!-- /report -->)", re.DOTALL)
_FRESH = "The kernel sources were those that were measured when this page was rendered."
_STALE = "**The kernel sources have changed since some of this was measured**, so times may differ."


def current_reports(page: Path) -> list[Figures]:
    """Return the reports from the newest one's device, each with the sections that it ran last."""
    folder = page.parent / "reports"
    reports = [orjson.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))]
    if not reports:
        raise BadInput(f"{folder} holds no report; write one there with jointrank bench --output")
    reports.sort(key=lambda report: report["date"], reverse=True)
    current, seen = [], set[str]()
    for report in reports:
        sections = {name: each for name, each in report["sections"].items() if name not in seen}
        if sections and report["device"] == reports[0]["device"]:
            current.append(report | {"sections": sections})
            seen.update(sections)
    return current


def is_stale(reports: list[Figures]) -> bool:
    """Say whether any kernel has been edited since one of the reports, if only in a comment."""
    return any(report["kernel_hash"] != sources_hash() for report in reports)


def rendered(page: Path) -> dict[Path, str]:
    """Return what the page, its chart and any README in the folder above should hold."""
    reports, picture = current_reports(page), page.with_suffix(".svg")
    report = reports[0] | {"sections": dict(ChainMap(*(each["sections"] for each in reports)))}
    tables = TABLES | {"results": results_table}
    blocks = {name: render(report) or "Nothing to report." for name, render in tables.items()}
    blocks["machine"] = "\n\n".join(map(machine_table, reports))
    blocks["freshness"] = _STALE if is_stale(reports) else _FRESH
    blocks["chart"] = f"![The staircase and the peers, from the tables below]({picture.name})"
    readme = page.absolute().parent.parent / "README.md"
    texts = {file: file.read_text("utf-8") for file in (page, readme) if file.is_file()}
    return {picture: chart(report)} | {
        file: _BLOCK.sub(lambda old: f"{old[1]}{blocks[old[2]]}\n{old[3]}", text)
        for file, text in texts.items()
        if file == page or _BLOCK.search(text)
    }


@click.command()
@click.argument("page", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(page: Path) -> None:
    """Rewrite PAGE's tables and its chart from the files in `reports` beside it."""
    try:
        files = rendered(page)
    except BadInput as error:
        raise click.ClickException(str(error)) from None
    for file, text in files.items():
        file.write_text(text, "utf-8")


if __name__ == "__main__":
    main()

"""Render the performance page, and the README's table, from the newest report beside the page.

python -m jointrank.loadtest.page docs/performance.md
"""

import re
from pathlib import Path

import click
import orjson

from jointrank.errors import BadInput
from jointrank.gpu.runtime.sources import sources_hash
from jointrank.loadtest.bench.chart import chart
from jointrank.loadtest.bench.tables import TABLES, results_table
from jointrank.loadtest.timing import Figures

# A page may also say "card" for "report", in its markers and in its folder's name.
_BLOCK = re.compile(r"(<!-- (?:report|card):(\w+) -->\n).*?(<!-- /(?:report|card) -->)", re.DOTALL)
_FRESH = "The kernel sources were the report's when this page was rendered."
_STALE = "**The kernel sources have changed since this report**, so today's times may differ."


def newest_report(page: Path) -> Figures:
    folder = page.parent / "reports"
    reports: list[Figures] = [
        orjson.loads(file.read_bytes())
        for file in sorted([*folder.glob("*.json"), *page.parent.glob("cards/*.json")])
    ]
    if not reports:
        raise BadInput(f"{folder} holds no report; write one there with jointrank bench --output")
    return max(reports, key=lambda report: report["date"])


def is_stale(report: Figures) -> bool:
    """Whether any kernel has been edited since the report, if only in a comment."""
    return bool(report["kernel_hash"] != sources_hash())


def rendered(page: Path) -> dict[Path, str]:
    """What the page, its chart and any README in the folder above should hold."""
    report, picture = newest_report(page), page.with_suffix(".svg")
    tables = TABLES | {"results": results_table}
    blocks = {name: render(report) or "Nothing to report." for name, render in tables.items()}
    blocks["freshness"] = _STALE if is_stale(report) else _FRESH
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
    """Rewrite PAGE's tables and its chart from the newest file in `reports` beside it."""
    try:
        files = rendered(page)
    except BadInput as error:
        raise click.ClickException(str(error)) from None
    for file, text in files.items():
        file.write_text(text, "utf-8")


if __name__ == "__main__":
    main()

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from jointrank.gpu.runtime.sources import sources_hash
from jointrank.loadtest import page
from jointrank.loadtest.bench.machine import describe_host
from jointrank.loadtest.bench.run import SECTIONS
from jointrank.loadtest.bench.tables import TABLES
from jointrank.loadtest.bench.targets import is_full_size, standings
from jointrank.loadtest.timing import percentiles

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
REMEDY = "run: python -m jointrank.loadtest.page docs/performance.md"


def test_the_page_and_the_chart_agree_with_the_report():
    for file, text in page.rendered(PAGE).items():
        assert file.read_text("utf-8") == text, REMEDY


def test_the_report_is_a_whole_run_of_the_present_kernels():
    report = page.newest_report(PAGE)
    assert report["kernel_hash"] == sources_hash(), "the kernels changed; run jointrank bench"
    chosen = report["settings"]
    assert is_full_size(report) and set(report["sections"]) == set(SECTIONS)
    assert chosen["scale"] >= 1 and chosen["kernel"] == "auto"
    assert not chosen["rows"] and not chosen["peers"]


def test_the_page_has_a_place_for_every_table():
    assert set(re.findall(r"<!-- report:(\w+) -->", PAGE.read_text("utf-8"))) == {*TABLES, "chart"}


def timed(time_us):
    return percentiles([time_us * 1000])


@pytest.fixture
def invented():
    """A report with a miss, a failure and a peer that wins."""
    ours = {"small": timed(60) | {"paths": 10_000}, "large": timed(900) | {"paths": 10**6}}
    peers = {
        "quick": {"versions": {"quick": "1"}, "small": timed(300), "large": timed(450)},
        "absent": {"skipped": "not installed"},
        "broken": {"versions": {}, "small": {"failed": "a | b\nc"}, "large": timed(2_000_000)},
    }
    row = timed(70) | {
        "device": {"kernel": "relay", "stages_us": {"simulate": 20.5}},
        "forced": {"warp": timed(50), "relay": timed(70), "lanes": {"skipped": "too big"}},
        "ratio_to_best": 1.4,
    }
    return {
        "date": "2001-01-01",
        "engine": "gpu",
        "device": "<invented>",
        "gpu": None,
        "host": describe_host(),
        "kernel_hash": "0" * 64,
        "settings": {"max_paths": None, "sections": [], "rows": []},
        "sections": {
            "rows": {"servers": row, "top100": timed(201), "million": {"failed": "Mismatch"}},
            "staircase": {"separate": timed(200_000), "final": timed(60)},
            "peers": {"jointrank": ours, "peers": peers},
            "http": {"failed": "no server"},
        },
    }


def test_each_target_gets_its_verdict(invented):
    verdicts = {target.work: (value, verdict) for target, value, verdict in standings(invented)}
    assert verdicts["`servers`, top 10"] == (70, "met")
    assert verdicts["top 100"] == (201, "missed")
    assert (
        verdicts["1,000,000 paths"] == verdicts["one process, 16 connections"] == (None, "failed")
    )
    assert verdicts["`basketball`"] == (None, "not measured")
    assert verdicts["lead over the fastest peer, 10,000 paths"] == (5, "met")
    assert verdicts["lead over the fastest peer, 1,000,000 paths"] == (0.5, "missed")


def test_rendering_shows_bad_news_and_undoes_an_edit(invented, tmp_path):
    copy = Path(shutil.copy(PAGE, tmp_path))
    assert "holds no report" in CliRunner().invoke(page.main, [str(copy)]).output
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "a.json").write_text(json.dumps(invented))
    assert CliRunner().invoke(page.main, [str(copy)]).exit_code == 0
    text = copy.read_text("utf-8")
    for news in ("**missed**", "**failed**", "0.5 x **peer wins**", r"a \| b c"):
        assert news in text
    picture = ElementTree.parse(copy.with_suffix(".svg"))
    assert len(picture.findall("{*}circle")) == 7

    copy.write_text(text.replace("201 µs", "199 µs"), "utf-8")
    assert copy.read_text("utf-8") != text == page.rendered(copy)[copy]

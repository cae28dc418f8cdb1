import json
import re
import shutil
import warnings
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from jointrank.loadtest import page
from jointrank.loadtest.bench.machine import describe_host
from jointrank.loadtest.bench.run import SECTIONS
from jointrank.loadtest.bench.tables import TABLES, results_table
from jointrank.loadtest.timing import percentiles

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
REMEDY = "run: python -m jointrank.loadtest.page docs/performance.md"


def figures(text):
    """All but the line that follows the kernel sources."""
    return re.sub(r"(?<=<!-- report:freshness -->\n).*", "", text)


def check_page(path):
    """Figures that differ from the report fail. A report of other kernels only warns."""
    for file, text in page.rendered(path).items():
        assert figures(file.read_text("utf-8")) == figures(text), REMEDY
    if page.is_stale(page.current_reports(path)):
        warnings.warn("the kernels changed since the report; run jointrank bench", stacklevel=2)
    if path.read_text("utf-8") != page.rendered(path)[path]:
        warnings.warn(f"the page's line on the kernel sources is old; {REMEDY}", stacklevel=2)


def test_the_page_and_the_chart_agree_with_the_report():
    check_page(PAGE)


def test_an_edited_kernel_warns_and_shows_on_the_page(tmp_path, monkeypatch, recwarn):
    copy = Path(shutil.copy(PAGE, tmp_path))
    (tmp_path / "reports").mkdir()
    report = page.current_reports(PAGE)[0]
    (tmp_path / "reports" / "a.json").write_text(json.dumps(report))

    def state(*, render):
        if render:
            assert CliRunner().invoke(page.main, [str(copy)]).exit_code == 0
        recwarn.clear()
        check_page(copy)
        return len(recwarn), "**The kernel sources have changed" in copy.read_text("utf-8")

    warnings.simplefilter("always")
    monkeypatch.setattr(page, "sources_hash", lambda: report["kernel_hash"])
    assert state(render=True) == (0, False)
    monkeypatch.setattr(page, "sources_hash", lambda: "edited")
    assert state(render=False) == (2, False)
    assert state(render=True) == (1, True)

    copy.write_text(copy.read_text("utf-8").replace("| Date", "| Day"), "utf-8")
    with pytest.raises(AssertionError, match=REMEDY):
        check_page(copy)


def test_every_section_has_been_run_in_full_on_a_gpu():
    reports = page.current_reports(PAGE)
    assert sorted(name for each in reports for name in each["sections"]) == sorted(SECTIONS)
    for report in reports:
        chosen = report["settings"]
        assert report["engine"] == "gpu" and not chosen["max_paths"]
        assert chosen["scale"] >= 1 and chosen["kernel"] == "auto"
        assert not chosen["rows"] and not chosen["peers"]


def test_the_page_has_a_place_for_every_table_that_repeats_no_other():
    places = set(re.findall(r"<!-- report:(\w+) -->", PAGE.read_text("utf-8")))
    assert places == {*TABLES, "chart", "freshness"} - {"kernels"}


def timed(time_us):
    return percentiles([time_us * 1000])


@pytest.fixture
def invented():
    """A report with a failure and a peer that wins."""
    ours = {"small": timed(60) | {"paths": 10_000}, "large": timed(900) | {"paths": 10**6}}
    peers = {
        "quick": {"versions": {"quick": "1"}, "small": timed(300), "large": timed(450)},
        "absent": {"skipped": "not installed"},
        "broken": {"versions": {}, "small": {"failed": "a | b\nc"}, "large": timed(2_000_000)},
    }
    row = timed(50) | {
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


def test_the_results_are_those_that_were_measured(invented):
    _, _, row = results_table(invented).splitlines()
    assert re.split(r" *\| *", row)[1:-1] == ["`servers`, back to back in process", "50", "50"]


def test_a_section_comes_from_its_newest_run_on_the_newest_device(invented, tmp_path):
    (tmp_path / "reports").mkdir()
    runs = {
        "2000": {"device": "another", "sections": {"lone": {}}},
        "2001": {},
        "2002": {"sections": {"rows": {}}},
    }
    for date, run in runs.items():
        (tmp_path / "reports" / f"{date}.json").write_text(
            json.dumps(invented | run | {"date": date})
        )
    found = [
        (each["date"], list(each["sections"])) for each in page.current_reports(tmp_path / "a")
    ]
    assert found == [("2002", ["rows"]), ("2001", ["staircase", "peers", "http"])]


def test_rendering_shows_bad_news_and_undoes_an_edit(invented, tmp_path):
    copy = Path(shutil.copy(PAGE, tmp_path))
    assert "holds no report" in CliRunner().invoke(page.main, [str(copy)]).output
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "a.json").write_text(json.dumps(invented))
    assert CliRunner().invoke(page.main, [str(copy)]).exit_code == 0
    text = copy.read_text("utf-8")
    for news in ("**failed**", "0.5 x **peer wins**", r"a \| b c"):
        assert news in text
    picture = ElementTree.parse(copy.with_suffix(".svg"))
    assert len(picture.findall("{*}circle")) == 7

    copy.write_text(text.replace("| 201 ", "| 199 "), "utf-8")
    assert copy.read_text("utf-8") != text == page.rendered(copy)[copy]

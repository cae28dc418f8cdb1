"""Pasting a market, and anchoring to it."""

import gzip
import json
from importlib.resources import files
from pathlib import Path

import pytest
from support.page_view import expect, percent
from support.small_board import small_board

pytestmark = pytest.mark.slow

SHEET = """Who\tProp\tLine\tUnder\tOver\tLimit
Ann\twins\t2.5\t+130\t-150\t500
Cy\twins\t1.5\t-110\t-110\t500"""


def test_a_sheet_is_previewed_anchored_and_its_scales_removed(show):
    view = show(small_board(paths=2000))
    view.field("Sheet of lines").fill(SHEET)
    view.says("#market", "no line matches")
    expect(view.button("Anchor")).to_be_disabled()
    view.field("Options for the sheet").fill("who")
    view.says("#market", "“who” is not an option")
    view.field("Options for the sheet").fill("--name Who --keep")
    view.says("#market .reading", "2 conditions to add")
    view.says("#market .reading .warn", "Cy")
    view.field("How the margin comes off").select_option("power")
    view.button("Preview").click()
    market = [{"of": "ann.wins", "line": 2.5, "over": "-150", "under": "+130"}]
    reply = view.post("/anchor", market=market, devig="power", apply=False)
    figures = "".join(percent(reply["market"][0][key]) for key in ("before", "target", "after"))
    view.says("#market tbody tr", f"ann.wins over 2.5{figures}")
    assert "scales" not in view.get()

    view.button("Anchor").click()
    view.says("#market", "Stored as version 2")
    assert view.get()["scales"] == reply["scales"]
    assert [each["odds"] for each in view.get()["conditions"][-2:]] == ["-150", "+130"]
    view.says("#market", "The board has 1 scale")
    view.button("Remove scales").click()
    view.says("#market", "Stored as version 3")
    assert "scales" not in view.get()
    view.shows(view.get("/ranking"))


def test_a_files_lines_are_added_once_though_the_reply_is_lost(show):
    view = show()
    packed = gzip.compress(SHEET.replace("Who", "Player").encode())
    view.field("File of lines").set_input_files(
        {"name": "lines.gz", "mimeType": "application/gzip", "buffer": packed}
    )
    held = view.hold("/events")
    view.button("Add lines").click()
    view.post("/events", **held().request.post_data_json)
    held().abort()
    view.says("#market", "Applying it again is safe")
    view.button("Add lines").click()
    view.says("#market", "Stored as version 2")
    assert len(view.get()["conditions"]) == 6 and "scales" not in view.get()


def test_the_apis_own_market_is_taken_as_it_is(show):
    view = show(small_board(paths=2000))
    market = [{"leg": "bob_hot", "probability": 0.0001}]
    view.field("Sheet of lines").fill(json.dumps(market))
    view.button("Preview").click()
    reason = view.post("/anchor", market=market, apply=False)["market"][0]["reason"]
    view.says("#market tbody tr", f"Not met: {reason}")
    expect(view.button("Add lines")).to_be_disabled()


def test_the_manuals_rows_suit_the_example_board(show):
    board = json.loads((files("jointrank.board") / "examples/basketball.json").read_text("utf-8"))
    manual = (Path(__file__).parents[2] / "docs/page.md").read_text("utf-8")
    rows = manual.partition("```text\n")[2].partition("```")[0]
    view = show(board | {"paths": 100, "combinations": [{"size": 1}]})
    view.field("Sheet of lines").fill(rows)
    held = view.hold("/anchor")
    view.button("Preview").click()
    assert len(held().request.post_data_json["market"]) == len(rows.splitlines()) - 1

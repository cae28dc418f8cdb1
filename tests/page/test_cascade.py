"""The cascade and its heat map."""

import pytest
from support.live_server import LiveServer
from support.page_boards import named_board
from support.page_view import View, expect, fixed, isolated

pytestmark = pytest.mark.slow


def cell(view, words):
    return view.page.locator(f'.heat button[aria-label^="{words} out"]')


def test_the_cascade_shows_its_work_and_a_cell_becomes_a_what_if(show):
    view = show()
    held = view.hold("/cascade")
    view.button("Compute").click()
    request = held()
    view.says("#cascade", "Working…")
    request.continue_()
    _, ann, bob, both = view.post("/cascade?movers=6")["followups"]
    assert both["results"] == []
    for followup in (ann, bob):
        score = followup["results"][0]["score"]
        expect(view.button(f"{followup['out'][0]} out: {fixed(score)}\u00d7")).to_be_visible()
    view.button("ann and bob out: nothing ranked").focus()
    view.warns(".readout", both)
    view.page.keyboard.press("ArrowRight")
    view.page.keyboard.press("Enter")
    view.shows(bob | {"version": 1}, what_if=True)
    view.moves(".readout", bob["movers"])
    view.says("#cascade header", "4 scans")
    chosen = view.page.locator('.heat [aria-current="true"]')
    cell(view, "ann").hover()
    expect(chosen).to_have_attribute("aria-label", cell(view, "bob").get_attribute("aria-label"))
    view.button("Discard").click()
    expect(chosen).to_have_count(0)


def test_it_says_which_inputs_it_leaves_out(show):
    view = show()
    for name in ("ann", "bob"):
        view.field(f"Value of {name}").fill("2")
    view.button("Compute").click()
    view.says("#cascade", f"leaves out {isolated('ann')} and {isolated('bob')}, which the what-if")
    view.says("#cascade", "No other input is left to put out")


def test_a_cell_keeps_what_was_typed_and_what_was_applied_since(show):
    view = show(named_board(["a", "b", "c", "d"]))
    view.field("Value of a").fill("2")
    view.button("Compute").click()
    view.says("#cascade", "7 scans")
    view.apply(2)
    view.post("/events", inputs={"a": 3})
    view.field("Value of b").fill("0.5")
    view.says("#cascade", "Out of date")
    cell(view, "b and c").click()
    view.shows(view.post("/what-if", inputs={"b": "out", "c": "out"}), what_if=True)
    cell(view, "d").click()
    view.shows(view.post("/what-if", inputs={"b": 0.5, "d": "out"}), what_if=True)


def test_labels_stay_in_view_in_a_large_map(show):
    names = [f"input_number_{number}" for number in range(40)]
    board = named_board(names) | {"paths": 64, "combinations": [{"size": 1}]}
    view = show(board, viewport={"width": 1280, "height": 720})
    view.button("Compute").click()
    view.says("#cascade", "821 scans")
    box = view.page.locator("#cascade .scroll")
    box.scroll_into_view_if_needed()
    assert box.evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 0
    assert box.evaluate("box => box.scrollHeight > box.clientHeight")
    expect(view.page.locator(".heat th[scope=row]").nth(5)).to_be_in_viewport(ratio=0.9)
    expect(view.page.locator(".heat th[scope=col]").last).to_be_in_viewport(ratio=0.9)


def test_over_budget_it_offers_single_inputs(visit, tmp_path, board_file):
    board = named_board(["a", "b", "c", "d"])
    budget = 5 * board["paths"] * board["steps"]
    with LiveServer(tmp_path, board_file, "--max-steps", budget) as server, server.client() as api:
        api.put("/v1/boards/four", json=board).raise_for_status()
        view = View(visit(server, "/#four"), api, "four")
        view.button("Compute").click()
        view.says("#cascade", "over the server's budget")
        view.button("Single inputs only").click()
        view.says("#cascade", "5 scans")
        expect(view.page.locator(".heat button")).to_have_count(4)
        cell(view, "a").focus()
        for key in ("ArrowDown", "ArrowRight", "Enter"):
            view.page.keyboard.press(key)
        view.shows(view.post("/what-if", inputs={"b": "out"}), what_if=True)

"""What-ifs, applying them, and following other people's events."""

import re

import pytest
from support.page_view import expect, fixed, percent
from support.small_board import bent, small_board

pytestmark = pytest.mark.slow


def values(view):
    return {item["id"]: item.get("value", 1) for item in view.get()["inputs"]}


def held_apply(view, value):
    """Apply a value for ann, and give the request before it reaches the server."""
    view.field("Value of ann").fill(value)
    held = view.hold("/events")
    view.button("Apply").click()
    return held()


def test_a_change_is_a_what_if_until_it_is_applied(show):
    view = show()
    view.says("#engine", "CPU")
    view.says("#scan", re.compile(r"\d [µm]?s"))
    view.field("Value of ann").fill("1,5")
    view.field("Percent chance out of bob").fill("30")
    inputs = {"ann": 1.5, "bob": [{"value": 1, "chance": 0.7}, {"value": "out", "chance": 0.3}]}
    tried = view.post("/what-if", inputs=inputs)
    view.shows(tried, what_if=True)
    best = tried["results"][0]
    before = view.post("/query", combinations=[best["conditions"]])["results"][0]
    view.says("#ranking tbody tr:first-child .probability", percent(best["probability"]))
    view.says(
        "#ranking tbody tr:first-child .probability", f"±{fixed(best['standard_error'] * 200)}"
    )
    row = view.page.locator("#ranking tbody tr").first
    fill, whisker = (row.locator(part).bounding_box() for part in (".fill", ".whisker"))
    drawn = whisker["width"] / fill["width"]
    assert drawn == pytest.approx(4 * best["standard_error"] / best["probability"], rel=0.02)
    moved = view.page.locator("#ranking tbody tr:first-child .moved span")
    expect(moved).to_have_attribute("title", f"Was {percent(before['probability'])}")
    assert values(view) == {"ann": 1, "bob": 1}

    view.button("Apply").click()
    view.says("#change", "stored as version 2")
    view.shows(tried | {"version": 2})
    event = view.get("/history", after=1)["events"][0]["event"]
    assert event.pop("id").startswith("page-")
    assert event == {"inputs": inputs, "if_version": 1}


def test_discarding_brings_the_applied_board_back(show):
    view = show()
    view.field("bob is out").check()
    view.shows(view.post("/what-if", inputs={"bob": "out"}), what_if=True)
    view.page.keyboard.press("Escape")
    view.shows(view.get("/ranking"))
    expect(view.field("bob is out")).not_to_be_checked()


def test_another_event_shows_what_moved_and_leaves_typing_alone(show):
    view = show()
    first = view.get("/ranking")["results"]
    view.field("Value of bob").fill("1.")
    answer = view.post("/events", inputs={"ann": 0.4})
    view.shows(answer)
    places = [result["slot"] for result in first]
    rises = [places.index(r["slot"]) - place for place, r in enumerate(answer["results"])]
    assert any(rises)
    steps = [f"{'▲' if rise > 0 else '▼'}{abs(rise)}" if rise else "" for rise in rises]
    expect(view.page.locator("#ranking .step")).to_have_text(steps)
    view.says("#ranking thead", "vs v1")
    view.says("#inputs tbody tr:first-child", "was 1")
    expect(view.field("Value of ann")).to_have_value("0.4")
    view.page.keyboard.type("5")
    view.shows(view.post("/what-if", inputs={"bob": 1.5}), what_if=True)


def test_a_burst_of_events_ends_on_the_last(show):
    view = show()
    for tenths in range(1, 31):
        answer = view.post("/events", inputs={"ann": tenths / 10})
    view.shows(answer)
    expect(view.field("Value of ann")).to_have_value("3")
    for panel in ("#combination", "#distribution"):
        expect(view.page.locator(f"{panel} .basis")).to_have_text("v31")


def test_an_edit_that_was_taken_back_does_not_undo_another_event(show):
    view = show()
    view.field("ann is out").check()
    view.field("ann is out").uncheck()
    view.shows(view.post("/events", inputs={"ann": 3}))
    expect(view.field("Value of ann")).to_have_value("3")
    view.says("#change strong", "Applied")


def test_a_late_reply_is_never_shown_and_cannot_be_applied(show):
    view = show()
    held = view.hold("/what-if")
    view.field("Value of ann").fill("3")
    late = held()
    expect(view.button("Apply")).to_be_disabled()
    view.field("Value of ann").fill("0.5")
    wanted = view.post("/what-if", inputs={"ann": 0.5})
    view.shows(wanted, what_if=True)
    late.fulfill(json=view.post("/what-if", inputs={"ann": 3}))
    view.page.evaluate("fetch('healthz').then(reply => reply.text())")
    view.next_frames()
    view.shows(wanted, what_if=True)


def test_a_board_that_moved_first_refuses_the_change(show):
    view = show()
    request = held_apply(view, "2")
    view.post("/events", inputs={"bob": 0.5})
    request.continue_()
    view.says("#change", "Not applied: the board has changed since version 1")
    assert values(view) == {"ann": 1, "bob": 0.5}
    view.shows(view.post("/what-if", inputs={"ann": 2}), what_if=True)
    view.button("Apply").click()
    view.says("#change", "stored as version 3")
    assert values(view) == {"ann": 2, "bob": 0.5}


def test_a_lost_apply_is_sent_again_under_the_same_id(show):
    view = show()
    lost = held_apply(view, "2")
    lost.abort()
    view.says("#change", "Applying it again is safe")
    view.button("Apply").click()
    view.says("#change", "stored as version 2")
    assert view.get("/history", after=1)["events"][0]["event"] == lost.request.post_data_json


def test_several_values_are_kept_under_a_chance_of_being_out(show):
    mixed = [{"value": 0.5, "chance": 0.25}, {"value": 2, "chance": 0.75}]
    view = show(bent("inputs.0.value", mixed))
    expect(view.field("Value of ann")).to_have_attribute("placeholder", "mixed")
    view.field("Percent chance out of ann").fill("20")
    view.button("Apply").click()
    view.says("#change", "stored as version 2")
    chances = [(option["value"], option["chance"]) for option in values(view)["ann"]]
    assert chances == [(0.5, 0.2), (2, 0.6), ("out", 0.2)]


def test_bad_values_and_warnings_come_in_words(show):
    view = show(small_board(horizon=1000))
    view.warns("#ranking", view.get("/ranking"))
    view.warns("#distribution", view.get("/distributions"))
    view.field("bob is out").check()
    for text in ("101", "-1", "1e1", "two", ""):
        view.field("Value of ann").fill(text)
        given = f", not “{text}”" if text else ""
        view.says("#change", f"ann: the value must be a number from 0 to 100{given}.")
        expect(view.button("Apply")).to_be_disabled()


def test_a_refused_what_if_gives_the_reason(show):
    names = [f"i{number}" for number in range(6)]
    doubt = [{"value": 1, "chance": 0.5}, {"value": 2, "chance": 0.5}]
    board = small_board(paths=20)
    board["inputs"] += [{"id": name, "value": doubt} for name in names]
    view = show(board)
    view.field("Percent chance out of ann").fill("10")
    view.field("Percent chance out of bob").fill("10")
    view.says("#change", "make 256 scenarios and the limit is 128")
    expect(view.button("Apply")).to_be_disabled()


def test_a_board_that_is_replaced_or_deleted_is_followed(show):
    view = show()
    view.field("Value of bob").fill("2")
    conditions = [{"id": "long", "of": "clock", "min": 2}, {"id": "up", "of": "level", "min": 0}]
    board = small_board(inputs=[{"id": "ann"}], effects=[], conditions=conditions)
    del board["moves"][1]
    board["moves"][1]["shift"] = -1
    view.shows(view.api.put(view.path, json=board).raise_for_status().json())
    view.says("#distribution", "Median")
    view.api.delete(view.path)
    view.says("#notices", "it may have been deleted")
    expect(view.page.locator("main")).to_be_hidden()
    view.field("Board").select_option("first")
    view.says("#inputs", "bob")

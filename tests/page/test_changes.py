"""What-ifs, applying them, and following other people's events."""

import itertools
import re

import pytest
from support.page_view import expect, fixed, isolated, percent
from support.small_board import bent, small_board

pytestmark = pytest.mark.slow

MIXED = [{"value": 0.5, "chance": 0.25}, {"value": 2, "chance": 0.75}]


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
    view.field("Percent chance out of bob").fill("30%")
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
    assert view.values() == {"ann": 1, "bob": 1}

    view.apply(2)
    view.shows(tried | {"version": 2})
    event = view.get("/history", after=1)["events"][0]["event"]
    assert event.pop("id").startswith("page-")
    assert event == {"inputs": inputs, "if_inputs": dict.fromkeys(inputs, 1)}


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
    for panel in ("#ticket", "#distribution"):
        expect(view.page.locator(f"{panel} .basis")).to_have_text("v31")


def test_an_edit_that_was_taken_back_does_not_undo_another_event(show):
    view = show()
    view.field("ann is out").check()
    view.field("ann is out").uncheck()
    view.shows(view.post("/events", inputs={"ann": 3}))
    expect(view.field("Value of ann")).to_have_value("3")
    view.says("#change strong", "Applied")


def test_a_late_reply_is_never_shown(show):
    view = show()
    held = view.hold("/what-if")
    view.field("Value of ann").fill("3")
    late = held()
    view.field("Value of ann").fill("0.5")
    wanted = view.post("/what-if", inputs={"ann": 0.5})
    view.shows(wanted, what_if=True)
    late.fulfill(json=view.post("/what-if", inputs={"ann": 3}))
    view.page.evaluate("fetch('healthz').then(reply => reply.text())")
    view.next_frames()
    view.shows(wanted, what_if=True)


def overtake(view, inputs_for):
    """Get an event in ahead of each of the page's. `inputs_for` is given the page's own."""

    def first(route):
        view.post("/events", inputs=inputs_for(route.request.post_data_json))
        route.continue_()

    view.page.route(f"**{view.path}/events?*", first)


def test_a_feed_on_another_input_never_refuses_a_change(show):
    view = show()
    tenths = itertools.count(1)
    overtake(view, lambda _: {"bob": next(tenths) / 10})
    view.field("Value of ann").fill("2")
    view.button("Apply").click()
    view.says("#change", "stored as version")
    assert view.values() == {"ann": 2, "bob": (next(tenths) - 1) / 10}
    expect(view.page.locator("#change .caution")).to_be_empty()


def test_no_value_slips_in_at_the_last_moment(show):
    view = show()
    overtake(view, lambda _: {"ann": 3})
    view.field("Value of ann").fill("2")
    view.button("Apply").click()
    view.says("#change", "Not applied: ann has changed from 1 to 3")
    assert view.values()["ann"] == 3


def test_a_change_to_the_same_input_refuses_once_and_is_shown(show):
    view = show()
    request = held_apply(view, "2")
    view.post("/events", inputs={"ann": 0.5})
    request.continue_()
    view.says("#change", "Not applied: ann has changed from 1 to 0.5 since you edited it")
    assert view.values() == {"ann": 0.5, "bob": 1}
    view.apply(3)
    assert view.values() == {"ann": 2, "bob": 1}


def test_a_new_chance_of_being_out_is_not_undone_by_the_same_value(show):
    view = show()
    request = held_apply(view, "2")
    doubt = [{"value": 2, "chance": 0.7}, {"value": "out", "chance": 0.3}]
    view.post("/events", inputs={"ann": doubt})
    request.continue_()
    view.says("#change", "Not applied: ann has changed from 1 to 2 (70%) or out (30%)")
    assert view.values()["ann"] == doubt


def test_a_chance_of_being_out_goes_with_the_latest_value(show):
    view = show()
    view.field("Percent chance out of ann").fill("30")
    view.post("/events", inputs={"ann": 3})
    view.says("#change", "ann has changed from 1 to 3")
    doubt = [{"value": 3, "chance": 0.7}, {"value": "out", "chance": 0.3}]
    view.shows(view.post("/what-if", inputs={"ann": doubt}), what_if=True)
    view.button("Apply").click()
    view.says("#change", "Not applied")
    view.apply(3)
    assert view.values()["ann"] == doubt


@pytest.mark.parametrize("value", [0.8, MIXED])
def test_an_input_comes_back_with_the_value_that_it_had(show, value):
    view = show(bent("inputs.0.value", value))
    view.field("ann is out").check()
    view.apply(2)
    view.page.reload()
    view.field("ann is out").uncheck()
    view.apply(3)
    assert view.values()["ann"] == value


def test_a_value_that_the_page_never_saw_comes_from_the_server(show):
    view = show(bent("inputs.0.value", 0.8), events=[{"ann": "out", "bob": "out"}])
    view.field("ann is out").uncheck()
    view.field("bob is out").uncheck()
    view.shows(view.post("/what-if", inputs={"ann": 0.8, "bob": 1}), what_if=True)
    guess = "bob comes back at 1, since the board keeps no other value for it."
    expect(view.page.locator("#change .caution")).to_have_text(guess)


def test_typing_replaces_a_selected_value_that_a_feed_has_changed(show):
    view = show(bent("inputs.0.value", 3))
    view.field("Value of ann").select_text()
    view.shows(view.post("/events", inputs={"ann": 1}))
    expect(view.field("Value of ann")).to_have_value("1")
    view.page.keyboard.type("1")  # which is no change yet
    view.post("/events", inputs={"ann": 0.25})
    view.says("#change", "ann has changed from 1 to 0.25")
    view.page.keyboard.type(".5")
    view.shows(view.post("/what-if", inputs={"ann": 1.5}), what_if=True)


def test_typing_stays_with_its_input_when_the_rows_move(show):
    view = show()
    view.field("Value of ann").fill("2")
    for ids, key in [
        (["new", "ann", "bob"], "."),
        (["bob", "new", "ann"], "5"),
        (["ann", "bob"], "1"),
    ]:
        view.api.put(view.path, json=small_board(inputs=[{"id": each} for each in ids]))
        expect(view.page.locator("#inputs .name")).to_have_text(ids)
        view.page.keyboard.type(key)
    view.shows(view.post("/what-if", inputs={"ann": 2.51}), what_if=True)


def test_a_value_can_be_applied_over_a_feed_that_keeps_changing_it(show):
    view = show()
    counts = itertools.count(3)
    overtake(view, lambda _: {"ann": next(counts)})
    view.field("Value of ann").fill("2")
    expect(view.button("Apply anyway")).to_have_count(0)
    view.button("Apply").click()
    view.button("Apply anyway").click()
    view.says("#change", "stored as version 4")
    assert view.values()["ann"] == 2


def test_a_change_is_applied_before_its_what_if_is_answered(show):
    view = show()
    view.hold("/what-if")
    held = view.hold("/events")
    view.field("Value of ann").fill("2")
    view.page.keyboard.press("Control+Enter")
    first = held()
    view.field("Value of bob").fill("3")
    view.page.keyboard.press("Control+Enter")
    first.continue_()
    view.says("#change", "stored as version 3")
    assert view.values() == {"ann": 2, "bob": 3}


def test_movers_follow_the_what_if_and_then_the_last_event(show):
    view = show()
    view.says("#movers", "No event has moved a chance")
    view.field("ann is out").check()
    movers = view.post("/what-if?movers=48", inputs={"ann": "out"})["movers"]
    view.moves("#movers", movers)
    view.says("#movers", "this what-if")
    view.apply(2)
    view.says("#movers", "the last event")
    view.moves("#movers", movers)
    view.moves("#movers", view.post("/events?movers=48", inputs={"ann": 4})["movers"])


def test_a_lost_apply_is_sent_again_under_the_same_id(show):
    view = show()
    lost = held_apply(view, "2")
    lost.abort()
    view.says("#change", "Applying it again is safe")
    view.apply(2)
    assert view.get("/history", after=1)["events"][0]["event"] == lost.request.post_data_json


def test_a_tiny_value_and_a_tiny_chance_are_stored_as_typed(show):
    view = show()
    view.field("Value of ann").fill("0.0000004")
    view.apply(2)
    view.field("Percent chance out of ann").fill("2e-7")
    view.says("#change", "4e-7 (99.9999998%) or out (2e\u22127%)")
    view.apply(3)
    doubt = [{"value": 4e-7, "chance": 0.999999998}, {"value": "out", "chance": 2e-9}]
    assert view.values()["ann"] == doubt


def test_several_values_are_kept_under_a_chance_of_being_out(show):
    view = show(bent("inputs.0.value", MIXED))
    expect(view.field("Value of ann")).to_have_attribute("placeholder", "mixed")
    view.field("Percent chance out of ann").fill("20")
    view.apply(2)
    chances = [(option["value"], option["chance"]) for option in view.values()["ann"]]
    assert chances == [(0.5, 0.2), (2, 0.6), ("out", 0.2)]


def test_bad_values_and_warnings_come_in_words(show):
    view = show(small_board(horizon=1000))
    view.warns("#ranking", view.get("/ranking"))
    view.warns("#distribution", view.get("/distributions"))
    view.field("bob is out").check()
    for text in ("101", "-1", "1e3", "two", ""):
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
    view.field("Measure").select_option("bob.wins")
    conditions = [{"id": "long", "of": "clock", "min": 2}, {"id": "up", "of": "level", "min": 0}]
    board = small_board(inputs=[{"id": "ann"}], effects=[], conditions=conditions)
    del board["moves"][1]
    board["moves"][1]["shift"] = -1
    view.shows(view.api.put(view.path, json=board).raise_for_status().json())
    view.says("#distribution", "Median")
    view.says("#distribution", f"The board no longer has {isolated('bob.wins')}")
    view.says("#change", f"The board no longer has {isolated('bob')}")
    view.api.delete(view.path)
    view.says("#notices", "it may have been deleted")
    expect(view.page.locator("main")).to_be_hidden()
    view.field("Board").select_option("first")
    view.says("#inputs", "bob")

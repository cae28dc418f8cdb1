"""The ticket, and what the address and the tab keep."""

import pytest
from support.page_view import View, expect, fixed, isolated, percent
from support.small_board import small_board

pytestmark = pytest.mark.slow


def start(view, *conditions):
    view.button("Clear").click()
    for condition in conditions:
        view.add(condition)


def test_a_ticket_is_priced_with_its_subsets(show):
    view = show()
    start(view, "slow", "bob_hot")
    view.button("Opposite of slow").click()
    both, not_slow, bob = map(view.price, (["!slow", "bob_hot"], ["!slow"], ["bob_hot"]))
    view.prices(both)
    view.says("#ticket .figures", f"If independent{percent(both['independent'])}")
    rows = zip(("AB", "A·", "·B"), (both, not_slow, bob), strict=True)
    view.says("#ticket tbody tr", [marks + percent(result["price"]) for marks, result in rows])
    expect(view.page.locator("#ticket")).not_to_contain_text("adds nothing")
    view.add_line("bob wins over 0.5")
    view.says("#ticket", "One of these legs adds nothing")


def test_lines_odds_and_rules_reach_the_price(show):
    view = show()
    start(view, "bob_hot")
    view.add_line("ann wins")
    view.says(".adder", "Not added: write a measure, then over or under")
    view.add_line("Ann wins + bob.wins O 3 \u2212115")
    expect(view.field("Odds of leg B")).to_have_value("-115")
    view.field("Line of leg B").fill("4")
    expect(view.field("Odds of leg B")).to_have_value("")
    view.field("Odds of leg B").fill("-115")
    view.field("Offered odds").fill("450")
    view.says("#ticket", "“450” may be American or decimal odds")
    view.field("Offered odds").fill("2,213")
    view.says("#ticket", "“2,213” may be 2213 or 2.213")
    view.field("Offered odds").fill("+450")
    legs = ["bob_hot", {"of": ["ann.wins", "bob.wins"], "over": 4, "odds": "-115"}]
    view.field("Push rule").select_option("lose")
    view.prices(loses := view.price(legs, "+450", push="lose"))
    view.field("Push rule").select_option("")
    view.prices(drops := view.price(legs, "+450", push="drop"))
    assert drops["price"] > loses["price"]
    view.says("#ticket .figures", f"All legs win{percent(drops['probability'])}")

    view.button("Remove bob_hot").click()
    view.add("slow")
    view.field("Offered odds").fill("+450")
    view.field("ann is out").check()
    view.says("#ticket .message", f"Void: {isolated('ann')} is out")
    view.field("Scratch rule").select_option("drop")
    events = {view.name: {"inputs": {"ann": "out"}}}
    view.prices(view.price([legs[1], "slow"], "+450", scratch="drop", events=events))


def test_a_line_at_0_loses_unless_the_ticket_or_its_condition_refunds_it(show, visit, server):
    board = small_board()
    board["conditions"].append({"id": "no_draw", "of": "level", "over": 0, "push": "drop"})
    view = show(board)
    loses, drops = (view.price(["ahead"], push=push) for push in ("lose", "drop"))
    assert drops["price"] > loses["price"]
    for query, result in [
        ("leg=ahead", loses),
        ("leg=ahead&push=drop", drops),
        ("leg=no_draw&push=lose", drops),
    ]:
        opened = View(visit(server, f"/#{view.name}?{query}"), view.api, view.name)
        opened.prices(result)
    opened.says(".picked", "its push refunds")
    expect(opened.field("Push rule")).to_have_value("lose")


def test_a_weighted_sum_is_void_only_for_an_input_that_has_not_played(show):
    margin = {"id": "margin", "of": {"ann.wins": 1.5, "bob.wins": -1}, "over": 0.2}
    start_in_play = {"phase": "play", "counters": {"ann.wins": 2, "bob.wins": 0}}
    view = show(small_board(conditions=[margin, *small_board()["conditions"]], start=start_in_play))
    start(view, "margin")
    view.says(".picked", f"1.5 \u00d7 {isolated('ann.wins')} \u2212 {isolated('bob.wins')} > 0.2")
    view.field("ann is out").check()
    view.prices(view.price(["margin"], events={view.name: {"inputs": {"ann": "out"}}}))
    expect(view.page.locator(".picked .caution")).to_have_count(0)
    view.says("#distribution", "Median2")
    view.field("bob is out").check()
    view.says("#ticket .message", f"Void: {isolated('bob')} is out")


def test_the_boards_own_offer_gives_an_edge(show):
    quotes = [{"conditions": ["slow", "ahead"], "odds": "7/1"}]
    view = show(small_board(payout="product", quotes=quotes))
    start(view, "ahead", "slow")
    view.prices(view.price(["ahead", "slow"], "7/1"))
    start(view, "ann_hot", "bob_hot")
    view.prices(view.price(["ann_hot", "bob_hot"], 2 * 2.5))
    view.post("/events", odds={"ann_hot": 2000, "bob_hot": 1.9})
    view.says("#ticket .figures", "at 3,800")


def test_a_leg_follows_another_board(show, api):
    api.put("/v1/boards/away", json=small_board(seed=3)).raise_for_status()
    view = show()
    start(view, "ann_hot")
    view.field("Board to add from").select_option("away")
    view.add("bob_hot")
    legs = ["ann_hot", {"board": "away", "condition": "bob_hot"}]
    view.prices(view.price(legs))
    api.post("/v1/boards/away/events", json={"inputs": {"bob": "out"}}).raise_for_status()
    view.says("#ticket .message", f"Void: {isolated('bob')} is out")
    api.delete("/v1/boards/away")
    view.says(".picked", "the server has no such board")


def test_a_leg_on_another_board_takes_this_tabs_what_if_there(show):
    away, view = show(small_board(seed=3)), show()
    view.field("Board").select_option(away.name)
    view.says("#ranking .basis", "v1")
    expect(view.page).to_have_title(f"{away.name} · jointrank")
    view.field("Value of bob").fill("3")
    view.field("Board").select_option(view.name)
    expect(view.page).to_have_title(f"{view.name} · jointrank")
    start(view)
    view.field("Board to add from").select_option(away.name)
    view.add("bob_hot")
    leg = {"board": away.name, "condition": "bob_hot"}
    view.prices(view.price([leg], events={away.name: {"inputs": {"bob": 3}}}))
    view.says(".picked", "under your what-if there")
    view.says("#ticket .basis", "What-if on v1")


def test_more_precision_takes_four_times_the_paths_and_outlasts_new_odds(show):
    view = show()
    legs = ["ann_hot", "slow"]
    start(view, *legs)
    view.prices(view.price(legs))
    view.button("More precision").click()
    view.says("#ticket .source", "800 paths")
    view.field("Offered odds").fill("+4")
    view.says("#ticket", "is not odds")
    view.field("Offered odds").fill("+450")
    view.prices(precise := view.price(legs, "+450", events={view.name: {"paths": 800}}))
    view.post("/events", inputs={"ann": 2})
    view.prices(view.price(legs, "+450"))
    view.says("#ticket", f"Before the latest change: {percent(precise['price'])}")

    start(view)
    view.add_line("ann wins over 99")  # no number of paths would give this a small error
    view.says("#ticket .figures", "Probability0.00%")
    for paths in ("800", "3,200"):
        view.button("More precision").click()
        view.says("#ticket .source", f"{paths} paths")


def test_odds_go_with_their_legs_and_undo_brings_both_back(show):
    view = show()
    legs = ["ann_hot", "slow"]
    start(view, *legs)
    view.field("Offered odds").fill("+450")
    view.prices(offered := view.price(legs, "+450"))
    rows = view.page.locator("#ranking tbody button")
    for controls in (
        [view.button("Opposite of slow")],
        [view.button("Remove slow")],
        [view.button("Add")],
        [rows.first, rows.last],
    ):
        for control in controls:
            control.click()
        expect(view.field("Offered odds")).to_have_value("")
        expect(view.page.locator("#ticket .figures")).not_to_contain_text("at 5.50")
        view.button("Undo").click()
        view.prices(offered)
    view.post("/events", conditions=[{"id": "slow", "of": "clock", "min": 3}])
    view.says("#ticket", "line has moved, so the odds that you typed are gone")
    view.prices(view.price(legs))
    expect(view.page.locator("#ticket .figures")).not_to_contain_text("Edge")


def test_a_typed_line_is_read_whole_or_refused(visit, server):
    cases = {
        "loss over 1,086.9": {"over": 1086.9},
        "loss o1,086,900": {"over": 1086900},
        "loss under \u22121,086.9 +1,200": {"under": -1086.9, "odds": "+1200"},
        "loss over 0.0000005": {"over": 5e-7},
        "loss over 5e\u22127 @ 1,086.9": {"over": 5e-7, "odds": 1086.9},
        "loss > 26,5 1,83": {"over": 26.5, "odds": 1.83},
        "loss over 26½ (evens)": {"over": 26.5, "odds": "1/1"},
        "loss over 1 @186.9": {"over": 1, "odds": 186.9},
        "loss over 1,086": "may be 1086 or 1.086",
        "loss over 2 1,086": "may be 1086 or 1.086",
        "loss over 1 186.9": "may be one number",
        "loss over 1.086,9": "is not a number",
        "loss over 10,86.9": "is not a number",
    }
    found = visit(server).evaluate(
        """async (texts) => {
            const { readLine, written } = await import("./static/legs.js");
            const { attempt } = await import("./static/reading.js");
            const board = { measures: ["loss"] };
            return texts.map((text) => attempt(() => written(readLine(text, board))));
        }""",
        list(cases),
    )
    for (text, wanted), got in zip(cases.items(), found, strict=True):
        if isinstance(wanted, str):
            assert wanted in got["fault"], text
        else:
            assert got == {"value": {"of": "loss", **wanted}}, text


def test_a_leg_that_leaves_the_board_is_named_and_stops_the_price(show):
    view = show()
    start(view, "ann_hot", "slow")
    view.prices(view.price(["ann_hot", "slow"]))
    board = small_board()
    board["conditions"].pop()
    view.api.put(view.path, json=board).raise_for_status()
    view.says(".picked li:last-child", "slowthe board no longer has this")
    expect(view.page.locator("#ticket .figures")).to_have_count(0)
    view.button("Remove slow").click()
    view.prices(view.price(["ann_hot"]))


def test_the_address_keeps_the_view_and_the_tab_keeps_the_draft(show, visit, server):
    view = show()
    view.field("Rank by").select_option("probability")
    view.field("Results").select_option("5")
    start(view, "slow")
    view.add_line("level under 1")
    view.field("Offered odds").fill("9/2")
    view.field("Push rule").select_option("drop")
    view.field("Value of ann").fill("2")
    view.field("Sheet of lines").fill("name,line")
    legs, event = ["slow", {"of": "level", "under": 1}], {"inputs": {"ann": 2}}

    def is_as_left():
        view.shows(view.post("/what-if?by=probability&top=5", **event), what_if=True)
        view.prices(view.price(legs, "9/2", push="drop", events={view.name: event}))
        expect(view.field("Sheet of lines")).to_have_value("name,line")

    is_as_left()
    view.page.reload()
    is_as_left()
    view.field("Board").select_option("first")
    View(view.page, view.api, "first").shows(view.api.get("/v1/boards/first/ranking").json())
    view.field("Board").select_option(view.name)
    is_as_left()

    shared = View(visit(server, view.page.url.removeprefix(server.url)), view.api, view.name)
    shared.shows(view.get("/ranking", by="probability", top=5))
    shared.prices(view.price(legs, "9/2", push="drop"))


def test_a_damaged_address_says_what_was_left_out(visit, server, api):
    view = View(visit(server, '/#first?by=probability&top=0&leg={"of":'), api, "first")
    view.shows(answer := view.get("/ranking", by="probability"))
    view.says("#notices", "“top” and “leg” cannot be read")
    view.says("#ticket .figures", fixed(view.price(answer["results"][0]["conditions"])["lift"]))

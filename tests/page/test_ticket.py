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
    view.field("Line of leg B").fill("4")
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


def test_more_precision_takes_more_paths_once(show):
    view = show()
    start(view, "ann_hot", "slow")
    view.prices(rough := view.price(["ann_hot", "slow"]))
    view.button("More precision").click()
    precision = 0.6 * rough["standard_error"] / rough["price"]
    view.prices(precise := view.price(["ann_hot", "slow"], precision=precision))
    view.says("#ticket .source", "800 paths")
    view.post("/events", inputs={"ann": 2})
    view.prices(view.price(["ann_hot", "slow"]))
    view.says("#ticket", f"Before the latest change: {percent(precise['price'])}")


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
    view.field("Market to anchor").fill("slow 40%")
    legs, event = ["slow", {"of": "level", "under": 1}], {"inputs": {"ann": 2}}

    def is_as_left():
        view.shows(view.post("/what-if?by=probability&top=5", **event), what_if=True)
        view.prices(view.price(legs, "9/2", push="drop", events={view.name: event}))
        expect(view.field("Market to anchor")).to_have_value("slow 40%")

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

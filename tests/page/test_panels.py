"""The ranking's settings, the combination, the distribution, the cascade and the self-test."""

import pytest
from support.page_view import expect, fixed, percent
from support.small_board import small_board

pytestmark = pytest.mark.slow


def test_the_ranking_takes_another_order_and_length(show):
    view = show(small_board(payout="product"))
    view.field("Rank by").select_option("probability")
    view.field("Results").select_option("5")
    view.shows(view.get("/ranking", by="probability", top=5))
    view.field("Rank by").select_option("edge")
    answer = view.get("/ranking", by="edge", top=5)
    view.shows(answer)
    view.says("#ranking [data-label=Pays]", f"{fixed(answer['results'][0]['payout'])}")


def test_a_combination_is_priced_with_its_subsets(show):
    view = show()
    view.button("Clear").click()
    for count, name in enumerate(["slow", "bob_hot"], 1):
        view.field("Condition to add").select_option(name)
        view.button("Add").click()
        expect(view.page.locator(".picked li")).to_have_count(count)
    view.button("Opposite of slow").click()
    price = view.post("/query", combinations=[["!slow", "bob_hot"]], subsets=True)["results"][0]
    for text in (percent(price["probability"]), percent(price["independent"])):
        view.says("#combination .figures", text)
    view.says("#combination .figures", f"Fair odds{fixed(price['fair_odds'])}")
    bob, not_slow, both = (percent(subset["probability"]) for subset in price["subsets"])
    view.says("#combination tbody tr", [f"AB{both}", f"·B{bob}", f"A·{not_slow}"])
    view.field("bob is out").check()
    view.says("#combination", "Void: an input that it needs is out")


def test_a_distribution_follows_the_board_and_downloads(show):
    view = show()
    view.field("Measure").select_option("clock")
    view.post("/events", inputs={"ann": 4})
    clock = view.get("/distributions", measure="clock", thresholds=128)["distributions"][0]
    view.says("#distribution .figures", f"Mean{fixed(clock['mean'])}")
    chances = [percent(threshold["probability"]) for threshold in clock["thresholds"]]
    expect(view.page.locator("#distribution tbody td:nth-child(2)")).to_have_text(chances)
    with view.page.expect_download() as download:
        view.button("CSV").click()
    wanted = view.api.get(f"{view.path}/distributions?format=csv").content
    assert download.value.path().read_bytes() == wanted
    view.field("Measure").select_option("bob.wins")
    view.post("/events", inputs={"bob": "out"})
    view.says("#distribution", "Void: its input is out")


def test_the_histogram_is_labelled_with_round_numbers(show):
    view = show(small_board(steps=100))
    view.field("Measure").select_option("level")
    level = view.get("/distributions", measure="level")["distributions"][0]
    assert 35 < level["max"] - level["min"] < 70
    tens = [n for n in range(level["min"], level["max"] + 1) if n % 10 == 0]
    labels = [str(n).replace("-", "\u2212") for n in tens]
    expect(view.page.locator(".histogram small")).to_have_text(labels)


def test_the_cascade_shows_its_work_and_a_cell_becomes_a_what_if(show):
    view = show()
    held = view.hold("/cascade")
    view.button("Compute").click()
    request = held()
    view.says("#cascade", "Working…")
    request.continue_()
    _, ann, bob, both = view.post("/cascade")["followups"]
    assert both["results"] == []
    for followup in (ann, bob):
        score = followup["results"][0]["score"]
        expect(view.button(f"{followup['out'][0]} out: {fixed(score)}\u00d7")).to_be_visible()
    view.button("ann and bob out: nothing ranked").focus()
    view.warns(".readout", both)
    view.page.keyboard.press("ArrowRight")
    view.page.keyboard.press("Enter")
    view.shows(bob | {"version": 1}, what_if=True)
    view.says("#cascade", "Out of date")


def test_the_self_test_reports_either_outcome(show):
    view = show()
    view.button("Self-test").click()
    view.says("#selftest", "Passed: the CPU engine and plain Python gave the same bytes")
    check = {"name": "one", "ok": False, "hashes": {}, "detail": "hits: 3 against 4"}
    failed = {"ok": False, "engines": ["gpu", "cpu"], "checks": [check]}
    view.page.route("**/v1/selftest", lambda route: route.fulfill(status=503, json=failed))
    view.button("Run again").click()
    view.says("#selftest", "hits: 3 against 4")
    view.says("#header", "Self-test failed")

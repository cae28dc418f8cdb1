"""Marking conditions as known, and taking them back."""

import pytest
from support.page_view import expect, isolated
from support.small_board import small_board

pytestmark = pytest.mark.slow


def mark(view, condition, button):
    view.field("Condition that is known").select_option(condition)
    view.button(button).click()


def test_a_condition_is_tried_as_known_then_applied_then_taken_back(show):
    view = show()
    mark(view, "slow", "Did not happen")
    event = {"given": {"slow": "!slow"}}
    view.shows(tried := view.post("/what-if", **event), what_if=True)
    view.says("#known", f"{tried['effective_paths']} effective paths left of 200")
    view.says("#change", "slow → did not happen")
    view.prices(view.price(tried["results"][0]["conditions"], events={view.name: event}))
    view.page.reload()
    view.shows(tried, what_if=True)
    assert "given" not in view.get()

    view.apply(2)
    view.shows(tried | {"version": 2})
    view.says("#known li", f"slow {isolated('clock')} < 5")
    view.button("Take back slow").click()
    view.shows(view.post("/what-if", given={"slow": None}), what_if=True)
    view.button("Keep slow").click()
    view.shows(tried | {"version": 2})
    view.button("Take back slow").click()
    view.apply(3)
    assert "given" not in view.get()
    expect(view.page.locator("#known li")).to_have_count(0)


def test_what_others_have_given_is_shown_and_no_path_left_is_refused(show):
    given = {
        "<i>tail</i>": {"of": "ann.wins", "beyond": 0.9},
        "either": {"legs": ["ann_hot", "ahead"], "at_least": 1},
        "quick": "!slow",
    }
    view = show(small_board(given=given))
    view.says("#known", f"<i>tail</i> the highest 10% of {isolated('ann.wins')}")
    view.says("#known", f"at least 1 of: {isolated('ann.wins')} ≥ 3; {isolated('level')} > 0")
    mark(view, "slow", "Happened")
    refusal = view.api.post(f"{view.path}/what-if", json={"given": {"slow": "slow"}}).json()
    view.says("#change", refusal["detail"])
    expect(view.button("Apply")).to_be_disabled()
    view.button("Take back slow").click()
    view.says("#change strong", "Applied")

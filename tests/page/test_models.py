"""Boards with a model."""

import pytest
from support.page_view import expect, isolated

from jointrank.board.reading import example_board

pytestmark = pytest.mark.slow

MODEL = """
def path(random, drift=0.004, days=20, jumps=False, present={"ann": True}):
    assert days > 0, "days must be positive"
    gain = sum(random.normal(drift, 0.01) for _ in range(days)) + jumps * random.exponential(0.1)
    return {"gain": gain, "points": {"ann": random.poisson(3 + max(gain, 0))}}
"""
CONDITIONS = [
    {"id": "up", "of": "gain", "over": 0},
    {"id": "three", "of": "ann.points", "min": 3},
]
BOARD = {"model": MODEL, "paths": 500, "conditions": CONDITIONS}


def test_each_kind_of_input_has_its_own_control(show):
    view = show(BOARD)
    outline = view.get("/outline")
    kinds = {"ann": "presence", "drift": "float", "days": "int", "jumps": "bool"}
    assert {each["id"]: each["kind"] for each in outline["inputs"]} == kinds
    expect(view.field("Measure").locator("option")).to_have_text(["gain", "ann.points"])
    for absent in ("Value of ann", "drift is out", "Percent chance out of days"):
        expect(view.field(absent)).to_have_count(0)
    expect(view.button("Anchor")).to_have_count(0)

    view.field("Value of drift").fill("-0.002")
    view.field("Value of drift").press("ArrowUp")
    view.field("Value of days").fill("250")
    view.field("Value of days").press("ArrowUp")
    view.field("Value of jumps").check()
    view.field("ann is out").check()
    view.button("Compute").click()
    view.says("#cascade", f"leaves out {isolated('ann')}, which the what-if sets")
    view.apply(2)
    assert view.values() == {"ann": "out", "drift": -0.0019, "days": 251, "jumps": True}


def test_a_value_that_the_model_cannot_take_says_why(show):
    view = show(BOARD)
    view.field("Value of days").fill("2.5")
    view.says("#change", "the value must be a whole number")
    view.field("Value of days").fill("0")
    view.says("#change", "model, line 3")
    view.says("#change", "days must be positive")
    expect(view.page.locator("#model mark")).to_have_text(MODEL.splitlines()[2])
    view.field("Value of drift").fill("1,086")
    view.says("#change", "“1,086” may be 1086 or 1.086")
    view.field("Value of days").fill("5")
    view.field("Value of drift").fill("-1,086.9")
    view.shows(view.post("/what-if", inputs={"days": 5, "drift": -1086.9}), what_if=True)
    expect(view.page.locator("#model mark")).to_have_count(0)


def test_a_gathered_model_is_shown_as_text_with_its_failing_line(show):
    model = MODEL.replace("def path", "# <b>bold</b>\n# from share.py, line 40\ndef path")
    view = show(BOARD | {"model": model})
    view.says("#model", "# <b>bold</b>")
    view.field("Value of days").fill("0")
    view.says("#change", "model, share.py, line 41")
    expect(view.page.locator("#model mark")).to_have_text(MODEL.splitlines()[2])


def test_a_measure_may_be_infinite(show):
    model = "from math import inf\ndef path(random):\n    x = random.random()\n"
    model += '    return {"life": x if x < 0.8 else inf}'
    view = show(
        {"model": model, "paths": 500, "conditions": [{"id": "old", "of": "life", "over": 0.5}]}
    )
    view.says("#distribution .figures", "to infinite")


def test_tennis_has_no_controls_for_being_out_and_prices_a_typed_line(show):
    view = show(example_board("tennis") | {"paths": 500})
    expect(view.page.locator("#inputs thead th")).to_have_text(["Input", "Value"])
    expect(view.page.locator("#cascade")).to_be_hidden()
    view.button("Clear").click(force=True)
    view.add_line("games over 25.5")
    view.prices(view.price([{"of": "games", "over": 25.5}]))
    assert view.spills() == []

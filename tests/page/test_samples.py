"""Boards of samples."""

import pytest
from support.page_view import expect, isolated

pytestmark = pytest.mark.slow


@pytest.fixture
def board(api):
    rows = [f"{(n % 40) / 10_000},{n % 7}" for n in range(280)]
    table = "\n".join(["fund.loss,claims", *rows])
    conditions = [
        {"id": "deep", "of": "fund.loss", "over": 0.002},
        {"id": "busy", "of": "claims", "min": 4},
    ]
    samples = api.post("/v1/samples", content=table).raise_for_status().json()["id"]
    return {"samples": samples, "conditions": conditions}


def test_it_opens_without_the_controls_that_it_cannot_use(show, board):
    view = show(board)
    view.prices(view.price(["deep", "busy"]))
    view.says("#distribution", "Median0.0019")
    view.says("#distribution tr.chosen", "0.002 fair line50.00%")
    expect(view.field("Measure").locator("option")).to_have_text(["fund.loss", "claims"])
    for part in ("#change", "#inputs", "#movers", "#cascade", "#market"):
        expect(view.page.locator(part)).to_be_hidden()
    expect(view.button("More precision")).to_have_count(0)
    view.add_line("fund loss under 0.0035")
    view.prices(view.price(["deep", "busy", {"of": "fund.loss", "under": 0.0035}]))


def test_tiny_and_huge_values_are_shown_and_priced(show, api):
    table = "\n".join(["tiny,huge", *(f"{n}e-9,{3 * n}e12" for n in range(1, 21))])
    samples = api.post("/v1/samples", content=table).raise_for_status().json()["id"]
    conditions = [{"id": "a", "of": "tiny", "min": 2e-9}, {"id": "b", "of": "huge", "min": 6e12}]
    view = show({"samples": samples, "conditions": conditions})
    view.says("#distribution", "Mean1.05e\u22128")
    view.says("#distribution tr.chosen", "1.1e\u22128 fair line50.00%")
    labels = view.page.locator(".histogram small")
    expect(labels).to_have_text(["5e\u22129", "1e\u22128", "1.5e\u22128", "2e\u22128"])
    view.button("Clear").click(force=True)
    view.add_line("tiny under 0.0000000125")
    view.says("#ticket .figures", "Probability60.00%")
    view.field("Measure").select_option("huge")
    view.says("#distribution", "Median30,000,000,000,000")
    expect(labels).to_have_text(["2e13", "4e13", "6e13"])
    view.page.set_viewport_size({"width": 360, "height": 800})
    assert view.spills() == []


def test_its_inputs_go_out_and_come_back_but_have_no_value(show, board):
    view = show(board | {"inputs": [{"id": "fund", "value": "out"}]})
    view.says("#distribution", f"Void: {isolated('fund')} is out")
    expect(view.field("Value of fund")).to_have_count(0)
    view.field("fund is out").uncheck()
    view.field("Percent chance out of fund").fill("25")
    view.says("#distribution", "Stands75.00%")
    expect(view.page.locator("#change .caution")).to_be_empty()
    view.apply(2)
    view.button("Compute").click()
    view.says("#cascade", "2 scans")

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
    for part in ("#inputs", "#movers", "#cascade", "#model"):
        expect(view.page.locator(part)).to_be_hidden()
    for button in ("More precision", "Anchor"):
        expect(view.button(button)).to_have_count(0)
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


def table_of(api, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    table = "\n".join(",".join(map(str, row)) for row in rows)
    samples = api.post("/v1/samples", content=table).raise_for_status().json()["id"]
    conditions = [{"id": name, "of": name, "min": 1000} for name in columns]
    return {"samples": samples, "conditions": conditions, "combinations": [{"size": 1}]}


def test_millions_fit_the_panels_and_a_printed_figure_can_be_typed_back(show, api):
    view = show(table_of(api, loss=[round(-9e8 + n * 18_765_432.17, 2) for n in range(100)]))
    view.says("#distribution", "Median19,506,176.33")
    view.button("Clear").click()
    view.add_line("loss over 19,506,176.33")
    view.prices(view.price([{"of": "loss", "over": 19_506_176.33}]))
    expect(view.page.locator("#ticket .figures")).not_to_contain_text("Edge")
    for width in (1280, 800, 360):
        view.page.set_viewport_size({"width": width, "height": 800})
        assert view.spills() == []
        assert view.field("Line of leg A").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_long_tail_is_left_out_of_the_histogram_and_said_to_be(show, api):
    view = show(table_of(api, loss=[*range(999), 10**9]))
    view.says(
        "#distribution", "Drawn from 9 to 989. With its tails, it runs from 0 to 1,000,000,000"
    )
    bars = view.page.locator(".histogram i").evaluate_all("all => all.map(i => i.offsetHeight)")
    assert sum(height > 50 for height in bars) > 50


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

"""The ranking's settings, the distribution, failed requests and the self-test."""

import re

import pytest
from support.page_boards import rare_loss_board
from support.page_view import edge, expect, fixed, isolated, percent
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


def test_without_payouts_the_edge_is_that_of_single_legs(show):
    view = show()
    view.field("Rank by").select_option("edge")
    view.field("Value of ann").fill("3")
    event = {"inputs": {"ann": 3}}
    ann, bob = view.post("/query", combinations=[["ann_hot"], ["bob_hot"]], event=event)["results"]
    assert ann["edge"] > bob["edge"]
    edges = view.page.locator("#ranking [data-label=Edge]")
    expect(edges).to_have_text([edge(ann["edge"]), edge(bob["edge"])])
    expect(view.page.locator("#ranking")).not_to_contain_text("Nothing could be ranked")
    view.page.locator("#ranking tbody button").last.click()
    view.prices(view.price(["bob_hot"], events={view.name: event}))
    view.post("/events", odds={"ann_hot": None, "bob_hot": None})
    view.says("#ranking", "No condition has odds. For any other edge, put the legs on the ticket")
    expect(edges).to_have_count(0)


def test_a_distribution_follows_the_what_if_with_its_shortfall(show):
    view = show()
    view.field("Value of ann").fill("0.3")
    body = {"of": ["ann.wins"], "event": {"inputs": {"ann": 0.3}}, "quantiles": [0.95]}
    found = view.post("/distributions", **body)["distributions"][0]
    view.says("#distribution .basis", "What-if on v1")
    view.says("#distribution", f"Mean{fixed(found['mean'])}")
    view.says("#distribution", f"high 5%{fixed(found['quantiles'][0]['shortfall'])}")
    line = found["fair_line"]
    row = f"{line['at_least']} fair line{percent(line['probability'])}"
    view.says("#distribution tr.chosen", row)


def test_a_rare_large_loss_has_no_fair_line(show):
    view = show(rare_loss_board())
    view.says("#distribution", "Median40")
    view.says("#distribution", "high 1%5,000.00")
    expect(view.page.locator("#distribution")).not_to_contain_text("fair line")


def test_figures_go_or_dim_when_a_request_fails(show):
    view = show()
    figures = view.page.locator("#ticket .figures, #distribution .figures")
    expect(figures).to_have_count(2)
    view.fail(re.compile("/tickets|/distributions|/ranking|/what-if"))
    view.post("/events", inputs={"ann": 2})
    for panel in ("#ticket", "#distribution", "#ranking", "#movers"):
        expect(view.page.locator(f"{panel} .priced")).to_have_css("opacity", "0.5")
    view.says(".link", "Behind")
    view.page.locator(".picked .side").first.click()
    view.field("Measure").select_option("clock")
    expect(figures).to_have_count(0)
    view.says("#ticket", "a queue is full")
    view.page.unroute_all()
    view.shows(view.get("/ranking"))
    expect(figures).to_have_count(2)
    view.says(".link", "Live")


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
    view.field("Value of bob").fill("3")
    with view.page.expect_download() as download:
        view.button("CSV").click()
    assert download.value.suggested_filename == f"{view.name}-what-if-distributions.csv"
    view.apply(3)
    wanted = view.api.get(f"{view.path}/distributions?format=csv").content
    assert sorted(download.value.path().read_bytes().splitlines()) == sorted(wanted.splitlines())
    view.field("Measure").select_option("bob.wins")
    view.post("/events", inputs={"bob": "out"})
    view.says("#distribution", f"Void: {isolated('bob')} is out")


def test_the_histogram_is_labelled_with_round_numbers(show):
    view = show(small_board(steps=100))
    view.field("Measure").select_option("level")
    level = view.get("/distributions", measure="level")["distributions"][0]
    assert 35 < level["max"] - level["min"] < 70
    tens = [n for n in range(level["min"], level["max"] + 1) if n % 10 == 0]
    labels = [str(n).replace("-", "\u2212") for n in tens]
    expect(view.page.locator(".histogram small")).to_have_text(labels)


def test_a_clock_in_days_of_a_year_has_round_labels_and_one_fair_line(show):
    day = {"phase": "play", "weight": 1, "next": "play"}
    moves = [*small_board()["moves"][:2], day | {"time": 1 / 360}]
    view = show(small_board(moves=moves, steps=360))
    view.field("Measure").select_option("clock")
    line = view.get("/distributions", measure="clock")["distributions"][0]["fair_line"]
    rows = view.page.locator("#distribution tbody th", has_text=f"{line['at_least']:.7g}")
    expect(rows).to_have_text([re.compile("fair line")])
    expect(view.page.locator(".histogram small").first).to_have_text(re.compile(r"^0\.\d\d?$"))


def test_figures_are_readable_at_any_size(visit, server):
    cases = [
        ("percent", 5 / 3e6, "0.00017%"),
        ("percent", 2.1e-12, "2.1e-10%"),
        ("percent", 0.99999985, "99.999985%"),
        ("percent", 1, "100.00%"),
        ("signedPoints", -2e-6, "-0.00020"),
        ("odds", 3.5e13, "35,000,000,000,000"),
        ("odds", 1.234e200, "1.23e200"),
        ("lift", 0.0012, "0.00120\u00d7"),
        ("edge", -1e-16, "0.0%"),
        ("mean", -2.12e-200, "-2.12e-200"),
        ("exact", 1 / 360, "0.002777778"),
        ("exact", 1.00000001, "1.00000001"),
        ("exact", 3e12 + 1, "3,000,000,000,001"),
        ("exact", 2.123456789e-9, "2.123456789e-9"),
    ]
    found = visit(server).evaluate(
        """async (cases) => {
            const format = await import("./static/format.js");
            return cases.map(([name, value]) => format[name](value));
        }""",
        [list(case) for case in cases],
    )
    assert found == [text.replace("-", "\u2212") for *_, text in cases]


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

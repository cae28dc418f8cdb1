"""Pasting a market, and anchoring to it."""

import json
from importlib.resources import files
from pathlib import Path

import pytest
from support.page_view import expect, percent
from support.small_board import small_board

pytestmark = pytest.mark.slow

JOKIC = {"of": "nikola_jokic.points", "line": 26.5, "over": "-120", "under": "+100"}
DECIMAL = JOKIC | {"over": 1.83, "under": 2}

READ = {
    "nikola_jokic.points 26.5 -120 +100": JOKIC,
    "\ufeffNikola Joki\u0107\u00a0Points\t26\u00bd\t\u2212120\t100\r\n": JOKIC,
    "Jokic points o26.5 (-120) u26.5 (EVEN)": JOKIC | {"under": "1/1"},
    "Jokic points O/U 26.5 -120 +100": JOKIC,
    "Jokic points under 26.5 +100 -120": JOKIC,
    "Jokic points 26.5 Under +100 Over -120": JOKIC,
    "Nikola Jokic Points\nO 26.5\n-120\nU 26.5\n+100": JOKIC,
    "Jokic,Points,Over,26.5,-120\n\nJokic,Points,Under,26.5,+100": JOKIC,
    'book,odds,line,side,market,player\nA,-120,26.5,Over,player_points,"Jokic, Nikola"\n'
    'A,100,26.5,Under,player_points,"Jokic, Nikola"': JOKIC,
    "| Player | Stat | Line | Under | Over |\n|-|-|-|-|-|\n"
    "| Jokic | points | 26.5 | +100 | -120 |": JOKIC,
    "name;market;line;over_odds;under_odds\nJokic;points;26,5;1,83;2,00": DECIMAL,
    "Jokic points 26,5 1,83 2": DECIMAL,
    "Jokic points 26.5 50¢ 4/5": JOKIC | {"over": 2, "under": "4/5"},
    "Michael Porter points + rebounds 26.5 -120 +100": JOKIC
    | {"of": ["michael_porter_jr.points", "michael_porter_jr.rebounds"]},
    "unit 2 26.5 -120 +100": JOKIC | {"of": "unit_2"},
    "level over -4.5 -120 +100": JOKIC | {"of": "level", "line": -4.5},
    "level + unit 1 26.5 -120 +100": JOKIC | {"of": {"level": 1, "unit_1": 1}},
    "Denver wins -170 Minnesota wins +145": {
        "outcomes": {"denver_wins": "-170", "minnesota_wins": "+145"}
    },
    "denver_wins 1.6 2.5": {"outcomes": {"denver_wins": 1.6, "!denver_wins": 2.5}},
    "denver_wins 62,5 %": {"leg": "denver_wins", "probability": 0.625},
    "Jokic points under 26 40%": {
        "leg": {"of": "nikola_jokic.points", "under": 26},
        "probability": 0.4,
    },
    "level o2,5e-9 1e-7%": {"leg": {"of": "level", "over": 2.5e-9}, "probability": 1e-9},
    "denver_wins 2500.0 1.0004": {"outcomes": {"denver_wins": 2500, "!denver_wins": 1.0004}},
    "denver_wins hold": {"leg": "denver_wins"},
    '[{"leg": "denver_wins"}]': {"leg": "denver_wins"},
}
REFUSED = {
    "Murray points 20.5 -110 -110": "no measure like “Murray points”",
    "points 20.5 -110 -110": "“points” may be",
    "Jokic points 26.5 120 100": "may be American or decimal",
    "Jokic points 1,200 -110 -110": "may be 1200 or 1.200",
    "Jokic points 26.5 -12 +100": "is not odds",
    "Jokic points 2.5 1.9": "needs the odds of both its sides",
    "Jokic points over 26.5 -120": "needs the odds of its under too",
    "Jokic points 1.83 2 26.5": "add up to 54%",
    "level -4.5 -110 -110": "may be a handicap",
    "Jokic points + points 50 -110 -110": "names one measure twice",
    "clock 40 -110 -110": "the clock cannot be anchored",
    "denver_wins -170": "all the outcomes on one row",
    "denver_wins 120%": "from 0% to 100%",
    "denver_wins 50%\ndenver_wins 60%": "Row 2: it repeats row 1 at another price",
    "denver_wins": "write a measure, its line and both odds",
    '[{"leg": ': "starts as JSON",
}


def test_a_paste_is_read_as_people_copy_it_or_its_fault_is_named(visit, server):
    names = ["nikola_jokic.points", "michael_porter_jr.points", "michael_porter_jr.rebounds"]
    found = visit(server).evaluate(
        """async ([texts, measures, ids]) => {
            const { readMarket } = await import("./static/sheet.js");
            const board = { measures, conditions: new Map(ids.map((id) => [id, {}])) };
            return Object.fromEntries(texts.map((text) => [text, readMarket(text, board)]));
        }""",
        [
            [*READ, *REFUSED],
            ["level", "clock", "unit_1", "unit_2", *names],
            ["denver_wins", "minnesota_wins", "nikola_jokic_points"],
        ],
    )
    for text, row in READ.items():
        assert found[text] == {"market": [row], "faults": []}, text
    for text, words in REFUSED.items():
        assert words in "".join(found[text]["faults"]), (text, found[text])


def test_a_market_is_previewed_and_then_anchored(show):
    view = show(small_board(paths=2000))
    view.field("Market to anchor").fill("Ann wins 2.5 -150 +130\nCy wins 1.5 2 2\nbob_hot 0.01%")
    view.says("#market", "Row 2: the board has no measure like “Cy wins”")
    expect(view.button("Anchor")).to_be_disabled()
    view.page.get_by_label("Leave out 1 row").check()
    view.field("How the margin comes off").select_option("power")
    view.button("Preview").click()
    market = [
        {"of": "ann.wins", "line": 2.5, "over": "-150", "under": "+130"},
        {"leg": "bob_hot", "probability": 0.0001},
    ]
    reply = view.post("/anchor", market=market, devig="power", apply=False)
    ann, bob = reply["market"]
    figures = "".join(percent(ann[key]) for key in ("before", "target", "after"))
    view.says("#market tbody tr", [f"ann.wins over 2.5{figures}", f"Not met: {bob['reason']}"])
    assert "scales" not in view.get()

    view.button("Anchor").click()
    view.says("#market", "Stored as version 2")
    assert view.get()["scales"] == reply["scales"]
    view.shows(view.get("/ranking"))
    view.says("#market", "The board has 1 scale")


def test_the_manuals_rows_suit_the_example_board(show):
    board = json.loads((files("jointrank.board") / "examples/basketball.json").read_text("utf-8"))
    manual = (Path(__file__).parents[2] / "docs/page.md").read_text("utf-8")
    rows = manual.partition("```text\n")[2].partition("```")[0]
    view = show(board | {"paths": 100, "combinations": [{"size": 1}]})
    view.field("Market to anchor").fill(rows)
    held = view.hold("/anchor")
    view.button("Preview").click()
    assert len(held().request.post_data_json["market"]) == len(rows.splitlines())

"""`jointrank lines` on sheets as venues and their users write them."""

import itertools
import json
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner
from support.service_rig import Rig

from jointrank import Scanner
from jointrank.fit.template import checked_template
from jointrank.service.cli import main

SHEETS = Path(__file__).parents[1] / "data" / "sheets"
ADA, BO, GOALS = "ada_stone.points", "bo_reed.points", ["owls.goals", "foxes.goals"]
BOTH_SIDES = [(ADA, "over", 7.5, "-115"), (ADA, "under", 7.5, "+105")]
API = [
    {
        "id": "g1",
        "home_team": "Owls",
        "away_team": "Foxes",
        "bookmakers": [
            {
                "key": "book",
                "markets": [
                    {
                        "key": "player_points",
                        "outcomes": [
                            {
                                "name": "Over",
                                "description": "Ada Stone",
                                "price": -115,
                                "point": 7.5,
                            },
                            {
                                "name": "Under",
                                "description": "Ada Stone",
                                "price": 105,
                                "point": 7.5,
                            },
                        ],
                    }
                ],
            }
        ],
    }
]


@pytest.fixture
def lines(tmp_path):
    """Gives the conditions beyond the board's own, and what was said."""

    def lines(sheet, *options, board="players.json"):
        if isinstance(sheet, str) and "\n" in sheet:
            (path := tmp_path / "sheet.txt").write_text(sheet, "utf-8")
        else:
            path = SHEETS / sheet
        words = ["lines", SHEETS / board, path, "--out", tmp_path / "out.json", *options]
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        if done.exit_code:
            return None, done.stderr
        added = json.loads((tmp_path / "out.json").read_text())["conditions"][1:]
        sides = [next(key for key in ("over", "under", "min") if key in item) for item in added]
        found = [
            (c["of"], side, c[side], c.get("odds")) for c, side in zip(added, sides, strict=True)
        ]
        return found, done.stderr

    return lines


@pytest.mark.parametrize(
    ("sheet", "options", "wanted"),
    [
        (
            "kalshi-cents.csv",
            "--odds yes_ask",
            [(ADA, "over", 7.5, 1.351351), (ADA, "over", 11.5, 3.571429)],
        ),
        (
            "wide-under-odds.csv",
            "--odds under_odds",
            [(ADA, "under", 7.5, "+110"), (BO, "under", 9.5, "-105")],
        ),
        ("odds-api-sheet.csv", "", BOTH_SIDES),
        (
            "alias-in-sum.csv",
            "--alias Pts=points --alias Rebs=rebounds",
            [([ADA, "ada_stone.rebounds"], "over", 14.5, "-119")],
        ),
        (
            "slate-without-odds.csv",
            "--market stat_type --line line_score",
            [(ADA, "over", 7.5, None)],
        ),
        (json.dumps(API, indent=1), "--where bookmakers.key=book", BOTH_SIDES),
        (json.dumps({"timestamp": "now", "data": API[0]}, indent=1), "", BOTH_SIDES),
        (
            ",name,description,price,point,bookmakers.markets.key\n"
            "0,Over,Ada Stone,-115,7.5,player_points\n1,Under,Ada Stone,105,7.5,player_points\n",
            "",
            BOTH_SIDES,
        ),
        ("player,prop,line,Under,Over\nAda Stone,points,7.5,105,-115\n", "", BOTH_SIDES),
        (
            "of,line,odds,buy\nada_stone.points,7.5,-115,yes\nada_stone.points,7.5,105,no\n",
            "",
            BOTH_SIDES,
        ),
        ("of,line,odds,starts\nada_stone.points,7.5,-115,no\n", "", BOTH_SIDES[:1]),
        (
            "player,prop,pick,line,odds\n"
            "Ada Stone,points,Higher,7.5,-115\nAda Stone,points,Lower,7.5,105\n",
            "",
            BOTH_SIDES,
        ),
        (
            "player,prop,line,odds\nAda Stone,points,o7½,-115\nAda Stone,points,Under 7.5,105\n",
            "",
            BOTH_SIDES,
        ),
        (
            "player,prop,side,line,odds\n"
            "Ada Stone,points,Yes,8+,-115\nAda Stone,points,No,8 or more,105\n",
            "",
            BOTH_SIDES,
        ),
        (
            "player,prop,side,line,odds\n"
            "Ada Stone,points,at least,8,-115\nAda Stone,points,≤,7,105\n",
            "",
            BOTH_SIDES,
        ),
        (
            "player,prop,line,yes_bid,yes_ask,no_ask\nAda Stone,points,8+,48,50,40\n",
            "",
            [(ADA, "over", 7.5, 2), (ADA, "under", 7.5, 2.5)],
        ),
        (
            "player,prop,line,odds\nAda Stone + Bo Reed,points,15.5,2.5\n",
            "",
            [([ADA, BO], "over", 15.5, 2.5)],
        ),
    ],
    ids=itertools.count(),
)
def test_what_a_sheet_of_players_means(lines, sheet, options, wanted):
    found, said = lines(sheet, *options.split())
    assert found == wanted, said


def test_both_sides_of_a_wide_sheet(lines):
    found, _ = lines("wide-under-odds.csv")
    assert [(side, odds) for _, side, _, odds in found] == [
        *(("over", "-140"), ("under", "+110"), ("over", "-125"), ("under", "-105"))
    ]


@pytest.mark.parametrize(
    ("column", "cell", "options"),
    [
        ("price", "40", "--odds-format cents"),
        ("price", "0.4", "--odds-format dollars"),
        ("price", "40.0", "--odds-format percent"),
        ("price", "40¢", ""),
        ("price", "$0.40", ""),
        ("price", "40%", ""),
        ("price_cents", "40", ""),
        ("yes_ask_dollars", "0.4000", ""),
        ("yes_ask", "0.40", ""),
        ("implied %", "40", "--odds implied"),
    ],
)
def test_prices_of_contracts(lines, column, cell, options):
    found, said = lines(
        f"player,prop,line,{column}\nAda Stone,points,7.5,{cell}\n", *options.split()
    )
    assert found == [(ADA, "over", 7.5, 2.5)] and "whole numbers" not in said, said


@pytest.mark.parametrize(
    ("sheet", "options", "wanted"),
    [
        ("handicap-sign.csv", "", [("level", "over", 1.5, 2.6)]),
        (
            "game-total.csv",
            "--alias totals=owls.goals+foxes.goals",
            [(GOALS, "over", 3.5, 1.78), (GOALS, "under", 3.5, 2)],
        ),
        (
            "market,name,point,price\n"
            "spreads,Owls,-1.5,2.6\nspreads,Foxes,+1.5,1.5\nspreads,Foxes,-2.5,9.5\n",
            "",
            [
                ("level", "over", 1.5, 2.6),
                ("level", "under", 1.5, 1.5),
                ("level", "under", -2.5, 9.5),
            ],
        ),
        (
            "market,label,point,price,home_team,away_team\n"
            "h2h,Fen,,2.5,Elm,Fen\nh2h,Draw,,3.5,Elm,Fen\n",
            "--alias Elm=owls --alias Fen=foxes",
            [("level", "under", 0, 2.5), ("level", "min", 0, 3.5)],
        ),
        ("market,side,handicap,odds\nlevel,over,-1.5,1.4\n", "", [("level", "over", -1.5, 1.4)]),
    ],
    ids=itertools.count(),
)
def test_what_a_sheet_of_a_match_means(lines, sheet, options, wanted):
    found, said = lines(sheet, *options.split(), board="match.json")
    assert found == wanted, said


def test_a_son_is_not_his_father(lines):
    found, said = lines("father-and-son.csv", board="family.json")
    assert found == [("jo_marsh.points", "over", 7.5, "-110")] and "'Jo Marsh Jr.'" in said


@pytest.mark.parametrize(
    ("sheet", "words"),
    [
        ("player,prop,side,line,odds\nAda Stone,points,yes,8,2.5\n", '"8 or more" or "over 8"'),
        ("player,prop,side,line,odds\nAda Stone,points,under,8+,2.5\n", "its line says at least"),
        ("player,prop,line,odds\nAda Stone,points,7.5,0.4\n", "--odds-format dollars"),
        ("player,prop,line,price_cents\nAda Stone,points,7.5,0.4\n", "a price in cents"),
        (
            "player,prop,line,over_odds,over_price\nAda Stone,points,7.5,2.5,40\n",
            "choose with --odds",
        ),
        (
            "player,prop,line,odds,pick,result\nAda Stone,points,7.5,2.5,over,under\n",
            "choose with --side",
        ),
        ('[{"player": "Ada"}]\n', "not a reply of The Odds API"),
    ],
    ids=itertools.count(),
)
def test_a_sheet_that_could_mean_two_things(lines, sheet, words):
    found, said = lines(sheet)
    assert found is None and words in said, said


def test_a_note_on_whole_prices(lines):
    _, said = lines("player,prop,line,odds\nAda Stone,points,7,74\n")
    assert "--odds-format cents" in said


def test_a_workbook(lines, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "odds.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Friday")
    for row in (
        [],
        ["Player", "Prop", "Line", "Over", "Under"],
        ["Ada Stone", "points", 7.5, -115, 105.0],
    ):
        sheet.append(row)
    book.save(path)
    assert lines(path)[0] == BOTH_SIDES
    book.copy_worksheet(sheet)
    book.save(path)
    assert "could each be meant" in lines(path)[1]


def test_a_moved_line_withdraws_only_a_sheets_own(lines, tmp_path):
    head = "player,prop,line,over_odds,under_odds\n"
    lines(f"{head}Ada Stone,points,7.5,1.5,2.5\nBo Reed,points,9.5,1.8,\n")
    board = json.loads((tmp_path / "out.json").read_text())
    board["conditions"].append({"id": "big_night", "of": ADA, "over": 14.5, "odds": 9})
    (first := tmp_path / "first.json").write_text(json.dumps(board))
    moved = f"{head}Ada Stone,points,8.5,1.9,1.9\n"
    found, said = lines(moved, board=first)
    assert [line for _, _, line, _ in found] == [9.5, 14.5, 8.5, 8.5] and "Withdrawn: 2" in said
    assert len(lines(moved, "--keep", board=first)[0]) == 6


@pytest.mark.slow
def test_one_command_anchors_a_file_or_a_server(lines, tmp_path, cpu_engine):
    def chance(board):
        return (
            Scanner(board, engine=cpu_engine)
            .query([["ada_stone_points_over_7.5"]])
            .results[0]
            .probability
        )

    _, said = lines("odds-api-sheet.csv", "--anchor", "--engine", "cpu")
    assert chance(tmp_path / "out.json") == pytest.approx(0.523, abs=0.015) and "52.3%" in said
    assert "both sides" in lines("kalshi-cents.csv", "--anchor")[1]
    with Rig(tmp_path, cpu_engine) as server:
        server.put("/v1/boards/players", content=(SHEETS / "players.json").read_bytes())
        lines("kalshi-cents.csv", "--url", server.url)
        lines("odds-api-sheet.csv", "--url", server.url, "--anchor")
        read = server.get("/v1/boards/players")
    assert read.headers["board-version"] == "3" and read.json() == json.loads(
        (tmp_path / "out.json").read_text()
    )
    assert (
        chance(read.json()) == pytest.approx(0.523, abs=0.015)
        and len(read.json()["conditions"]) == 3
    )


def test_a_new_fit_does_not_inherit_an_anchored_boards_scales():
    board = json.loads((SHEETS / "players.json").read_text()) | {"scales": {ADA: 2}}
    assert "scales" not in checked_template(board)


def sheet_of(delimiter, *cells):
    rows = [("of", "line", "odds"), *((ADA, f'"{cell}"', "-115") for cell in cells)]
    return "".join(f"{delimiter.join(row)}\n" for row in rows)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["1,500.5"], [1500.5]),
        (["1.500,5"], [1500.5]),
        (["1 500,5", "o2'500.5", "Over 1,250,000"], [1500.5, 2500.5, 1_250_000]),
        (["o7.5", "1,500"], [7.5, 1500]),
        (["7,5", "1.500"], [7.5, 1500]),
        (["7,5", "1,500"], [7.5, 1.5]),
    ],
)
def test_a_line_may_have_its_thousands_marked(lines, delimiter, cells, wanted):
    found, said = lines(sheet_of(delimiter, *cells))
    assert found, said
    assert sorted(line for _, _, line, _ in found) == sorted(wanted)


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [("\t", ["1,500"]), (";", ["1.500"]), (",", ["1,000-2,000"]), (",", ["7.5", "8,5", "1,500"])],
)
def test_a_mark_that_the_other_lines_leave_in_doubt_is_refused(lines, delimiter, cells):
    found, said = lines(sheet_of(delimiter, *cells))
    assert found is None and "may be for decimals or thousands" in said

"""A row of a sheet is its game, period, market, side and line, and no other row's bet."""

import gzip
import json

import pyarrow as pa
import pytest

from jointrank import BadInput, Scanner, add_lines


def match(home="owls", away="foxes", **fields):
    step = {"phase": "p", "next": "p"}

    def goal(team, weight, shift):
        credit = {f"{team}.goals": 1}
        return step | {"by": team, "weight": weight, "shift": shift, "credit": credit}

    return {
        "steps": 200,
        "start": {"phase": "p"},
        "inputs": [{"id": home}, {"id": away}],
        "moves": [step | {"weight": 197.5}, goal(home, 1.5, 1), goal(away, 1, -1)],
        "conditions": [{"id": "always", "of": "clock", "min": 0}],
    } | fields


def game(home="Owls", away="Foxes", book="book", fields=(), **markets):
    """An event of The Odds API. Each market lists names, prices and perhaps points."""
    listed = [
        {
            "key": key,
            "outcomes": [dict(zip(("name", "price", "point"), row, strict=False)) for row in rows],
        }
        for key, rows in markets.items()
    ]
    event = {"id": home + away, "home_team": home, "away_team": away, **dict(fields)}
    return event | {"bookmakers": [{"key": book, "markets": listed}]}


def lined(sheet, board=None, **options):
    """A sheet is a reply, or rows of CSV parted by bars."""
    text = sheet.replace(" | ", "\n") if isinstance(sheet, str) else json.dumps(sheet)
    return add_lines(board or match(), text.encode(), **options)


def bets(*arguments, **options):
    def spelt(item):
        return " ".join(f"{key} {item[key]}".removesuffix(".0") for key in item if key not in skip)

    skip, board = ("id", "of", "odds"), lined(*arguments, **options)
    return {spelt(item): item.get("odds") for item in board["conditions"][1:]}


H2H = [("Owls", 2.0), ("Foxes", 3.9), ("Draw", 3.7)]
OTHER = game("Bears", "Hares", h2h=[("Bears", 1.2), ("Hares", 15), ("Draw", 7.5)])
RESULT = {"over 0 push lose": 2.0, "under 0 push lose": 3.9, "min 0 max 0": 3.7}
LEVEL = {"over 0 push drop": 1.45, "under 0 push drop": 2.8}
BY_ONE = {"over 1 push lose": 3.6, "min 1 max 1": 3.9, "under 1 push lose": 1.8}
HEAD = "market,side,line,odds"


def test_a_draw_loses_a_three_way_result_whatever_a_request_says(cpu_engine):
    with Scanner(lined([game(h2h=H2H)]), engine=cpu_engine) as scanner:
        [result] = scanner.tickets([{"legs": ["level_over_0"]}], push="drop").results
    assert result.edge == pytest.approx(-0.024, abs=0.02)


@pytest.mark.parametrize(
    ("sheet", "wanted"),
    [
        ([game(h2h=H2H, spreads=[("Owls", 1.45, 0), ("Foxes", 2.8, 0)])], RESULT | LEVEL),
        ([game(draw_no_bet=[("Owls", 1.45), ("Foxes", 2.8)], h2h=H2H)], RESULT | LEVEL),
        ([game(h2h=[("Owls", 1.45), ("Foxes", 2.8)], h2h_3_way=H2H)], RESULT | LEVEL),
        ([game(h2h=H2H), game(book="b", h2h=[("Owls", 1.45), ("Foxes", 2.8)])], RESULT | LEVEL),
        ([game(h2h=H2H[:2])], {"over 0 push lose": 2.0, "under 0 push lose": 3.9}),
        ("market,selection,odds | 1X2,Owls,2 | 1X2,X,3.7 | 1X2,Foxes,3.9", RESULT),
        (
            "home,away,market,side,odds | Foxes,Owls,1x2,1,3.9 | Foxes,Owls,1x2,X,3.7 | "
            "Foxes,Owls,1x2,2,2",
            RESULT,
        ),
        (f"{HEAD} | handicap,Owls,-1,3.6 | handicap,Draw,-1,3.9 | handicap,Foxes,+1,1.8", BY_ONE),
        (f"{HEAD} | handicap,Foxes,+1,1.8 | handicap,Tie,+1,3.9 | handicap,Owls,-1,3.6", BY_ONE),
        (
            f"{HEAD} | handicap,Foxes,+1,1.8 | handicap,Draw,-1,3.9 | handicap,Owls,-1,3.6 | "
            "handicap,Foxes,-1,9 | handicap,Draw,+1,6 | handicap,Owls,+1,1.3",
            BY_ONE | {"under -1 push lose": 9, "min -1 max -1": 6, "over -1 push lose": 1.3},
        ),
        (
            f"{HEAD} | Asian Handicap,Owls,-1,2.7 | Asian Handicap,Foxes,+1,1.45 | "
            "3-Way Handicap,Owls,-1,3.6 | 3-Way Handicap,Draw,-1,3.9 | 3-Way Handicap,Foxes,1,1.8",
            BY_ONE | {"over 1": 2.7, "under 1": 1.45},
        ),
        (
            f"market_id,{HEAD} | 7,handicap,Owls,-1,3.6 | 7,handicap,Draw,-1,3.9 | "
            "7,handicap,Foxes,1,1.8 | 8,handicap,Owls,-1,2.7 | 8,handicap,Foxes,1,1.45",
            BY_ONE | {"over 1": 2.7, "under 1": 1.45},
        ),
        ([game("Foxes", "Owls", spreads=[("Draw", 6, -1)])], {"min -1 max -1": 6}),
        (
            "team,market,side,line,odds | Owls,goals,over,1,3.6 | Owls,goals,exactly,1,3.9 | "
            "Owls,goals,under,1,1.8",
            BY_ONE,
        ),
        (
            "team,market,yes_ask,no_ask | Owls,moneyline,50,80 | Tie,moneyline,25,80",
            {"over 0.5": 2, "under 0.5": 1.25, "min 0 max 0": 4},
        ),
    ],
)
def test_a_tie_loses_beside_a_draw_and_is_refunded_without_one(sheet, wanted):
    assert bets(sheet) == wanted


def test_a_result_and_a_handicap_of_0_are_two_markets_with_lasting_ids():
    sheet = [game(spreads=[("Owls", 1.45, 0), ("Foxes", 2.8, 0)], h2h=H2H)]
    first = lined(sheet)
    assert first.market == [
        {"of": "level", "line": 0, "over": 1.45, "under": 2.8},
        {"outcomes": {"level_over_0": 2.0, "level_under_0": 3.9, "level_at_0": 3.7}},
    ]
    again = lined(sheet, first)
    assert (again.new, again.repriced, again) == (0, 5, first)
    moved = lined([game(spreads=[("Owls", 2, -0.5), ("Foxes", 1.9, 0.5)])], first)
    assert moved.event["remove"] == ["level_over_0_refunded", "level_under_0_refunded"]
    assert lined([game(h2h=H2H)], moved).event["remove"] == []


@pytest.mark.parametrize(
    ("h2h", "push"), [(H2H, "lose"), ([("Owls", 1.5), ("Foxes", 2.6)], "drop")]
)
def test_a_result_reprices_the_boards_own_win(h2h, push, cpu_engine):
    board = match(conditions=[{"id": "win", "of": "level", "over": 0}])
    new = lined([game(h2h=h2h)], board)
    assert new["conditions"][0] == board["conditions"][0] | {"odds": h2h[0][1], "push": push}
    with Scanner(board, engine=cpu_engine) as old, Scanner(new, engine=cpu_engine) as fresh:
        old.apply(new.event)
        tickets = [{"legs": ["win"]}]
        assert old.tickets(tickets).results == fresh.tickets(tickets).results


def test_a_board_with_overtime_has_no_three_way_result():
    board = match(horizon=90, overtime=10)
    board["moves"][0]["time"] = 1
    sheet = [game(h2h=[("Owls", 1.45), ("Foxes", 2.8)], h2h_3_way=H2H)]
    assert bets(sheet, board) == {"over 0": 1.45, "under 0": 2.8}
    assert "before the overtime" in lined(sheet, board).unmatched[0]


@pytest.mark.parametrize(
    "sheet",
    [
        "market,side,handicap,odds | level,ATL,-1.5,4.6 | level,NO,1.5,1.2",
        f"{HEAD} | level,ATL,-1.5,4.6 | level,NO,1.5,1.2",
        "team,market,line,odds | ATL,spread,-1.5,4.6 | NO,spread,1.5,1.2",
        [game("NO", "ATL", spreads=[("ATL", 4.6, -1.5), ("NO", 1.2, 1.5)])],
    ],
)
def test_a_team_may_be_called_no(sheet):
    assert bets(sheet, match("no", "atl")) == {"under -1.5": 4.6, "over -1.5": 1.2}


def test_a_lone_no_on_the_level_is_refused_only_beside_such_a_team():
    assert bets(f"{HEAD} | level,NO,1.5,1.2") == {"under 1.5": 1.2}
    with pytest.raises(BadInput, match="'NO' may be a team or a side"):
        lined(f"{HEAD} | level,NO,1.5,1.2", match("no", "atl"))


def test_a_split_handicap_is_the_quarter_between():
    sheet = f'{HEAD} | handicap,Owls,"-0.5,-1",2.2 | handicap,Foxes,0/0.5,2.1'
    assert bets(sheet) == {"over 0.75": 2.2, "under 0.25": 2.1}


def test_a_column_of_teams_is_not_one_of_sides():
    assert bets("team,market,line,odds | NO,goals,1.5,2", match("no", "atl")) == {"over 1.5": 2}


ROWS = [("Owls", 2), ("Draw", 3.7), ("Foxes", 3.9), ("Bears", 1.2), ("Draw", 7.5), ("Hares", 15)]


def two_games(column, ours, theirs):
    cells = [ours] * 3 + [theirs] * 3
    rows = (f"{cell},h2h,{side},{odds}" for cell, (side, odds) in zip(cells, ROWS, strict=True))
    return " | ".join([f"{column},market,side,odds", *rows])


@pytest.mark.parametrize(
    "sheet",
    [
        [game(h2h=H2H), OTHER],
        [OTHER, game(h2h=H2H), game("Owls", "Hares", h2h=[("Owls", 1.1), ("Draw", 9)])],
        two_games("name", "Owls v Foxes", "Bears v Hares"),
        two_games("game_id", "7", "8"),
        two_games("Partido", "Owls vs Foxes", "Bears vs Hares"),
        two_games("event", "Foxes @ Owls", "Hares @ Bears"),
        "match,market,side,odds | Owls - Foxes,h2h,Owls,2 | ,h2h,Draw,3.7 | ,h2h,Foxes,3.9 | "
        "Bears - Hares,h2h,Bears,1.2 | ,h2h,Draw,bad",
    ],
)
def test_other_games_are_listed_and_left_out(sheet):
    assert bets(sheet) == RESULT
    assert all("another game" in name for name in lined(sheet).unmatched or [""])


def test_a_boards_players_show_its_game():
    head = "home_team,away_team,market,name,description,point,price"
    sheet = f"{head} | Elm,Fen,goals,Over,Ada,0.5,3 | Elm,Fen,h2h,Fen,,,4 | Oak,Ash,h2h,Oak,,,9"
    assert bets(sheet, match("ada", "bo"), alias={"Elm": "ada", "Fen": "bo"}) == {
        "over 0.5": 3,
        "under 0": 4,
    }
    [unknown, _] = lined(sheet, match("ada", "bo")).unmatched
    assert "--alias 'Fen=NAME'" in unknown and "'ada' or 'bo'" in unknown


@pytest.mark.parametrize("home", ["Denver Nuggets", "Minnesota Timberwolves"])
def test_a_handicap_goes_to_its_own_team_whoever_is_at_home(home):
    [away] = {"Denver Nuggets", "Minnesota Timberwolves"} - {home}
    reply = json.dumps([game(home, away, spreads=[("Denver Nuggets", 1.9, -5.5)])]).encode()
    with pytest.raises(BadInput, match=r"--alias 'Denver Nuggets=NAME'.*'den' or 'min'"):
        add_lines("basketball", reply)
    [added] = add_lines("basketball", reply, alias={"Denver Nuggets": "den"}).event["conditions"]
    assert (added["of"], added["over"]) == ("level", 5.5)


def test_a_board_of_home_and_away_takes_any_teams():
    assert bets([game(h2h=H2H)], match("home", "away")) == RESULT


def test_a_board_may_have_players_from_several_games():
    head = "player,team,opp,market,line,odds"
    sheet = f"{head} | Ada,ELM,FEN,goals,0.5,3 | Bo,OAK,ASH,goals,1.5,4 | Bo,ASH,OAK,goals,2.5,5"
    assert bets(sheet, match("ada", "bo")) == {"over 0.5": 3, "over 1.5": 4, "over 2.5": 5}


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("title", "Owls vs Foxes Winner?", "Owls vs Foxes: Goals"),
        ("event_ticker", "KXGAME-26MAY01OWLFOX", "KXGOALS-26MAY01OWLFOX"),
        ("Game Info", "FOXES@OWLS 05/01/2026 07:00PM ET", "FOXES@OWLS 05/01/2026 07:00PM ET"),
        ("date", "2026-05-01 09:00", "2026-05-01 09:05"),
        ("id", "1", "2"),
        ("period", "0.0", "NA"),
        ("period", "Full Time (90 mins)", "Full Time (90 mins)"),
    ],
)
def test_one_whole_game_is_read_however_its_rows_describe_it(column, first, second):
    rows = f"Owls,h2h,,2,{first} | Owls,goals,1.5,3,{second}"
    assert bets(f"team,market,line,odds,{column} | {rows}") == {"over 0": 2, "over 1.5": 3}


def test_events_that_are_no_games_may_each_have_a_measure():
    table = pa.table({"rain": [0, 2], "snow": [1, 5]})
    board = {"samples": table, "conditions": [{"id": "any", "of": "rain", "min": 0}]}
    sheet = "date,market,line,odds | 1 May,rain,0.5,2 | 2 May,snow,1.5,3"
    assert bets(sheet, board) == {"over 0.5": 2, "over 1.5": 3}


def test_an_alias_names_a_games_team():
    sheet = [game("Elm Owls", "Foxes", h2h=[("Elm Owls", 2), *H2H[1:]]), OTHER]
    assert bets(sheet, alias={"Elm Owls": "owls"}) == RESULT


TWICE = [game(fields={"id": day, "commence_time": day}, h2h=H2H) for day in ("a", "b")]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (TWICE, "several games.*--where 'id=a'"),
        ([game("Elm", "Fen", h2h=[("Draw", 3)]), OTHER], "--where 'id=ElmFen'"),
        (
            [game("Bears", "Owls", h2h=[("Draw", 3)])],
            "'Owls' against 'Bears'.*--alias 'Bears=NAME'",
        ),
        ([OTHER, game("Owls", "Foxes FC", h2h=H2H[:1])], "--alias 'Foxes FC=NAME'"),
        ([OTHER], "'Bears v Hares.*sides are 'foxes', 'owls'.*--alias 'Bears=NAME'"),
        (
            f"Teil,{HEAD} | Gesamt,spread,Owls,-0.5,2 | 1. Halbzeit,spread,Owls,-0.5,2.7",
            "line 2: .*--where 'Teil=Gesamt'",
        ),
        (f"{HEAD} | spread,Owls,-0.5,2 | spread,Foxes,-0.5,1.9", "its own signed handicap"),
        (two_games("note", "", ""), "add a `game` column"),
        (
            "date,team,market,line,odds | 1 May,Owls,goals,1.5,2 | 8 May,Owls,goals,1.5,3",
            "--where 'date=1 May'",
        ),
        (f"{HEAD} | handicap,Draw,-1,3.9", "line 2: .*whose handicap the draw has"),
        (
            f"{HEAD} | handicap,Owls,-1,3.6 | handicap,Draw,-1,3.9 | handicap,Foxes,-1,1.8",
            "line 3: .*its own signed handicap",
        ),
        ("team,market,line,max,yes_ask | Owls,goals,1.5,3.5,40", "end a range or limit the stake"),
        ("team,market,line,yes_ask | Owls,spread,1.5,40", "a handicap or a margin"),
        ("team,market,strike,strike_type,yes_ask | Owls,goals,2,between,40", "only one end"),
        ("team,market,side,line,odds | Owls,goals,over,2-3,2", "its line says between"),
        ("team,market,line,yes_ask | Owls,goals,1+,0.45 | Owls,goals,2+,30", "cents or in dollars"),
        ("team,market,side,line,odds | Owls,goals,over,1.5,2 | Owls,goals,over,,2", "line 3"),
    ],
)
def test_what_could_mean_two_things_is_refused(sheet, message):
    with pytest.raises(BadInput, match=message):
        lined(sheet)


def test_both_teams_may_give_a_start_at_odds_that_show_it():
    sheet = f"{HEAD} | spread,Owls,-1.5,4 | spread,Foxes,-1.5,9.5"
    assert bets(sheet) == {"over 1.5": 4, "under -1.5": 9.5}


def test_a_price_that_was_seen_again_later_replaces_the_first():
    sheet = f"seen,by,{HEAD} | 10:00,ann,spread,Owls,-0.5,2 | 10:05,bo,spread,Owls,-0.5,2.1"
    assert bets(sheet) == {"over 0.5": 2.1}


def test_where_chooses_one_of_two_meetings():
    assert bets(TWICE, where={"id": "b"}) == RESULT


@pytest.mark.parametrize(
    ("column", "whole", "part"),
    [
        ("period", "Full Time", "1st Half"),
        ("period", "0", "1"),
        ("periodID", "game", "reg"),
        ("half", "", "2"),
        ("scope", "match", "Q1"),
        ("Abschnitt", "FT", "1H"),
        ("title", "Will the Owls score?", "Will the Owls score in the first half?"),
        ("event_ticker", "KXEPLGOAL-24MAR01OWLFOX", "KXEPL1HGOAL-24MAR01OWLFOX"),
    ],
)
def test_a_part_of_the_game_is_left_out_unless_it_is_chosen(column, whole, part):
    sheet = f"team,market,line,odds,{column} | Owls,goals,0.5,1.3,{whole} | Owls,goals,0.5,2,{part}"
    assert (bets(sheet), len(lined(sheet).unmatched)) == ({"over 0.5": 1.3}, 1)
    assert bets(sheet, where={column: part}) == {"over 0.5": 2}


@pytest.mark.parametrize(
    "markets",
    [
        {"h2h_lay": [("Owls", 2.02), ("Foxes", 4.0), ("Draw", 3.8)]},
        {"h2h_h1": [("Owls", 2.6), ("Draw", 2.1)]},
        {"spreads_1st_5_innings": [("Owls", 1.9, -0.5)]},
        {"totals_q1": [("Over", 1.9, 0.5)]},
        {"btts": [("Yes", 1.9), ("No", 1.9)]},
        {"double_chance": [("Owls or Draw", 1.3), ("Foxes or Draw", 1.9)]},
        {"correct_score": [("1-0", 7), ("2-1", 9)]},
    ],
)
def test_a_market_that_no_condition_expresses_is_listed(markets):
    sheet, alias = [game(h2h=H2H, **markets)], {"totals": "owls.goals+foxes.goals"}
    assert bets(sheet, alias=alias) == RESULT
    [listed] = lined(sheet).unmatched
    assert next(iter(markets)) in listed


def test_a_results_description_may_name_a_half():
    sheet = "market,name,description,price | h2h,Owls,,2 | h2h,Owls,1st Half,2.6"
    assert bets(sheet) == {"over 0": 2}


@pytest.mark.parametrize(
    ("column", "back", "lay"), [("side", "BACK", "LAY"), ("is_lay", "no", "yes")]
)
def test_a_column_may_say_back_or_lay(column, back, lay):
    rows = f"Match Odds,Owls,{back},2 | Match Odds,Owls,{lay},2.02"
    assert bets(f"market,runner,{column},price | {rows}") == {"over 0": 2}


@pytest.mark.parametrize(
    ("columns", "cells", "options", "wanted"),
    [
        ("line", "2-3", {}, "min 2 max 3"),
        ("line", "between 2 and 3", {}, "min 2 max 3"),
        ("line", "exactly 2", {}, "min 2 max 2"),
        ("strike,cap", "1.5,3.5", {}, "min 1.5 max 3.5"),
        ("lower,upper", "2,3", {}, "min 2 max 3"),
        ("min,max", "2,", {}, "over 1.5"),
        ("side,line,max", "over,1.5,500", {}, "over 1.5"),
        ("strike,yes_sub_title", "2,2 to 3", {}, "min 2 max 3"),
        ("floor_strike,cap_strike", "1.5,3.5", {"line": "floor_strike"}, "min 1.5 max 3.5"),
        ("strike_type,floor_strike,cap_strike", "between,2,3", {}, "min 2 max 3"),
        ("strike_type,floor_strike,cap_strike", "greater,2,", {}, "over 2.5"),
        ("strike_type,floor_strike,cap_strike", "greater_or_equal,2,", {}, "over 1.5"),
        ("strike_type,floor_strike,cap_strike", "less,,2", {}, "under 1.5"),
        ("side,line", "under,1.5", {}, "under 1.5"),
    ],
)
def test_a_contract_has_the_bounds_that_it_states(columns, cells, options, wanted):
    assert bets(f"team,market,{columns},yes_ask | Owls,goals,{cells},40", **options) == {
        wanted: 2.5
    }


def test_a_no_on_a_range_is_listed():
    board = lined("team,market,line,yes_ask,no_ask | Owls,goals,2-3,40,62")
    assert [item["id"] for item in board["conditions"]] == ["always", "owls_goals_2_to_3"]
    assert "a no on a range" in board.unmatched[0]


def test_a_contract_on_decimals_keeps_its_own_bound():
    table = pa.table({"high": [69.7, 70.0, 71.2]})
    board = {"samples": table, "conditions": [{"id": "warm", "of": "high", "min": 0}]}
    found = bets("market,line,yes_ask,no_ask | high,70+,50,80", board)
    assert found == {"min 70": 2, "under 70 push lose": 1.25}


@pytest.mark.parametrize(
    ("columns", "first", "second", "wanted"),
    [
        ("yes_ask,no_ask", "80,25", "4,100", [1.25, 4, 25]),
        ("yes_ask,no_ask", "0.80,0.25", "0.04,1.00", [1.25, 4, 25]),
        ("yes_ask,no_ask", "0.8,0.25", "0,1", [1.25, 4]),
        ("yes_ask,no_ask", "$0.80,$0.25", "$0.04,$1.00", [1.25, 4, 25]),
        ("yes_ask,no_ask", "0.80 $,0.25 $", "0.04 $,1.00 $", [1.25, 4, 25]),
        ("yes_ask,no_ask", "0.5,0.5", "0.008,0.995", [2, 2, 125, 1.005025]),
        ("yes_ask,no_ask", "50,50", "0.8,99.5", [2, 2, 125, 1.005025]),
        ("yes_price,no_price", "80,25", "4,-", [1.25, 4, 25]),
        ("yes_price,no_price", "1.25,4", "25,1.0", [1.25, 4, 25]),
        ("yes_ask,yes_ask_dollars", "80,0.8000", "1,0.0010", [1.25, 1000]),
        ("over_odds,under_odds", "-110,105", "900,0", ["-110", "+105", "+900"]),
    ],
)
def test_an_ask_of_nothing_or_everything_is_no_offer(columns, first, second, wanted):
    sheet = f"team,market,line,{columns} | Owls,goals,1+,{first} | Owls,goals,5+,{second}"
    assert list(bets(sheet.replace("1+", "0.5").replace("5+", "4.5")).values()) == wanted


def test_a_side_that_is_no_longer_offered_loses_its_old_odds():
    head = "team,market,line,yes_ask,no_ask | Owls,goals,5+,"
    board = lined(head + "4,100", lined(head + "5,96"))
    assert board.event["odds"] == {"owls_goals_over_4.5": 25, "owls_goals_under_4.5": None}
    assert "odds" not in board["conditions"][2]


def test_a_sheet_may_be_compressed_bytes():
    sheet = json.dumps([game(h2h=H2H)]).encode()
    assert add_lines(match(), gzip.compress(sheet)) == lined([game(h2h=H2H)])

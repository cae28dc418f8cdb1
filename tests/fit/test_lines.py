import pytest

from jointrank import BadInput
from jointrank.fit.lines import add_lines
from jointrank.fit.readers.offer_columns import LineFormat
from jointrank.fit.readers.offers import read_lines

HEADER = "player,market,side,line,odds\n"
PLAYERS = ["nikola_jokic", "PJ Washington", "Søren Đurić", "tim_hardaway_jr"]
BOARD = {
    "steps": 1,
    "start": {"phase": "p"},
    "inputs": [{"id": name} for name in PLAYERS],
    "moves": [
        {"phase": "p", "weight": 1, "next": None, "credit": {f"{n}.points": 2, f"{n}.rebounds": 1}}
        for n in PLAYERS
    ],
    "conditions": [{"id": "own", "of": "level", "min": 0}],
}


@pytest.fixture
def add(tmp_path):
    def add(rows, board=BOARD, header=HEADER, replace=False, notes=None, **form):
        path = tmp_path / "odds.csv"
        path.write_text(header + rows, encoding="utf-8")
        notes = [] if notes is None else notes
        return add_lines(board, read_lines(path, LineFormat(**form), notes), notes, replace)

    return add


@pytest.fixture
def odds(add):
    def odds(*cells, **form):
        rows = "".join(f"nikola_jokic;points;over;{n},5;{cell}\n" for n, cell in enumerate(cells))
        board = add(rows, header=HEADER.replace(",", ";"), **form).board
        assert board["conditions"][1]["over"] == 0.5
        return [condition["odds"] for condition in board["conditions"][1:]]

    return odds


def test_a_line_becomes_a_condition(add):
    added = add("Nikola Jokić,player_points_rebounds,Under,40.5,-110\n")
    assert added.board["conditions"][1] == {
        "id": "nikola_jokic_points_rebounds_under_40.5",
        "of": ["nikola_jokic.points", "nikola_jokic.rebounds"],
        "under": 40.5,
        "odds": "-110",
    }
    assert len(BOARD["conditions"]) == 1


def test_every_form_of_odds(odds):
    cells = ["+150", "\u2212110", "(120)", "+1,200", "2,5", "1.909", "5/2", "6-4", "Evens"]
    assert odds(*cells) == ["+150", "-110", "-120", "+1200", 2.5, 1.909, "5/2", "6/4", "1/1"]


def test_bare_numbers_beside_negative_ones_are_american(odds):
    assert odds("150", "-110", "100.0") == ["+150", "-110", "+100"]


@pytest.mark.parametrize(
    "cells", [("150",), ("150", "2.5"), ("150", "-110", "2.5"), ("1.5e2",), ("1.200", "-1.500")]
)
def test_other_bare_numbers_are_never_guessed(odds, cells):
    with pytest.raises(BadInput, match=r"line 2: .*--odds-format american"):
        odds(*cells)


@pytest.mark.parametrize(
    ("form", "expected"), [("american", "+150"), ("decimal", 150), ("fractional", "150/1")]
)
def test_the_flag_settles_a_bare_number(odds, form, expected):
    assert odds("150", odds_format=form) == [expected]


@pytest.mark.parametrize("cell", ["", "n/a", "nan", "0.9", "-50", "+1.5", "5/0", "05-Feb"])
def test_bad_odds_are_reported_by_line(odds, cell):
    with pytest.raises(BadInput, match="line 3: the price is"):
        odds("2", cell)


def test_a_comma_that_may_mark_thousands_is_refused(add):
    with pytest.raises(BadInput, match="decimals or thousands"):
        add('nikola_jokic,points,over,"1,250",2\n')


@pytest.mark.parametrize(
    ("name", "player"),
    [
        ("NIKOLA JOKIC", 0),
        ("Nikola Jokic\u0301", 0),
        ("P.J. Washington", 1),
        ("Soren Duric", 2),
        ("Tim Hardaway", 3),
    ],
)
def test_names_match_whatever_their_accents_and_case(add, name, player):
    condition = add(f"{name},Points,O,1,2\n").board["conditions"][1]
    assert condition["of"] == f"{PLAYERS[player]}.points"


def test_what_does_not_match_is_listed_and_never_guessed(add):
    names = ["Nikola Jovic,points", "Tim Hardaway Sr.,points", "Nikola Jokic,points_steals"]
    added = add("".join(f"{name},over,1,2\n" for name in [*names, *names, ",level"]))
    assert added.new == 1
    assert [text.split(" (")[0] for text in added.unmatched] == [
        "'Nikola Jovic'",
        "'Tim Hardaway Sr.'",
        "'points_steals' for 'Nikola Jokic'",
    ]


def test_aliases_rename_names_and_markets(add):
    added = add(
        "The Joker,PTS,over,1,2\n", alias=[("the joker", "Nikola Jokic"), ("pts", "points")]
    )
    assert added.board["conditions"][1]["of"] == "nikola_jokic.points"


def test_a_sheet_with_no_match_is_an_error(add):
    with pytest.raises(BadInput, match=r"no line matches.*'Nobody'"):
        add("Nobody,points,over,1,2\n")


def test_a_second_sheet_reprices_and_replace_drops_the_rest(add):
    first = add("nikola_jokic,points,over,1,2\n").board
    second = add("nikola_jokic,points,over,1.0,3\n", first, replace=True)
    assert (second.new, second.repriced) == (0, 1)
    assert second.board["conditions"] == [first["conditions"][1] | {"odds": 3}]


def test_where_chooses_among_repeats(add):
    rows = "nikola_jokic,points,over,1,2,Acme\nnikola_jokic,points,over,1,3,Other\n"
    header, notes = HEADER.replace("odds", "odds,book"), []
    assert add(rows, header=header, notes=notes).board["conditions"][1]["odds"] == 3
    assert "Repeats at other odds: 1" in " ".join(notes)
    assert add(rows, header=header, where=[("book", "acme")]).board["conditions"][1]["odds"] == 2


def test_a_line_on_an_input_that_is_out_is_pointed_out(add):
    notes, board = [], BOARD | {"inputs": [{"id": "nikola_jokic", "value": "out"}]}
    add("nikola_jokic,points,over,1,2\n", board, notes=notes)
    assert "has 'nikola_jokic' out" in " ".join(notes)


def test_many_lines_stay_within_the_limits(add):
    def rows(count):
        return "".join(f"nikola_jokic,points,over,{n},2\n" for n in range(count))

    assert add(rows(255)).board["combinations"] == [{"size": 2}, {"size": 3}]
    with pytest.raises(BadInput, match="257 conditions"):
        add(rows(256))

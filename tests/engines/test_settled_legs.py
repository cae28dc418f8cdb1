"""Tickets with legs that have their results already."""

import pytest
from support.service_rig import dice

from jointrank import BadInput, Scanner
from jointrank.reference.plain.tickets import PlainTickets

WON, LOST, VOID = {"result": "won"}, {"result": "lost"}, {"result": "void", "odds": 2}
LINE = {"of": "ann.n", "over": 3, "odds": 2.5}


@pytest.fixture(scope="module")
def scanner(cpu_engine):
    unsure = [{"value": 1, "chance": 0.6}, {"value": "out", "chance": 0.4}]
    with Scanner(dice(paths=100), engine=cpu_engine, name="dice") as opened:
        opened.apply({"inputs": {"ann": unsure}})
        yield opened


@pytest.mark.parametrize("scratch", ["void", "drop"])
def test_they_agree_with_plain_python(scanner, scratch):
    lists = [[WON], [LOST], [VOID], [WON, VOID], [VOID, VOID], [LOST, LINE], [VOID, LINE]]
    lists += [[WON, LINE], [WON, VOID, LINE, "high"]]
    tickets = [{"legs": legs, "odds": odds} for legs in lists for odds in (1.5, 12)]
    request = {"tickets": tickets, "scratch": scratch, "precision": 0.1}
    wanted = PlainTickets({"dice": scanner.board()}).price(request | {"board": "dice"})
    for result, exact in zip(scanner.tickets(**request).results, wanted, strict=True):
        found = result.model_dump(exclude_unset=True)
        assert (found.pop("warnings"), found.pop("paths")) == ([], exact.pop("paths"))
        assert found == pytest.approx(exact)


def test_they_leave_the_price_of_the_rest(scanner):
    lists = (["high"], ["high", WON], ["high", VOID], ["high", LOST])
    alone, won, void, lost = scanner.tickets([{"legs": legs, "odds": 6} for legs in lists]).results
    assert won == alone and void.price == alone.price
    assert void.edge == pytest.approx(3 * alone.price - 1) and (lost.price, lost.edge) == (0, -1)


@pytest.mark.parametrize(
    ("ticket", "words"),
    [
        ({"legs": [{"result": "void"}]}, "legs[0]: a void leg needs its `odds`"),
        ({"legs": [{"result": "win"}]}, "legs[0].result: must be 'won', 'lost' or 'void'"),
        ({"legs": [LINE | WON]}, "give exactly one of"),
        ({"legs": ["high"], "given": [WON]}, "given[0].result: "),
        ({"legs": [{"legs": ["high", WON], "at_least": 1}]}, "legs[0].legs[1].result: "),
    ],
)
def test_a_misplaced_one_is_refused(scanner, ticket, words):
    assert words in scanner.tickets([ticket]).results[0].error.detail


def test_a_board_cannot_be_given_one(scanner):
    with pytest.raises(BadInput, match="result: only a ticket's own leg"):
        scanner.what_if({"given": {"done": WON}})

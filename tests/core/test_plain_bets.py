"""Bets that are read all at once must mean what they do when their models read them in turn."""

import json
import uuid

import numpy as np
import pytest

from jointrank import BadInput
from jointrank.board.reading import read_json
from jointrank.questions.exposure.reading import ExposureRequest
from jointrank.questions.tickets import writing
from jointrank.questions.tickets.plain import NotPlain, PlainReader
from jointrank.questions.tickets.reading import TicketList, TicketRequest

LINE = {"of": "ann.n", "over": 3}
TAIL = {"of": "level", "beyond": 0.9}
GROUP = {"legs": [LINE, LINE | {"over": 4}], "at_least": 1, "board": "other"}
TICKET = {"legs": ["high", LINE, GROUP], "odds": "+250"}
POSITION = {"legs": [LINE, {"result": "won"}], "odds": 2.5, "stake": -10, "id": "a:é"}
OUT = {"dice": {"inputs": {"ann": "out"}}}
USUAL = [
    (TicketRequest, {"tickets": [TICKET, {"legs": [LINE]}], "precision": 0.1, "events": OUT}),
    (TicketRequest, {"tickets": [TICKET, TICKET | {"given": [TAIL, "high"]}, TICKET]}),
    (ExposureRequest, {"positions": [POSITION] * 2, "candidates": [POSITION], "limit": 5}),
]
CHANGES = [
    *({"legs": legs} for legs in ([], "high", {"high": 1}, ["high"] * 33, [7], [{"of": "x"}])),
    {"legs": [GROUP | {"legs": [LINE] * 40}]},
    *({"given": given} for given in ([], None, [TAIL, TAIL], [{"result": "won"}], ["high"])),
    *({"odds": odds} for odds in (None, True, 1, -110, "110", 10**30)),
    *({"stake": stake} for stake in (None, True, "1", 1e14, 1.1e14)),
    *({"id": name} for name in (None, "", 1, "x" * 129, "\ud800", "a\nb")),
    {"ods": 2},
]
ONLY_IN_PYTHON = [
    *({"legs": legs} for legs in (("high",), [LINE | {"over": np.float32(2.1)}])),
    *({"odds": odds} for odds in (np.float64(2), np.int64(2), float("nan"))),
    *({"stake": stake} for stake in (np.float32(1.1), float("nan"))),
    {"id": uuid.UUID(int=1)},
]


def meaning(read, source):
    try:
        request = read(source)
    except BadInput as error:
        return type(error), str(error)
    legs = [(each.board, each.leg, each.is_given) for each in request.legs]
    bets = [
        ([legs[n] for n in request.entries_of(bet)], len(request.given_of(bet)), odds)
        for bet, odds in enumerate(request.odds)
    ]
    errors = {number: str(error) for number, error in request.errors.items()}
    others = [getattr(request, name, None) for name in ("ids", "stakes", "precision")]
    return bets, errors, others, request.boards, request.size, request.rules.events


def by_models(kind, source):
    def refuse(*_):
        raise NotPlain

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PlainReader, "bets", refuse)
        return meaning(lambda it: kind(read_json(it) if type(it) is bytes else it), source)


def changed(kind, change):
    if kind is TicketRequest:
        return {"board": "dice", "tickets": [TICKET, TICKET | change]}
    return {"board": "dice", "positions": [POSITION], "candidates": [POSITION | change]}


@pytest.mark.parametrize(("kind", "fields"), USUAL)
@pytest.mark.parametrize("indent", [None, 1])
def test_usual_bets_need_no_model(monkeypatch, kind, fields, indent):
    document = {"board": "dice"} | fields
    body, wanted = (
        json.dumps(document, indent=indent, ensure_ascii=False),
        by_models(kind, document),
    )
    monkeypatch.delattr(TicketList, "_read_in_turn")
    assert meaning(kind, kind.plain.document(body.encode())) == meaning(kind, document) == wanted


@pytest.mark.parametrize("kind", [TicketRequest, ExposureRequest])
def test_unusual_bets_are_left_to_the_models(kind):
    for change in CHANGES + ONLY_IN_PYTHON:
        document = changed(kind, change)
        assert meaning(kind, document) == by_models(kind, document), change
    for change in CHANGES:
        body = json.dumps(changed(kind, change)).replace("\\u00e9", "é").encode()
        assert meaning(kind.from_json, body) == by_models(kind, body), change


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        *(
            (b'"%b":' % key, b'"%b": %b, "%b":' % (key, value, key), "appears twice")
            for key, value in [
                (b"tickets", b"[]"),
                (b"odds", b"2"),
                (b"over", b"1"),
                (b"ann", b"1"),
            ]
        ),
        (b'"odds":', b'"odd\\u0073": 2, "odds":', "appears twice"),
        (b'"precision"', b'"precison"', "did you mean 'precision'"),
        (b"ann.n", b"\xff", "not UTF-8"),
        (b"+250", b"\xff", "not UTF-8"),
        (b'"high"', b"[" * 9999 + b"]" * 9999, "nested too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_a_fault_anywhere_in_the_text_fails_the_request(old, new, words):
    body = json.dumps({"board": "dice"} | USUAL[0][1]).encode().replace(old, new, 1)
    with pytest.raises(BadInput, match=words):
        TicketRequest.from_json(body)


def test_the_text_around_the_figures_is_written_as_it_is():
    forms = [writing.fixed_form({"error": "100%b"}), writing.priced_form((("a", 64),), ("5%",))]
    figures = np.array([[0.5] * 9, [1e-7, *[np.nan] * 7, 1.0]])
    answer = json.loads(writing.reply({"warnings": ["%s"]}, forms, figures))
    bad, good = answer["results"]
    assert (answer["warnings"], bad, good["warnings"]) == (["%s"], {"error": "100%b"}, ["5%"])
    assert (good["price"], good["edge"], good["stands"], good["paths"]) == (
        1e-7,
        None,
        1,
        {"a": 64},
    )

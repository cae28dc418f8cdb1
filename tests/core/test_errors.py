"""An error names the field, the value and the remedy."""

import pytest
from support.small_board import bent, refusal, small_board

import jointrank
from jointrank import BadInput, Event, JointrankError
from jointrank.board.models import Query
from jointrank.units import decimal_odds

QUOTE = {"conditions": ["ahead", "slow"], "odds": 3}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("format", 2, "format: must be 1 (got 2)"),
        ("step", 3, "step: unknown field; did you mean 'steps'?"),
        ("moves.1.wieght", 3, "moves[1].wieght: unknown field; did you mean 'weight'?"),
        ("start", {}, "start.phase: missing; this field is required"),
        ("start", [], "start: must be an object (got [])"),
        ("start.phase", "Play", "start.phase: unknown phase 'Play'; did you mean 'play'?"),
        ("start.counters", {"ann.win": 1}, "unknown counter 'ann.win'; did you mean 'ann.wins'?"),
        ("moves.0.by", "anne", "moves[0].by: unknown input 'anne'; did you mean 'ann'?"),
        ("moves.0.by", None, "moves[0].by: must be text (got null)"),
        ("moves.0.next", "zzz", "moves[0].next: unknown phase 'zzz'; use one of 'play'"),
        ("moves.0.weight", {"lat": 1}, "unknown regime 'lat'; did you mean 'late'?"),
        ("moves.2.retire", True, "moves[2].retire: true needs a `by`"),
        ("moves.2.credit", {"clock": 1}, "moves[2].credit: a counter cannot be called 'clock'"),
        ("inputs.1.id", "ann", "'ann' is defined twice"),
        ("inputs.1.id", "", "inputs[1].id: a name has 1 to 128 characters"),
        ("inputs.0.value", "OUT", "or \"out\" (got 'OUT')"),
        ("inputs.0.value", [{"value": 1}], "option 0 needs both a value and a chance"),
        ("inputs.0.value", [{"value": 1, "chance": 0}], "the chance of option 0 is 0, but"),
        ("inputs.0.value", [{"value": 1, "chanse": 1}], "did you mean 'chance'?"),
        ("effects.0.input", "ann", "effects[0].input: 'ann' is also `without`"),
        ("regimes.0.level", [1], "regimes[0].level: must be [low, high]"),
        ("conditions.1.id", "ann_hot", "'ann_hot' is defined twice"),
        ("conditions.0.id", "!x", 'conditions[0]: an id cannot start with "!"'),
        ("conditions.0", {"id": "x", "of": "level"}, "give at least one of min, max, over"),
        ("conditions.0.of", ["ann.wins"] * 2, "'ann.wins' is listed twice"),
        ("conditions.0.of", ["level"], "conditions[0].of: unknown counter 'level'"),
        ("conditions.0.needs", None, "conditions[0].needs: cannot be null"),
        ("conditions.0.needs", ["ann", "ann"], "'ann' is listed twice"),
        ("conditions.0.odds", -110, 'quote American odds, as in "-110"'),
        ("combinations", [{"size": 2}] * 2, "combinations[1].size: 2 has a family already"),
        ("combinations", [{"size": 2, "from": None}], "combinations[0].from: cannot be null"),
        ("combinations", [{"size": 2, "form": []}], "did you mean 'from'?"),
        ("exclude", [["ahead", "slw"]], "exclude[0]: unknown condition 'slw'"),
        ("quotes", [QUOTE, {**QUOTE, "conditions": ["slow", "ahead"]}], "is quoted twice"),
        ("payout", "sum", "payout: must be 'quotes' or 'product' (got 'sum')"),
    ],
)
def test_board_errors(place, value, message):
    assert message in refusal(bent(place, value))


@pytest.mark.parametrize("document", [None, [], "board", 3])
def test_a_board_is_an_object(document):
    assert refusal(document).startswith("the board: must be an object")


@pytest.mark.parametrize("text", ["\ud800", "a\n\x1b[2J", "x" * 100_000])
@pytest.mark.parametrize(
    "build",
    [
        lambda text: small_board(**{text: 1}),
        lambda text: bent("payout", text),
        lambda text: bent("start.phase", text),
        lambda text: bent("start.counters", {text: 1}),
        lambda text: bent("moves.0.weight", {text: 1}),
        lambda text: bent("moves.0.credit", {text: -1}),
        lambda text: bent("conditions.0.odds", text),
        lambda text: bent("inputs.0.value", [{text: 1}]),
    ],
)
def test_odd_text_gives_a_short_printable_message(build, text):
    message = refusal(build(text))
    assert message.isprintable()
    assert len(message) < 600


@pytest.mark.parametrize("field", ["inputs", "odds", "quotes", "start", "id", "if_version"])
def test_no_field_of_an_event_is_null(field):
    with pytest.raises(BadInput, match=rf"^{field}: .*null"):
        Event.check({field: None})


def test_a_misspelling_inside_a_query_is_matched_at_its_own_depth():
    with pytest.raises(BadInput, match=r"event\.start\.clok: unknown field; did you mean 'clock'"):
        Query.check({"combinations": [], "event": {"start": {"clok": 1}}})


@pytest.mark.parametrize(
    ("odds", "wanted"),
    [
        (2.5, 2.5),
        (150, 150),
        (1.0000004, 1.0000004),
        ("+135", 2.35),
        ("+100", 2),
        ("-100", 2),
        ("-110", 21 / 11),
        ("+221200", 2213),
        ("-100000000", 1.000001),
        ("5/2", 3.5),
        ("1/3", 4 / 3),
        ("999999999999999/1", 1e15),
    ],
)
def test_odds(odds, wanted):
    assert decimal_odds(odds) == wanted


@pytest.mark.parametrize(
    "odds",
    [
        *(1, 1.1e15, 0, -2, True, None, "+99", "-99", "+" + "9" * 18, "-" + "9" * 18, "150", "2.5"),
        *(
            "0/1",
            "1/0",
            "1000000000000000/1",
            "-5/2",
            "+150\n",
            "",
            "+\u0661\u0665\u0660",
            "+" + "9" * 5000,
        ),
    ],
    ids=lambda odds: ascii(odds)[:20],
)
def test_bad_odds(odds):
    with pytest.raises(ValueError, match="odds"):
        decimal_odds(odds)


def test_the_public_names_exist_and_errors_share_one_root():
    assert jointrank.__all__ == sorted(set(jointrank.__all__))
    public = {name: getattr(jointrank, name) for name in jointrank.__all__}
    assert {"Scanner", "Board", "Event", "Answer", "BadInput", "Budgets"} <= public.keys()
    classes = [value for value in public.values() if isinstance(value, type)]
    errors = [kind for kind in classes if issubclass(kind, Exception)]
    assert all(issubclass(kind, JointrankError) for kind in errors)
    assert len({kind.slug for kind in errors}) == len(errors)

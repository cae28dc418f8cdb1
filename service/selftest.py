"""Check that independent implementations give the same integers.

Every engine works through the same questions on the example boards, and plain Python joins in on
reduced ones. Some checks also put one question to each engine in two ways.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.answers import Check, SelfTest
from jointrank.board.budgets import Budgets
from jointrank.board.compiled import CLOCK, CompiledBoard, State
from jointrank.board.compiler import compile_board
from jointrank.board.models import MAX_TOP, Event
from jointrank.board.reading import example_board
from jointrank.board.sources.moves import moves_of
from jointrank.board.sources.table import SampleBoard
from jointrank.board.state import apply_event, board_document, initial_state, with_out
from jointrank.engine.protocol import (
    LEAST,
    MASS,
    STRIDE,
    THRESHOLDS,
    Distributions,
    Engine,
    Prices,
    Questions,
    Ranking,
    Resident,
    followups,
)
from jointrank.engine.resolving import other_inputs, resolve_query
from jointrank.engine.sample import Sample
from jointrank.errors import JointrankError
from jointrank.model.trace import trace
from jointrank.pricing.combinations import price_questions
from jointrank.questions.needs import drive
from jointrank.questions.tickets.pricing import tickets
from jointrank.questions.tickets.reading import TicketRequest
from jointrank.reference import PlainEngine
from jointrank.reference.plain.tickets import PlainTickets
from jointrank.samples.columns import Columns
from jointrank.samples.keeping import keep
from jointrank.version import NamedBoard, Version

Evidence = dict[str, NDArray[Any]]
Question = Callable[["_Subject"], Evidence]


class _Subject(NamedTuple):
    """An engine with a board loaded."""

    engine: Engine
    resident: Resident
    board: CompiledBoard
    state: State

    @property
    def is_plain(self) -> bool:
        """Say whether this is the plain Python engine, which is slow and so is asked in one way."""
        return isinstance(self.engine, PlainEngine)


class _Mismatch(Exception):
    """Two answers that should be equal are not."""


_PLAIN = "plain"
_THRESHOLDS = 64
_IN_OR_OUT = [{"value": 1, "chance": 0.6}, {"value": "out", "chance": 0.4}]
_SEVEN_VALUES = [{"value": n / 3, "chance": (n + 1) / 28} for n in range(7)]
_EFFECTS = [{"without": "s01", "input": "s02", "factor": 1.7}]
_SCALES = {"nikola_jokic.points": 1.3, "level": 0.9}
_QUARTER = {"of": "nikola_jokic.rebounds", "under": 13.25, "odds": 1.9}
_DUEL = {"of": {"nikola_jokic.assists": 2, "naz_reid.points": -1}, "over": 0}
_LANDING = [
    {"id": "whole", "of": "nikola_jokic.threes", "over": 1, "odds": 2.4},
    {"id": "half won", "of": "naz_reid.threes", "under": 2.25, "odds": 1.9},
    {"id": "thirds", "of": {"nikola_jokic.assists": 1 / 3, "level": 0.1}, "over": 3, "odds": 2},
]
_KNOWN = {"duel": {"of": "level", "over": -12}, "not whole": "!thirds"}
_TAIL = {"tail": {"of": "anthony_edwards.points", "beyond": 0.7}}
_TICKETS = {
    "board": "board",
    "push": "drop",
    "scratch": "drop",
    "tickets": [
        {"legs": [_QUARTER, _DUEL], "odds": 3},
        {
            "legs": [{"legs": [_DUEL, {"of": "level", "min": 1}], "at_least": 1}],
            "given": [_QUARTER],
        },
    ],
}
_MODEL = """
def path(random, drift=0.1, skill={"ann": 1.0, "bob": 1.5}):
    level, count, wins = 0.0, 0, {name: 0 for name in skill}
    while count < 12 and level < 3:
        level += random.normal(drift) + random.standard_t(5) / (1 + random.pareto(3))
        level -= random.lognormal(-1, 0.5) * random.beta(2, 3) - random.weibull(2) % 0.3
        times = {name: random.gamma(2, 1 / skill[name]) for name in skill}
        wins[min(times, key=times.get)] += random.binomial(3, random.uniform(0.1, 0.3))
        count += random.poisson(random.choice([0.5, 2, 14])) // random.integers(1, 4)
    return {"level": level, "count": count, "wins": wins, "wait": random.exponential(2, size=3)}
"""


def run_selftest(engines: Sequence[Engine]) -> SelfTest:
    """Compare `engines` with each other and with plain Python. It blocks for a few seconds."""
    given: dict[str, Engine] = {}
    for engine in engines:
        given[f"{engine.name}{len(given) + 1}" if engine.name in given else engine.name] = engine
    everyone = {**given, _PLAIN: PlainEngine()}
    faults: dict[str, str] = {}
    checks = []
    for reduced in (True, False) if len(given) > 1 else (True,):
        for name, document, inputs, question in _plan(reduced):
            board, state = compile_board(document)
            state = apply_event(board, state, Event(inputs=inputs))
            answer = functools.partial(_answer, board, state, question)
            title = f"{name}, {board.paths:,} paths"
            checks.append(_check(title, everyone if reduced else given, answer, faults))
    return SelfTest(ok=all(check.ok for check in checks), engines=list(everyone), checks=checks)


def _plan(reduced: bool) -> Iterator[tuple[str, Any, dict[str, Any], Question]]:
    """Yield each check's name, board, input values and question."""

    def example(name: str, few_paths: int, paths: int = 10_000, **when_reduced: Any) -> Any:
        changes = {"paths": few_paths, "rank": {"caution": 0.5}, **when_reduced}
        return example_board(name) | (changes if reduced else {"paths": paths})

    pairs = [{"size": 2}]
    yield "servers: one scenario", example("servers", 70), {}, _rankings
    yield "servers: an input out", example("servers", 21), {"s03": "out"}, _rankings
    yield "servers: two scenarios", example("servers", 17), {"s02": _IN_OR_OUT}, _rankings
    seven = example("servers", 9, 2_000, combinations=pairs)
    yield "servers: seven scenarios", seven, {"s01": _SEVEN_VALUES}, _rankings
    game = example("basketball", 19, combinations=pairs) | {"payout": "product"}
    yield "basketball: an input out", game, {"jamal_murray": "out"}, _rankings
    landing = game | {"conditions": _LANDING + game["conditions"][:5], "rank": {"by": "edge"}}
    yield "basketball: lines that land", landing, {"naz_reid": _IN_OR_OUT}, _rankings
    if not reduced:  # the plain engine takes no `given` and no weights
        yield (
            "basketball: what is known",
            landing | {"given": _KNOWN},
            {"naz_reid": _IN_OR_OUT},
            _rankings,
        )
        weighted = landing | {"given": _KNOWN | _TAIL, "weight": {"log": "naz_reid.threes"}}
        yield "basketball: weights and a tail", weighted, {"naz_reid": _IN_OR_OUT}, _rankings
    yield "basketball: news that adds scenarios", game, {"naz_reid": _IN_OR_OUT}, _as_an_event
    yield "servers: 255 subsets", example("servers", 17, 250), {"s02": _IN_OR_OUT}, _subsets
    cascaded = example("servers", 7, 100, combinations=pairs) | {"effects": _EFFECTS}
    question = functools.partial(_cascade, inputs=2 if reduced else 15)
    yield "servers: cascade", cascaded, {}, question
    yield (
        "basketball: distributions",
        example("basketball", 11),
        {"naz_reid": _IN_OR_OUT},
        _distributions,
    )
    scaled = example("basketball", 7, 1000, combinations=pairs) | {"scales": _SCALES}
    yield "basketball: scales and tickets", scaled, {"naz_reid": _IN_OR_OUT}, _tickets
    yield (
        "basketball: its paths as a table",
        example("basketball", 13, combinations=pairs),
        {},
        _table,
    )
    yield "a model: every distribution", _model_board(reduced), {"drift": -0.25}, _model


def _model_board(reduced: bool) -> Any:
    conditions = [
        {"id": "ahead", "of": "level", "over": 0.5},
        {"id": "busy", "of": "count", "min": 12},
        {"id": "first", "of": "ann.wins", "min": 1},
        {"id": "sum", "of": {"level": 0.5, "count": -1}, "under": -11},
    ]
    paths = 70 if reduced else 10_000
    return {"model": _MODEL, "paths": paths, "conditions": conditions, "rank": {"caution": 0.5}}


def _answer(board: CompiledBoard, state: State, question: Question, engine: Engine) -> Evidence:
    with contextlib.closing(engine.load(board, urgent=False)) as resident:
        return question(_Subject(engine, resident, board, state))


def _check(
    name: str,
    engines: dict[str, Engine],
    answer: Callable[[Engine], Evidence],
    faults: dict[str, str],
) -> Check:
    """Put one question to every engine, and compare the answers.

    An engine that fails is noted in `faults`, and is not asked again.
    """
    answers: dict[str, Evidence] = {}
    problems = [] if len(engines) > 1 else ["there is no second implementation to compare with"]
    for label, engine in engines.items():
        try:
            if label not in faults:
                answers[label] = answer(engine)
        except _Mismatch as mismatch:
            problems.append(f"{label}: {mismatch}")
        except JointrankError as error:
            faults[label] = f"{label} failed: {error}"
    problems += [faults[label] for label in engines if label in faults]
    labels = list(answers)
    for label in labels[:-1]:
        try:
            _compare(answers[label], f"on {label}", answers[labels[-1]], f"on {labels[-1]}")
        except _Mismatch as mismatch:
            problems.append(str(mismatch))
    hashes = {label: _hash(answers[label]) if label in answers else None for label in engines}
    return Check(name=name, ok=not problems, hashes=hashes, detail="; ".join(problems) or None)


def _evidence(title: str, outcome: Ranking | Prices | Distributions) -> Evidence:
    return {
        f"{title} {field}": (
            np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value, "<i8")
        )
        for field, value in outcome._asdict().items()
        if value is not None and field != "basis"
    }


def _hash(evidence: Evidence) -> str:
    return hashlib.sha256(b"".join(values.tobytes() for values in evidence.values())).hexdigest()


def _compare(ours: Evidence, here: str, theirs: Evidence, there: str) -> None:
    if unpaired := sorted(ours.keys() ^ theirs.keys()):
        raise _Mismatch(f"{unpaired[0]} is missing {there if unpaired[0] in ours else here}")
    for name, one in ours.items():
        other = theirs[name]
        if one.shape != other.shape:
            raise _Mismatch(f"{name} has shape {one.shape} {here} but {other.shape} {there}")
        if len(differing := np.argwhere(one != other)):
            at = tuple(differing[0].tolist())
            raise _Mismatch(f"{name}{list(at) or ''} is {one[at]} {here} but {other[at]} {there}")


def _rankings(subject: _Subject) -> Evidence:
    """Rank at top 5, top 100 and in full with masks, both afresh and from a sample."""
    resident, board, state = subject.resident, subject.board, subject.state
    whole = resident.scan(state, board.rank._replace(top=MAX_TOP), True, sample := Sample())
    if not subject.is_plain:
        again = resident.scan(state, board.rank._replace(top=MAX_TOP), True, sample)
        _compare(_evidence("list", whole), "afresh", _evidence("list", again), "from its sample")
    evidence = _evidence("full list", whole)
    for top in (5, 100):
        if subject.is_plain:
            ranking = whole._replace(rows=whole.rows[:top], masks=None)
        else:
            ranking = resident.scan(state, board.rank._replace(top=top))
        evidence |= _evidence(f"top {top}", ranking)
    return evidence


def _as_an_event(subject: _Subject) -> Evidence:
    """Scan on a resident for events, whose general kernels stand in when the scenarios change."""
    engine, board, state = subject.engine, subject.board, subject.state
    with contextlib.closing(engine.load(board)) as resident:
        if not subject.is_plain:
            resident.scan(initial_state(board), board.rank)
        return _evidence("ranking", resident.scan(state, board.rank, True))


def _subsets(subject: _Subject) -> Evidence:
    """Price all subsets of eight conditions at once, then one at a time, and then on the host."""
    resident, board, state = subject.resident, subject.board, subject.state
    *names, last = board.conditions.names[:8]
    questions = resolve_query(board, state, [[*names, "!" + last]], subsets=True).questions
    together = resident.query(state, questions)
    if not subject.is_plain:
        singles = map(Questions, questions.literals[:, None], questions.quoted[:, None])
        rows = np.concatenate([resident.query(state, single).rows for single in singles])
        _compare({"rows": together.rows}, "as a subset", {"rows": rows}, "asked alone")
        on_host = price_questions(board, state, Sample().planes(resident, state), questions).rows
        _compare({"rows": together.rows}, "on the engine", {"rows": on_host}, "from a sample")
    return _evidence("subsets", together)


def _cascade(subject: _Subject, inputs: int) -> Evidence:
    """Run a cascade, and compare each follow-up with the same what-if."""
    resident, board, state = subject.resident, subject.board, subject.state
    others = other_inputs(board, state, Event())[:inputs]
    rankings, outs = resident.cascade(state, board.rank, others), followups(others)
    if len(rankings) != len(outs):
        raise _Mismatch(f"the cascade has {len(rankings)} follow-ups instead of {len(outs)}")
    evidence: Evidence = {}
    for out, ranking in zip(outs, rankings, strict=True):
        title = f"follow-up {[board.inputs.names[number] for number in out]}"
        evidence |= (ours := _evidence(title, ranking))
        if not subject.is_plain:
            what_if = resident.scan(with_out(board, state, out), board.rank)
            _compare(ours, "in the cascade", _evidence(title, what_if), "as a what-if")
    return evidence


def _distributions(subject: _Subject) -> Evidence:
    """Tabulate every measure, and compare its middle threshold with a query for the same."""
    engine, resident, board, state = subject
    distributions = resident.distributions(state, _THRESHOLDS)
    if not subject.is_plain:
        summary, names = distributions.summary, board.measures
        middle = summary[:, THRESHOLDS] // 2 % _THRESHOLDS
        strides = summary[:, STRIDE].clip(1)
        cuts = ((summary[:, LEAST] // strides + middle) * strides).tolist()
        cuts[CLOCK] /= moves_of(board).ticks
        conditions = [{"id": n, "of": n, "min": cut} for n, cut in zip(names, cuts, strict=True)]
        asking, first = compile_board(
            board.spec.written() | {"conditions": conditions, "combinations": []}
        )
        state = apply_event(asking, first, Event(inputs=dict(state.process.written)))
        with contextlib.closing(engine.load(asking, urgent=False)) as other:
            prices = other.query(
                state, resolve_query(asking, state, [[name] for name in names]).questions
            )
        tabled = {"mass of measure": distributions.table[np.arange(len(names)), middle]}
        queried = {"mass of measure": prices.rows[:, MASS]}
        _compare(tabled, "in its distribution", queried, "in a query")
    return _evidence("distributions", distributions)


def _table(subject: _Subject) -> Evidence:
    """Rank a board of samples made of this board's paths. It must rank as this board does."""
    engine, resident, board, state = subject
    if subject.is_plain:
        return _evidence("ranking", resident.scan(state, board.rank, True))
    values = resident.fetch_values(state, range(len(board.measures)), Sample()).measures

    def column(name: str) -> NDArray[Any]:
        return np.asarray(
            values[board.measures.index(name)][0]
            / (moves_of(board).ticks if name == "clock" else 1)
        )

    table, _ = keep(Columns(board.paths, list(board.measures), [], column))
    document = board_document(board, state) | {"samples": table.id}
    document["inputs"] = [{"id": name} for name in board.inputs.names]
    shared = {field: document[field] for field in SampleBoard.model_fields if field in document}
    stored, state = compile_board(shared, table)
    with contextlib.closing(engine.load(stored, urgent=False)) as other:
        return _evidence("ranking", other.scan(state, board.rank, True))


def _model(subject: _Subject) -> Evidence:
    """Compare a model's measures with Python's own, and its ranking with a table's of them."""
    engine, resident, board, state = subject
    if subject.is_plain:
        traced = [trace(_MODEL, n, inputs=state.process.written) for n in range(board.paths)]
        found = {name: np.array([each[name] for each in traced], float) for name in board.measures}
    else:
        values = resident.fetch_values(state, range(len(board.measures)), Sample()).measures
        found = {name: values[n][0].astype(float) for n, name in enumerate(board.measures)}
        table, _ = keep(Columns(board.paths, list(found), [], found.__getitem__))
        shared = {field: board.spec.written()[field] for field in ("conditions", "rank")}
        stored, first = compile_board(shared | {"samples": table.id}, table)
        with contextlib.closing(engine.load(stored, urgent=False)) as other:
            theirs = _evidence("ranking", other.scan(first, board.rank, True))
        ours = _evidence("ranking", resident.scan(state, board.rank, True))
        _compare(ours, "of the model", theirs, "of its paths as a table")
    return {f"measure {name}": each.view("<i8") for name, each in found.items()}


def _tickets(subject: _Subject) -> Evidence:
    """Price tickets, some on deeper paths. The plain engine checks them with exact fractions."""
    engine, resident, board, state = subject
    request = _TICKETS | {"precision": board.paths**-0.5}  # one or two deepenings
    version = Version(NamedBoard("board", board, Budgets(), engine.name), 1, state, Sample())
    reply = drive(tickets(TicketRequest(request), {"board": version}), lambda _: resident)
    if subject.is_plain:
        exact = PlainTickets({"board": board_document(board, state)}).price(request)
        for place, (ours, theirs) in enumerate(
            zip(orjson.loads(reply)["results"], exact, strict=True)
        ):
            for name, value in (theirs or {"error": ours.get("error", "none")}).items():
                found = ours.get(name)
                are_close = type(found) is type(value) is float and abs(
                    found - value
                ) <= 1e-9 * max(1, value)
                if found != value and not are_close:
                    raise _Mismatch(f"ticket {place} has {name} {found}, but exactly {value}")
    return {"tickets": np.frombuffer(reply, np.uint8)}

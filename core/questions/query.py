"""The prices of given combinations."""

from typing import Any

from jointrank.board.models import Query
from jointrank.engine.protocol import PAYOUT, Prices, Questions
from jointrank.engine.resolving import resolve_query
from jointrank.engine.sample import plane_words, planes_bytes
from jointrank.pricing.combinations import price_questions
from jointrank.pricing.refunds import add_refunds
from jointrank.questions.needs import Job, PlanesOf, Steps, Work, what_if
from jointrank.version import NamedBoard, Version

# About a millisecond's work for the host. The engine takes anything larger, where its paths lie.
_HOST_PLANES_BYTES = 8 * 2**20
_HOST_WORDS = 2**21


def query(latest: Version[Any], request: Query) -> Steps[bytes]:
    version = yield from what_if(latest, request.event)
    named: NamedBoard = version.named
    board, state, budgets = named.board, version.state, named.budgets
    if request.subsets:
        yield Work(results=sum(2 ** len(names) - 1 for names in request.combinations))
    asked = resolve_query(board, state, request.combinations, request.subsets)
    count = len(asked.questions.literals)
    budgets.check_part("combinations", state.choices * board.paths, count, budgets.slots)
    prices = yield from priced(version, asked.questions)
    return named.describer.prices(prices, asked, version.number)


def priced(version: Version[Any], questions: Questions) -> Steps[Prices]:
    """Price combinations on the host if they are few, and otherwise on the engine."""
    board, state, count = version.board, version.state, len(questions.literals)
    sample = version.sample
    words, planes = count * state.choices * plane_words(board), None
    if words <= _HOST_WORDS and planes_bytes(board, state) <= _HOST_PLANES_BYTES:
        planes = yield from PlanesOf(version)
        yield Work(results=count, words=words)
        prices = price_questions(board, state, planes, questions)
    else:
        prices = yield from Job(version, lambda resident: resident.query(state, questions, sample))
    if state.lines.refunded and prices.rows[:, PAYOUT].any():
        if planes is None:
            planes = yield from PlanesOf(version)
            yield Work(results=count, words=words)
        add_refunds(board, state, planes, questions.literals, prices.rows)
    return prices

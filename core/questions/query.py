"""The prices of given combinations."""

from typing import Any

import numpy as np

from jointrank.board.models import Query
from jointrank.board.state import has_mass
from jointrank.engine.protocol import PAYOUT, PRICE_COLUMNS, Prices, Questions
from jointrank.engine.resolving import resolve_query
from jointrank.engine.sample import plane_words, planes_bytes
from jointrank.engine.stopping import stop_point
from jointrank.pricing.combinations import price_questions
from jointrank.pricing.refunds import add_refunds
from jointrank.pricing.under_mass import pricer_under
from jointrank.questions.needs import Job, MassOf, PlanesOf, Steps, Work, what_if
from jointrank.version import NamedBoard, Version

# About a millisecond's work for the host. The engine takes anything larger, where its paths lie.
_HOST_PLANES_BYTES = 8 * 2**20
_HOST_WORDS = 2**21
_WEIGHED_WORD = 64  # takes as long as this many that are only counted


def query(latest: Version[Any], request: Query) -> Steps[bytes]:
    """Answer a query, after its what-if if it has one."""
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
    board, state, sample = version.named.board, version.state, version.sample
    count, planes = len(questions.literals), None
    words = count * state.process.choices * plane_words(board)
    if has_mass(board, state):
        return (yield from _priced_under_mass(version, questions))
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


def _priced_under_mass(version: Version[Any], questions: Questions) -> Steps[Prices]:
    mass = (yield from MassOf(version)).check_some_left()
    planes, count = (yield from PlanesOf(version)), len(questions.literals)
    each = mass.mask.size * (1 if mass.each is None else _WEIGHED_WORD)
    yield Work(
        results=count, words=planes.bits.size + count * each, memory_bytes=3 * planes.bits.nbytes
    )
    price = pricer_under(version.board, version.state, planes, mass)
    rows, at_once = np.zeros((count, PRICE_COLUMNS), np.int64), max(_HOST_WORDS // each, 1)
    for first in range(0, count, at_once):
        stop_point()
        some = slice(first, first + at_once)
        price(questions.literals[some], questions.quoted[some], rows[some])
    return Prices(rows, len(planes.weights), planes.cut_short, mass.basis)

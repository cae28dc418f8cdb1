"""Turn an engine's counts into the JSON that users read."""

import hashlib
from collections.abc import Sequence

import orjson

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.engine.protocol import HASHED, Prices, Ranking
from jointrank.engine.resolving import ResolvedQuery
from jointrank.render.jsonrows import RowWriter
from jointrank.render.table import Table

_ANSWER = (
    b'{"board":%s,"version":%d,"engine":"%s","by":"%s","hash":"%s","paths":%d,"scenarios":%d,'
    b'"ranked":%d,"cut_short":%d,"warnings":%s,"results":[%s]}'
)


def ranking_hash(ranking: Ranking) -> str:
    return hashlib.sha256(ranking.rows[:, :HASHED].tobytes()).hexdigest()


def masks_hash(ranking: Ranking) -> str | None:
    return None if ranking.masks is None else hashlib.sha256(ranking.masks).hexdigest()


def with_fields(document: bytes, **fields: object) -> bytes:
    """A JSON object with more fields at its end."""
    return document[:-1] + b"," + orjson.dumps(fields)[1:]


def cut_short_warnings(board: CompiledBoard, scenarios: int, cut_short: int) -> list[str]:
    if not cut_short:
        return []
    return [
        f"{cut_short:,} of {scenarios * board.paths:,} paths were cut short: they ran out of "
        "steps or reached a phase with no possible move, so totals may be too low. "
        "Raise `steps`, or give every phase a move that stays possible."
    ]


class Describer:
    """Describes the outcomes of one named board. Any thread may call it."""

    def __init__(self, board: CompiledBoard, name: str) -> None:
        self._board = board
        self._name = orjson.dumps(name)
        self._rows = RowWriter(board.conditions.names, board.paths)
        self._doubts = list(board.source.warnings)

    def answer(
        self,
        ranking: Ranking,
        rank: Rank,
        state: State,
        version: int,
        engine: str,
        digest: str | None = None,
    ) -> bytes:
        """An answer. Pass `digest` if the ranking's hash is known already."""
        rows, scenarios, ranked, cut_short, masks = ranking
        warn = cut_short or not ranked or self._doubts
        document = _ANSWER % (
            self._name,
            version,
            engine.encode(),
            rank.by.encode(),
            (digest or ranking_hash(ranking)).encode(),
            self._board.paths,
            scenarios,
            ranked,
            cut_short,
            orjson.dumps(self._warnings(ranking, rank, state)) if warn else b"[]",
            self._rows.ranked(rows, rank),
        )
        return document if masks is None else with_fields(document, masks_hash=masks_hash(ranking))

    def prices(self, prices: Prices, asked: ResolvedQuery, version: int) -> bytes:
        """The reply to a query."""
        if asked.subsets:
            results, first = [], 0
            for place, end in enumerate(asked.ends):
                rows, literals = prices.rows[first:end], asked.questions.literals[first:end]
                whole = self._rows.priced(rows[-1:], asked.as_written[place : place + 1])
                results.append(whole[:-1] + b',"subsets":[%s]}' % self._rows.priced(rows, literals))
                first = end
        else:
            results = [self._rows.priced(prices.rows, asked.as_written)]
        warnings = self._doubts + cut_short_warnings(
            self._board, prices.scenarios, prices.cut_short
        )
        listed = b",".join(results)
        if b'"hits":0,' in listed:
            warnings.append(
                f"Some combinations held on none of the {self._board.paths:,} paths. A probability "
                "of 0 may only mean that they are rarer than that: "
                + ("upload more rows." if self._board.source.table else "raise `paths`.")
            )
        return b'{"board":%s,"version":%d,"cut_short":%d,"warnings":%s,"results":[%s]}' % (
            self._name,
            version,
            prices.cut_short,
            orjson.dumps(warnings),
            listed,
        )

    def followup(self, ranking: Ranking, rank: Rank, state: State, out: Sequence[int]) -> bytes:
        return b'{"out":%s,"hash":"%s","warnings":%s,"results":[%s]}' % (
            orjson.dumps([self._board.inputs.names[number] for number in out]),
            ranking_hash(ranking).encode(),
            orjson.dumps(self._warnings(ranking, rank, state)),
            self._rows.ranked(ranking.rows, rank),
        )

    def cascade(self, followups: Sequence[bytes], version: int) -> bytes:
        listed = b",".join(followups)
        return b'{"board":%s,"version":%d,"followups":[%s]}' % (self._name, version, listed)

    def distributions(self, table: Table, version: int, engine: str) -> bytes:
        warnings = self._doubts + cut_short_warnings(self._board, table.scenarios, table.cut_short)
        return table.json(orjson.loads(self._name), version, engine, warnings)

    def _warnings(self, ranking: Ranking, rank: Rank, state: State) -> list[str]:
        warnings = self._doubts + cut_short_warnings(
            self._board, ranking.scenarios, ranking.cut_short
        )
        if not ranking.ranked:
            warnings.append(f"Nothing could be ranked: {self._why_none(rank, state)}.")
        return warnings

    def _why_none(self, rank: Rank, state: State) -> str:
        board = self._board
        if not board.slots:
            return "`combinations` makes no slots; add conditions, or a family of size 1"
        causes = "excluded, void, redundant (a leg is settled, or follows from the rest)"
        if rank.by != "edge":
            return f"every combination is {causes} or without hits"
        takes_odds = board.product_payout or board.families[0][0] == 1
        if state.prices.quotes or (takes_odds and any(state.prices.odds)):
            return (
                f"every combination with a payout is {causes}, without hits, or outside "
                "`combinations`. A query prices any of them"
            )
        remedy = "give conditions `odds`" if takes_odds else 'set `payout` to "product"'
        return f"no combination has a payout. Add `quotes`, or {remedy}"

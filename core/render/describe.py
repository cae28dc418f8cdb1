"""Turn an engine's counts into the JSON that users read."""

import functools
import hashlib
from collections.abc import Sequence

import orjson

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.engine.protocol import HASHED, Basis, Prices, Ranking
from jointrank.engine.resolving import ResolvedQuery
from jointrank.render.jsonrows import RowWriter
from jointrank.render.table import Table

_ANSWER = (
    b'{"board":%s,"version":%d,"engine":"%s","by":"%s","hash":"%s","paths":%d,'
    b'"effective_paths":%s,"scenarios":%d,"ranked":%d,"cut_short":%d,"warnings":%s,"results":[%s]}'
)
_PRICES = (
    b'{"board":%s,"version":%d,"effective_paths":%s,"cut_short":%d,"warnings":%s,"results":[%s]}'
)
FEW_PATHS = 100


def ranking_hash(ranking: Ranking) -> str:
    return hashlib.sha256(ranking.rows[:, :HASHED].tobytes()).hexdigest()


def masks_hash(ranking: Ranking) -> str | None:
    return None if ranking.masks is None else hashlib.sha256(ranking.masks).hexdigest()


def with_fields(document: bytes, **fields: object) -> bytes:
    """Return a JSON object with more fields at its end."""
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
        self._all_paths = b"%d" % board.paths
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
        """Write a ranking as an answer. Pass `digest` if its hash is known already."""
        rows, scenarios, ranked, cut_short, masks, basis = ranking
        warn = cut_short or not ranked or self._doubts or basis
        document = _ANSWER % (
            self._name,
            version,
            engine.encode(),
            rank.by.encode(),
            (digest or ranking_hash(ranking)).encode(),
            self._board.paths,
            self._effective(basis) if basis else self._all_paths,
            scenarios,
            ranked,
            cut_short,
            orjson.dumps(self._warnings(ranking, rank, state)) if warn else b"[]",
            self._rows.ranked(rows, rank, basis),
        )
        return document if masks is None else with_fields(document, masks_hash=masks_hash(ranking))

    def prices(self, prices: Prices, asked: ResolvedQuery, version: int) -> bytes:
        """Write the reply to a query."""
        priced = functools.partial(self._rows.priced, basis=prices.basis)
        if asked.subsets:
            results, first = [], 0
            for place, end in enumerate(asked.ends):
                rows, literals = prices.rows[first:end], asked.questions.literals[first:end]
                whole = priced(rows[-1:], asked.as_written[place : place + 1])
                results.append(whole[:-1] + b',"subsets":[%s]}' % priced(rows, literals))
                first = end
        else:
            results = [priced(prices.rows, asked.as_written)]
        warnings = self._doubts_about(prices)
        listed = b",".join(results)
        if b'"hits":0,' in listed:
            paths = "paths that count" if prices.basis else f"{self._board.paths:,} paths"
            warnings.append(
                f"Some combinations held on none of the {paths}. A probability "
                f"of 0 may only mean that they are rarer than that: {self._more_paths()}"
            )
        return _PRICES % (
            self._name,
            version,
            self._effective(prices.basis),
            prices.cut_short,
            orjson.dumps(warnings),
            listed,
        )

    def followup(self, ranking: Ranking, rank: Rank, state: State, out: Sequence[int]) -> bytes:
        return b'{"out":%s,"hash":"%s","warnings":%s,"results":[%s]}' % (
            orjson.dumps([self._board.inputs.names[number] for number in out]),
            ranking_hash(ranking).encode(),
            orjson.dumps(self._warnings(ranking, rank, state)),
            self._rows.ranked(ranking.rows, rank, ranking.basis),
        )

    def cascade(self, followups: Sequence[bytes], version: int) -> bytes:
        listed = b",".join(followups)
        return b'{"board":%s,"version":%d,"followups":[%s]}' % (self._name, version, listed)

    def distributions(self, table: Table, version: int, engine: str) -> bytes:
        effective = orjson.Fragment(self._effective(table.basis))
        opening = {"board": orjson.Fragment(self._name), "version": version, "engine": engine}
        return table.json(opening | {"effective_paths": effective}, self._doubts_about(table))

    def _effective(self, basis: Basis | None) -> bytes:
        return self._all_paths if basis is None else b"%.12g" % basis.effective_paths

    def _more_paths(self) -> str:
        return "upload more rows." if self._board.source.table else "raise `paths`."

    def _doubts_about(self, found: Ranking | Prices | Table) -> list[str]:
        warnings = self._doubts + cut_short_warnings(self._board, found.scenarios, found.cut_short)
        # Likelihood ratios that serve a tail well are very uneven, so their count says little.
        if (basis := found.basis) and not basis.is_ratio and 0 < basis.effective_paths < FEW_PATHS:
            warnings.append(
                f"Only {basis.effective_paths:.3g} effective paths are left, so every figure is "
                f"rough. For more, {self._more_paths()}"
            )
        return warnings

    def _warnings(self, ranking: Ranking, rank: Rank, state: State) -> list[str]:
        warnings = self._doubts_about(ranking)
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

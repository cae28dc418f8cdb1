"""The best combinations of a version."""

from typing import Any, Generic, NamedTuple

from jointrank.board.compiled import Rank
from jointrank.engine.protocol import Ranking
from jointrank.questions.needs import Scan, Steps
from jointrank.render.describe import ranking_hash
from jointrank.version import B, Version


class Outcome(NamedTuple, Generic[B]):
    """A version's answer as JSON, and how it was ranked."""

    version: Version[B]
    rank: Rank
    engine: str
    hash: str
    answer: bytes

    @property
    def has_masks(self) -> bool:
        return not self.answer.endswith(b"]}")  # `masks_hash` follows the results


def ranking(version: Version[B], rank: Rank, masks: bool = False) -> Steps[Outcome[B]]:
    found = yield from Scan(version, rank, masks)
    return outcome_of(version, found, rank, version.named.engine)


def outcome_of(version: Version[Any], found: Ranking, rank: Rank, engine: str) -> Outcome[Any]:
    """Write a ranking as a version's answer."""
    digest = ranking_hash(found)
    answer = version.named.describer.answer(
        found, rank, version.state, version.number, engine, digest
    )
    return tuple.__new__(Outcome, (version, rank, engine, digest, answer))

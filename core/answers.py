"""What users get back, as typed models. Fields that a newer server adds are ignored."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from jointrank.models import By


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True)


class Result(Reply):
    """A ranked combination."""

    conditions: list[str]
    slot: int = Field(description="Its number among the board's candidates")
    score: float = Field(description="A lower bound on the figure that the ranking is by")
    hits: int = Field(description="Paths on which every condition holds")
    probability: float
    standard_error: float
    fair_odds: float | None
    independent: float = Field(description="The product of its conditions' probabilities")
    lift: float = Field(description="Probability over the independent product")
    payout: float | None
    edge: float | None = Field(description="Expected gain per unit staked at the payout")
    stands: float = Field(description="The chance that it is not void")
    redundant: bool


class Answer(Reply):
    """The best combinations of one version of a board."""

    board: str
    version: int
    engine: Literal["gpu", "cpu"]
    by: By
    hash: str = Field(description="SHA-256 of the results' integers")
    paths: int
    scenarios: int
    ranked: int
    cut_short: int
    warnings: list[str]
    results: list[Result]
    masks_hash: str | None = Field(None, description="Present with ?masks=true")


class Price(Reply):
    """A queried combination. A void one has no figures."""

    conditions: list[str]
    void: bool
    hits: int | None = None
    probability: float | None = None
    standard_error: float | None = None
    fair_odds: float | None = None
    independent: float | None = None
    lift: float | None = None
    payout: float | None = None
    edge: float | None = None
    stands: float | None = None
    redundant: bool | None = None
    subsets: list["Price"] | None = None


class QueryAnswer(Reply):
    """Prices in the order asked."""

    board: str
    version: int
    cut_short: int
    warnings: list[str]
    results: list[Price]


class Followup(Reply):
    """The ranking with some more inputs out."""

    out: list[str]
    hash: str
    warnings: list[str]
    results: list[Result]


class Cascade(Reply):
    """An event alone, then with each other input out, then with each pair."""

    board: str
    version: int
    followups: list[Followup]

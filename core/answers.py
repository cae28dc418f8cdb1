"""What users get back, as typed models. Fields that a newer server adds are ignored."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from jointrank import notebook
from jointrank.board.models import By

EffectivePaths = Annotated[
    int | float | None,
    Field(description="How many paths of equal weight the figures are worth, after any `given`"),
]


class Reply(BaseModel):
    """The base of all replies, which shows itself as a table in a notebook."""

    model_config = ConfigDict(frozen=True)

    def to_frame(self) -> Any:
        """Return the results as a pandas frame, with a row for each."""
        return notebook.frame_of(self._view())

    def _repr_html_(self) -> str:
        return notebook.html_of(self._view())

    def _view(self) -> notebook.View:
        for name in type(self).model_fields.keys() & {"results", "events", "checks", "boards"}:
            return self._listing(name)
        return notebook.View({}, [self.model_dump()])

    def _listing(self, name: str) -> notebook.View:
        """Lay out the reply with the field `name` as its rows, and the others as its facts."""
        facts, (kind,) = self.model_dump(), get_args(type(self).model_fields[name].annotation)
        return notebook.View(facts, facts.pop(name), list(kind.model_fields))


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


class Mover(Reply):
    """A standing condition whose chance an event changed."""

    condition: str
    before: float
    after: float


class Answer(Reply):
    """The best combinations of one version of a board."""

    board: str
    version: int
    engine: Literal["gpu", "cpu"]
    by: By
    hash: str = Field(description="SHA-256 of the counts behind the results")
    paths: int
    effective_paths: EffectivePaths = None
    scenarios: int
    ranked: int
    cut_short: int
    warnings: list[str]
    results: list[Result]
    masks_hash: str | None = Field(None, description="Present with ?masks=true")
    movers: list[Mover] | None = Field(None, description="Present with ?movers=N")


class MarketTarget(Reply):
    """One leg of a market. A void one has no chances."""

    target: float | None
    before: float | None = Field(description="Its chance with no scales, or at the former inputs")
    after: float | None
    met: bool = Field(description="Within three standard errors of the board's own paths")
    reason: str | None = Field(None, description="Why it is not met")


class AnchorAnswer(Answer):
    """The answer under the scales or the inputs that were found."""

    scales: dict[str, float] = Field({}, description="Absent if the request had `inputs`")
    inputs: dict[str, int | float] = Field({}, description="Present if the request had `inputs`")
    market: list[MarketTarget]

    def _view(self) -> notebook.View:
        return self._listing("market")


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
    effective_paths: EffectivePaths = None
    cut_short: int
    warnings: list[str]
    results: list[Price]


class Followup(Reply):
    """The ranking with some more inputs out."""

    out: list[str]
    hash: str
    warnings: list[str]
    results: list[Result]
    movers: list[Mover] | None = Field(None, description="Present with ?movers=N")


class Cascade(Reply):
    """An event alone, then with each other input out, then with each pair."""

    board: str
    version: int
    followups: list[Followup]

    def _view(self) -> notebook.View:
        view = self._listing("followups")
        rows = [{"out": each["out"]} | row for each in view.rows for row in each["results"]]
        return notebook.View(view.facts, rows, ["out", *Result.model_fields])


class Quantile(Reply):
    """The least value that `share` of the paths end at or below."""

    share: float
    value: int | float | None = Field(description="Null if it is infinite")
    shortfall: float | None = Field(None, description="The mean of the tail beyond it")


class FairLine(Reply):
    """The value whose chance of being reached is nearest to a half."""

    at_least: int | float
    probability: float


class Threshold(Reply):
    """The chance of ending at or above a value."""

    at_least: int | float
    probability: float
    fair_odds: float | None


class Distribution(Reply):
    """How a counter, the level, the clock or a sum ends. A void one has no figures."""

    of: str | list[str] | dict[str, int | float]
    input: str | None = Field(description="The input that the counter belongs to")
    void: bool
    stands: float = Field(description="The chance that its input is not out")
    mean: float | None
    min: int | float | None
    max: int | float | None
    standard_deviation: float | None = None
    fair_line: FairLine | None = Field(None, description="Null unless its chance is 0.25 to 0.75")
    quantiles: list[Quantile]
    thresholds: list[Threshold]

    def plot(self, ax: Any = None) -> Any:
        """Draw the chance of reaching each value with matplotlib, and return the axes."""
        return notebook.plot_distributions([self.model_dump()], ax)

    def _view(self) -> notebook.View:
        return self._listing("thresholds")


class DistributionsAnswer(Reply):
    """The level, the clock and then the counters, or those that were asked for."""

    board: str
    version: int
    engine: Literal["gpu", "cpu"]
    effective_paths: EffectivePaths = None
    cut_short: int
    warnings: list[str]
    distributions: list[Distribution]

    def plot(self, ax: Any = None) -> Any:
        """Draw a line for each distribution, as `Distribution.plot` does, and return the axes."""
        return notebook.plot_distributions([each.model_dump() for each in self.distributions], ax)

    def _view(self) -> notebook.View:
        view = self._listing("distributions")
        return notebook.View(view.facts, list(map(notebook.distribution_row, view.rows)))


class Samples(Reply):
    """A table that has been uploaded."""

    id: str = Field(description="What a board's `samples` names")
    paths: int
    columns: list[str]
    decimals: list[int | None] = Field(
        default=[], description="How many each column keeps exactly, or null for doubles"
    )
    warnings: list[str]


class Precompute(Reply):
    """Whether a server computes a board's follow-ups ahead, and how far it has got."""

    board: str
    version: int
    enabled: bool
    followups: int = Field(description="How many it will keep for this version")
    ready: int = Field(description="How many of them an event would find now")
    scans: int = Field(description="Follow-ups scanned since it was turned on")
    hits: int = Field(description="Events answered from them")


class ReferenceAnswer(Answer):
    """The CPU engine's answer, set against the GPU's. Without a GPU both extras are null."""

    gpu_hash: str | None
    match: bool | None


class BoardVersion(Reply):
    """A stored board and its latest version."""

    name: str
    version: int


class BoardList(Reply):
    """Every stored board, by name."""

    boards: list[BoardVersion]


class InputOutline(Reply):
    """An input, and which values it takes."""

    id: str
    kind: str = Field(description="factor, presence, float, int or bool")


class Outline(Reply):
    """The names that a board's events and conditions may use."""

    board: str
    version: int
    inputs: list[InputOutline]
    measures: list[str]


class SheetReading(Reply):
    """What a sheet of lines would do to a board. Nothing has been stored."""

    board: str
    version: int
    event: dict[str, Any] = Field(description="It adds, reprices and withdraws conditions")
    market: list[dict[str, Any]] = Field(description="The prices to anchor to, after `event`")
    notes: list[str] = Field(description="What the reader assumed or skipped")
    unmatched: list[str] = Field(description="The rows that the board has no measure for")


class HistoryEntry(Reply):
    """What made one version of a board."""

    version: int
    time: datetime = Field(description="When it was stored, in UTC")
    kind: Literal["put", "event"]
    event: dict[str, Any] | None = Field(description="The event as sent; null for a PUT")
    hash: str | None = Field(description="Of the answer given; null if a crash came first")
    arithmetic: int | None = Field(None, description="The version of the arithmetic behind `hash`")
    rank: dict[str, Any] | None = Field(
        None, description="The by, top and caution behind `hash`, where the call set its own"
    )


class History(Reply):
    """A page of a board's retained versions, oldest first."""

    board: str
    events: list[HistoryEntry]
    next: int | None = Field(description="The `after` of the next page; null on the last")


class Retained(Reply):
    """The versions of a board that are left once old ones have been dropped."""

    board: str
    oldest: int = Field(description="The oldest version that is still retained")


class Readiness(Reply):
    """Whether a server takes work, and on which engine."""

    ready: bool
    engine: Literal["gpu", "cpu"]
    degraded: bool = Field(description="The GPU failed and the CPU answers in its place")
    reason: str


class Check(Reply):
    """One question, put to every implementation."""

    name: str
    ok: bool
    hashes: dict[str, str | None] = Field(
        description="SHA-256 of the integers that each implementation gave; null if it failed"
    )
    detail: str | None = Field(None, description="Where they differ and both values, or the fault")


class SelfTest(Reply):
    """A self-test's report. It is `ok` if at least two implementations agreed on every check."""

    ok: bool
    engines: list[str]
    checks: list[Check]


class Problem(Reply):
    """An error, as RFC 9457 lays it out."""

    type: str = Field(description="`urn:jointrank:problem:` and a stable slug")
    title: str
    status: int
    detail: str = Field(description="The field, the value and the remedy")


class TicketPrice(Reply):
    """One ticket. A void one has no figures, and a bad one has only its `error`."""

    void: bool | None = None
    price: float | None = Field(None, description="Of a contract that pays 1")
    fair_odds: float | None = None
    standard_error: float | None = Field(None, description="Of the price")
    probability: float | None = Field(None, description="That every leg wins outright")
    independent: float | None = Field(None, description="The product of its legs' own prices")
    lift: float | None = None
    odds: float | None = None
    edge: float | None = Field(None, description="Expected gain per unit staked at the odds")
    stands: float | None = Field(None, description="The chance that it is not void")
    paths: dict[str, int] = Field({}, description="Of each of its boards")
    warnings: list[str] = []
    error: Problem | None = None


class TicketsAnswer(Reply):
    """Prices in the order asked."""

    versions: dict[str, int] = Field(description="The one version of each board that was used")
    warnings: list[str]
    results: list[TicketPrice]


class PositionRisk(Reply):
    """What one position contributes to a book."""

    id: str | None
    mean: float = Field(description="Its mean profit")
    shortfall: float = Field(description="Its mean loss over the book's tail")


class CandidateRisk(Reply):
    """What one more bet would do to a book. A bad one has only its `id` and its `error`."""

    id: str | None
    mean: float | None = Field(None, description="The change of the mean profit")
    shortfall: float | None = Field(None, description="The change, which is negative for a hedge")
    most: float | None = Field(
        None, description="The largest multiple of its stake within `limit`; null if there is none"
    )
    error: Problem | None = None


class ExposureAnswer(Reply):
    """What a book stands to lose. Positions and candidates are in the order asked."""

    versions: dict[str, int] = Field(description="The one version of each board that was used")
    warnings: list[str]
    mean: float = Field(description="Of the total profit")
    standard_deviation: float
    worst: float = Field(description="The lowest total profit among the paths")
    payable: float = Field(description="The loss if every open position went against the caller")
    value_at_risk: float = Field(description="The loss at `share`. A loss is positive")
    shortfall: float = Field(description="The mean loss beyond `share`")
    positions: list[PositionRisk]
    candidates: list[CandidateRisk]

    def _view(self) -> notebook.View:
        return self._listing("positions")

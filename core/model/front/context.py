"""The state of one walk over a model, and the facts that outlast it."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from jointrank.model.builder import Builder
from jointrank.model.front.values import (
    Refusal,
    Scope,
    Thing,
    TooLarge,
    Unreachable,
    Value,
    is_numpy,
    with_type,
)
from jointrank.model.typed import Buffer, Fault, Kind, NumpyBool, Operand, Step, Var

T = TypeVar("T", bound=Thing)
R = TypeVar("R")

MOST_STEPS = 60_000
MOST_EFFORT = 4_000_000
MOST_ELEMENTS = 2**16
NO_ROOM = (
    f"this needs more than {MOST_ELEMENTS:,} elements on each path; "
    "keep running totals in place of every value"
)
_MOST_WALKS = 100
_MOST_UNROLLED = 32  # turns of a loop whose containers could be pooled
ROOMS = (2048, 256, 64)
"""Of a list whose greatest length cannot be worked out: the first with which the model fits."""


class Facts:
    """What earlier walks have learned. A fact only ever gets worse, so the walks come to an end."""

    def __init__(self, room: int = ROOMS[0]) -> None:
        self.room = room
        self.known: dict[tuple[Hashable, ...], Any] = {}
        self.unrolled: set[Hashable] = set()
        self.pooled: set[Hashable] = set()
        self.turns: dict[Hashable, float] = {}  # of each loop, at most
        self.places: dict[Hashable, int] = {}
        self.outlines: dict[object, Any] = {}  # what depends only on a node of the syntax tree
        self.effort = 0
        self.tried = 0  # the steps that trials have run

    def forget_shapes(self) -> None:
        self.known = {key: each for key, each in self.known.items() if key[0] != "shape"}


@dataclass
class Arrival:
    """One way of reaching a point at which several meet. Steps may still be added to `tail`."""

    tail: list[Step]
    variables: dict[str, Value]
    value: Value
    appended: dict[Hashable, float]
    time: int
    cut_short: set[Hashable] = field(default_factory=set)  # lists that a loop it left was filling


@dataclass(eq=False)
class Label:
    arrivals: list[Arrival] = field(default_factory=list)


@dataclass(eq=False)
class Region:
    """An arm of a branch or the body of a loop: code that may run any number of times."""

    start: int
    loop: Hashable = None  # its site, if it is a loop
    can_unroll: bool = False
    most: float = 1  # a bound on its turns


class Unroll(Exception):
    """Asks the loop that has this region to start again, with a copy of its body for each turn."""

    def __init__(self, region: Region) -> None:
        self.region = region


class Refused(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Context(Builder):
    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts, self.is_stale, self.first_steps = facts, False, self.steps
        self.refusals: list[Fault] = []
        self.last_failure: Fault | None = None
        self.node: object = None
        self.line = self.learned_at = 0
        self.is_trusted = False  # in the library, which needs no checks but its own asserts
        self.is_on_a_path = False  # and no longer among the constants at the top level
        self.is_wide = False  # in one of the many arms of a choice
        self.frames: list[Scope] = []
        self.regions: list[Region] = []
        self.labels: list[Label] = []
        self.things: dict[Hashable, Thing] = {}
        self.pools: dict[Hashable, Any] = {}
        self.appended: dict[Hashable, float] = {}  # to each list so far, at most
        self.most: dict[Var, float] = {}  # a bound on each length that was asked for
        self.at_the_end: list[Callable[[], None]] = []
        self.columns: dict[str, int] = {}
        self.table_kinds: dict[str, Any] = {}
        self.size = self._time = self._place = 0
        self._visits: dict[Hashable, int] = {}

    @property
    def frame(self) -> Scope:
        return self.frames[-1]

    def add(self, step: Step) -> None:
        self.size += 1
        if self.size > MOST_STEPS:
            raise TooLarge(
                f"the model has more than {MOST_STEPS:,} operations once its helpers are inlined; "
                "call a long helper from one loop, and keep many values in a list and not a dict"
            )
        step.args = tuple([with_type(each, of_numpy=False) for each in step.args])
        self.steps.append(step)

    def emit(self, op: str, *args: Operand) -> Operand:
        if op == "select" and not isinstance(args[0], Var):
            return args[1] if args[0] else args[2]
        found = super().emit(op, *[bool(x) if type(x) is NumpyBool else x for x in args])
        if not isinstance(found, Var):
            return with_type(found, of_numpy=is_numpy(*args[op == "select" :]))  # type: ignore[no-any-return]
        if found not in args:
            found.from_numpy |= is_numpy(*args)
        return found

    def convert(self, value: Operand, kind: Kind) -> Operand:
        found = super().convert(value, kind)
        return found if isinstance(found, Var) else with_type(found, of_numpy=is_numpy(value))

    def typed(self, value: Value, *, of_numpy: bool) -> Any:
        """Give a number NumPy's type or Python's, and leave any other value as it is."""
        if isinstance(value, Var) and value.from_numpy != of_numpy:
            return self.operate("select", (True, value, value), Var(value.kind, of_numpy))
        return with_type(value, of_numpy=of_numpy)

    def load(self, buffer: Buffer, index: Operand = 0, from_numpy: bool = False) -> Operand:
        return with_type(super().load(buffer, index, from_numpy), of_numpy=from_numpy)  # type: ignore[no-any-return]

    def exert(self, effort: int = 1) -> None:
        """Count the compiler's own work, so that no text can keep it busy."""
        self.facts.effort += effort
        if self.facts.effort > MOST_EFFORT:
            raise TooLarge(
                "the model takes too long to compile; call a long helper from one loop, and keep "
                "many values in an array or in parallel lists, and not in a dict each"
            )

    def now(self) -> int:
        self._time += 1
        return self._time

    def site(self, kind: Hashable = None) -> Hashable:
        """Name this point of the walk in a way that the next walk will repeat.

        Each kind is numbered by itself, since the next walk may pass more points of another.
        """
        self.exert()
        key = (self._place, self.node, kind)
        visit = self._visits[key] = self._visits.get(key, 0) + 1
        return self._number((*key, visit))

    @contextlib.contextmanager
    def inside(self, key: Hashable) -> Iterator[None]:
        """Give the sites of a call, or of one copy of some code, names of their own."""
        outer, self._place = self._place, self._number((self._place, key))
        try:
            yield
        finally:
            self._place = outer

    def apart(self) -> contextlib.AbstractContextManager[None]:
        """Take one site for code that may need more in a later walk, so that no other moves."""
        return self.inside(self.site("apart"))

    def _number(self, key: Hashable) -> int:
        return self.facts.places.setdefault(key, len(self.facts.places) + 1)

    def new(self, kind: type[T], *fields: Any, **named: Any) -> T:
        thing = kind(self.site(kind.__name__), self.now(), *fields, **named)
        self.things[thing.site] = thing
        return thing

    def fact(self, *key: Hashable) -> Any:
        return self.facts.known.get(key)

    def learn(self, *key: Hashable, value: Any = True) -> None:
        """Note a fact. If it is new, the steps of this walk are wrong and will be thrown away."""
        if self.facts.known.get(key) != value:
            self.facts.known[key], self.is_stale = value, True
            self.learned_at = self.line

    def require(self, condition: Operand, message: str) -> None:
        """Make the path fail unless the condition holds."""
        if self.is_trusted:
            return
        if isinstance(condition, Var):
            self.check(condition, Fault(self.line, message))
        elif not condition:
            self.fail(message)

    def fail(self, message: str) -> NoReturn:
        self.last_failure = Fault(self.line, message)
        self.check(False, self.last_failure)
        raise Unreachable

    def needs_constant(self, message: str) -> NoReturn:
        """Unroll the nearest loop that can be, which may make a value constant, or else refuse."""
        for region in reversed(self.regions):
            if region.can_unroll:
                raise Unroll(region)
        raise Refusal(message)

    def loop_since(self, time: int) -> Region | None:
        """Return the outermost open loop that began after `time`."""
        return next((each for each in self.regions if each.loop and each.start > time), None)

    def is_straight_from(self, thing: Thing) -> bool:
        """Tell whether this point is passed exactly once whenever the thing has been made."""
        if thing.is_pooled or (self.regions and self.regions[-1].start > thing.born):
            return False
        return all(not each.arrivals or each.arrivals[-1].time < thing.born for each in self.labels)

    def change(self, thing: Thing) -> None:
        """Note that a container changes here, or refuse if it may not."""
        if thing.frozen:
            self.thaw(thing)
        thing.changed = self.now()

    def thaw(self, thing: Thing, reason: str = "") -> NoReturn:
        """Refuse a change, and have the next walk make no copy of the container, if it can."""
        assert thing.frozen
        facts, loop, sites = self.facts, thing.frozen.loop, thing.sites
        can_unroll = loop is not None and loop not in facts.unrolled
        if can_unroll and (sites <= facts.pooled or facts.turns[loop] <= _MOST_UNROLLED):
            facts.unrolled.add(loop)
        else:
            facts.pooled |= sites
        raise Refusal(reason or thing.frozen.reason)

    def tuple_of(self, items: Iterable[Value]) -> tuple[Value, ...]:
        """Make a tuple. Its whole size counts as effort, as (t, t) doubles it at little cost."""
        made = tuple(items)
        waiting = [made]
        while waiting:
            inner = waiting.pop()
            self.exert(1 + len(inner) // 8)
            waiting += [each for each in inner if type(each) is tuple]
        return made

    def check_elements(self, count: float) -> None:
        if count > MOST_ELEMENTS:
            raise Refusal(NO_ROOM)


def walk_until_settled(facts: Facts, walk: Callable[[Context], R]) -> tuple[R, Context]:
    """Repeat a walk until it learns nothing new. A refusal leaves as the `Fault` of `Refused`."""
    for _ in range(_MOST_WALKS):
        c, remedies = Context(facts), len(facts.unrolled) + len(facts.pooled)
        c.frames.append(Scope(None, frozenset()))
        try:
            result = walk(c)
            failure = None
        except Refusal as refusal:
            failure = Fault(c.line, str(refusal))
        except Unreachable:
            failure = c.last_failure or Fault(c.line, "path() never returns; end its loop")
        except TooLarge as error:
            raise Refused(Fault(c.line, str(error))) from None
        for settle in c.at_the_end:
            settle()
        if len(facts.unrolled) + len(facts.pooled) > remedies:  # less may be needed from now on
            facts.known.clear()
        elif not c.is_stale:
            if first := next(iter(c.refusals), failure):
                raise Refused(first)
            return result, c
    message = "a value here keeps changing its type or size; give each name one, or use a list"
    raise Refused(Fault(c.learned_at, message))

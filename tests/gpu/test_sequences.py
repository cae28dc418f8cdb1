"""Random sequences of calls on one scanner, of which none may leave a trace that shows later.

The GPU keeps buffers, graphs and counts between calls, so each reply must equal the CPU's.
"""

import random

import numpy as np
import pytest

from jointrank import Scanner
from jointrank.errors import JointrankError
from jointrank.gpu import GpuEngine
from jointrank.gpu.scan import resident, shapes
from jointrank.gpu.scan.pool import await_builds

PLAYERS = ("ann", "bob", "cy", "dee")
MEASURES = [f"{player}.{count}" for player in PLAYERS for count in ("shots", "goals")]
MODEL = """\
def path(random, pace=1.0, present={"ann": True, "bob": True, "cy": True, "dee": True}):
    luck = random.random()
    assert luck * pace < 2.9, "too fast"
    shots = {name: random.integers(4 + int(3 * luck * pace)) * present[name] for name in present}
    goals = {name: random.integers(shots[name] + 1) for name in present}
    return {"shots": shots, "goals": goals, "w": luck + 0.5}
"""
SOURCES = ("moves", "samples", "model")

# Each way of counting, as multiprocessors and the longest planes that the fold counts by itself:
# the fold alone, a block for each tile, and several blocks for each tile.
COUNTING = ((132, 128), (1, 0), (132, 0))
SIZES = ((200, 9), (9000, 40), (70_000, 256), (70_000, 9))  # paths and conditions


def source_of(kind, paths, seed):
    if kind == "model":
        return {"model": MODEL, "paths": paths, "seed": seed}
    inputs = [{"id": player} for player in PLAYERS]
    if kind == "samples":
        draw = np.random.default_rng(seed)
        luck = draw.random(paths)
        table = {name: draw.poisson(1 + 2 * luck) for name in MEASURES}
        return {"samples": table | {"w": luck + 0.5}, "inputs": inputs}
    move = {"phase": "on", "next": "on", "weight": 1, "time": 1}
    moves = [
        move | {"by": player, "credit": {f"{player}.shots": 1, f"{player}.goals": goals}}
        for player in PLAYERS
        for goals in (0, 1)
    ]
    process = {"steps": 12, "start": {"phase": "on"}, "inputs": inputs, "moves": [*moves, move]}
    return process | {"paths": paths, "seed": seed}


class Caller:
    """Makes up a board and calls on it. Some of the calls are refused."""

    def __init__(self, kind, seed, conditions, anchors=True):
        self.kind, self.seed, self.random = kind, seed, random.Random(seed)
        self.ids = [f"c{number}" for number in range(conditions)]
        self.subjects, self.anchors = {}, anchors

    def board(self, paths):
        draw = self.random
        families = [
            {"size": size, "from": self.some(self.ids, 3, (256, 40, 12, 9)[size - 1])}
            for size in self.some([1, 2, 3, 4], 2, 4)
        ]
        board = source_of(self.kind, paths, self.seed) | {
            "conditions": [self.condition(name, may_land=False) for name in self.ids],
            "combinations": draw.choice([families] * 12 + [[{"size": 2}]] * 3 + [[]]),
            "exclude": [self.some(self.ids, 2, 2)],
            "payout": draw.choice(["quotes", "product"]),
        }
        if self.kind != "moves":
            board["weight"] = draw.choice([None, None, None, {"relative": "w"}, {"ratio": "w"}])
        return board

    def some(self, items, least, most):
        return self.random.sample(items, self.random.randint(least, min(most, len(items))))

    def condition(self, name, may_land=True):
        draw = self.random
        of = self.subjects.setdefault(name, self.some(MEASURES, 1, draw.choice([1, 1, 2])))
        line = draw.randint(0, 2) + (0 if may_land and draw.random() < 0.4 else 0.5)
        side = draw.choice(["over", "under"])
        return {"id": name, "of": of, side: line, "odds": draw.choice([1.5, 3]), "push": "drop"}

    def value(self, name):
        draw = self.random
        values = [0.5, 1, 2, 2.5, 3] if name == "pace" else [1, 1, 1, 1, "out"]
        values += [0.5, 2] * (self.kind == "moves")
        if draw.random() < 0.6:
            return draw.choice(values)
        chance = draw.choice([0.25, 0.5])
        one, other = draw.sample(sorted(set(values), key=str), 2)
        return [{"value": one, "chance": chance}, {"value": other, "chance": 1 - chance}]

    def event(self):
        draw, name = self.random, self.random.choice(self.ids)
        inputs = self.some([*PLAYERS, *["pace"] * (self.kind == "model")], 1, 3)
        tail = {"of": draw.choice(MEASURES), "beyond": 0.7}
        events = [
            *[{"inputs": {each: self.value(each) for each in inputs}}] * 5,
            *[{"conditions": [self.condition(name)]}] * 2,
            *[{"given": {"known": draw.choice([name, f"!{name}", tail, None, None])}}] * 3,
            {"inputs": dict.fromkeys(PLAYERS, 1)},
            {"conditions": [self.condition(f"added{draw.randrange(3)}")]},
            {"odds": {name: draw.choice([2.5, None])}},
            {"quotes": [{"conditions": self.some(self.ids, 1, 3), "odds": 9}]},
            {"given": {"never": {"of": MEASURES[0], "over": 1000}}},
            *[{"start": {"horizon": draw.choice([7, None])}}] * (self.kind == "moves"),
        ]
        return draw.choice(events)

    def call(self):
        """Return a method's name, its arguments and its keywords."""
        draw, event = self.random, self.event()
        by, top = draw.choice(["lift", "edge", "probability"]), draw.choice([1, 10, 40, 300])
        rank, legs = {"by": by, "top": top}, self.some(self.ids, 1, 3)
        maybe, measures = draw.choice([None, event]), self.some(MEASURES, 1, 3)
        market = [{"leg": legs[0], "probability": 0.4}]
        moved = {"inputs": {"pace": [0.2, 2.5]}} if self.kind == "model" else {}
        calls = [
            *[("apply", [event], rank)] * 7,
            *[("ranking", [], rank | {"masks": draw.random() < 0.3})] * 2,
            *[("what_if", [event], rank | {"movers": draw.choice([None, 3])})] * 2,
            ("query", [[legs, [f"!{legs[0]}"]]], {"event": maybe}),
            ("tickets", [[{"legs": legs}]], {"precision": draw.choice([None, 0.05])}),
            ("distributions", [], {"measures": measures}),
            ("distributions", [], {"of": [measures], "event": maybe}),
            ("cascade", [maybe], rank | {"depth": draw.choice([1, 2])}),
            ("samples", [measures], {}),
            *[("anchor", [market], moved)] * self.anchors,
            ("rehearse", [], {}),
        ]
        return draw.choice(calls)


def reply_of(scanner, method, args, keywords):
    try:
        reply = getattr(scanner, method)(*args, **keywords)
    except JointrankError as error:
        return repr(error)
    if method == "samples":
        return reply.to_pydict()
    return reply and reply.model_dump_json().replace(f'"{scanner.engine.name}"', "null")


def check_sequence(engine, cpu_engine, caller, paths, calls):
    board = caller.board(paths)
    with Scanner(board, engine=engine) as ours, Scanner(board, engine=cpu_engine) as theirs:
        for number in range(calls):
            call = caller.call()
            assert reply_of(ours, *call) == reply_of(theirs, *call), (number, call)
            if caller.random.random() < 0.7:  # otherwise the spare graph may serve the next call
                await_builds()


@pytest.mark.parametrize(
    ("device", "seed"),
    [("emulated", seed) for seed in range(3)]
    + [pytest.param("cuda", seed, marks=pytest.mark.gpu) for seed in range(24)],
    indirect=["device"],
)
@pytest.mark.parametrize("kind", SOURCES)
def test_any_sequence_of_calls_gives_the_cpus_replies(device, cpu_engine, monkeypatch, kind, seed):
    multiprocessors, quads = COUNTING[seed % 3]
    monkeypatch.setattr(device, "multiprocessors", multiprocessors)
    monkeypatch.setattr(shapes, "_MOST_COUNTED_QUADS", quads)
    monkeypatch.setattr(resident, "_RUN_PATHS", 0)  # so further paths use the board's own buffers
    paths, conditions = SIZES[seed // 3 % 4]
    monkeypatch.setattr("jointrank.questions.tickets.paths.MAX_PATHS", 16 * paths)
    is_quick = seed < 3  # anchoring a board of moves would take the emulator seconds
    caller = Caller(kind, seed, conditions, anchors=not (is_quick and kind == "moves"))
    check_sequence(GpuEngine(device), cpu_engine, caller, paths, 40 if is_quick else 100)


class Feed(Caller):
    """Mostly changes one input, under one ranking, so that the last launch may be replayed."""

    def call(self):
        draw, rank = self.random, {"by": "edge", "top": 10}
        if draw.random() < 0.1:
            return super().call()
        name = draw.choice([*PLAYERS, *["pace"] * 4 * (self.kind == "model")])
        is_certain = draw.random() < 0.9
        value = draw.choice([0.5, 1, 2]) if name == "pace" or self.kind == "moves" else 1
        inputs = dict.fromkeys(PLAYERS, 1) | {name: value if is_certain else self.value(name)}
        more = draw.choices([{}, self.event(), {"given": {"known": None}}], [4, 4, 2])[0]
        return "apply", [more | {"inputs": inputs}], rank


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SOURCES)
def test_a_launch_is_replayed_only_where_it_gives_the_cpus_reply(
    device, cpu_engine, monkeypatch, kind, seed
):
    def noted(*arguments):
        replayed.append(launch_again(*arguments))
        return replayed[-1]

    replayed, launch_again = [], resident.GpuResident._launch_again
    monkeypatch.setattr(resident.GpuResident, "_launch_again", noted)
    monkeypatch.setattr(resident, "_BRIEF_S", 60)
    check_sequence(GpuEngine(device), cpu_engine, Feed(kind, seed, 9, anchors=False), 100, 120)
    assert sum(replayed) >= 5

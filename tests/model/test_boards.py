"""A model as a board's source: its inputs, its measures, and every question about it."""

import math

import numpy as np
import pytest
from click.testing import CliRunner
from support.service_rig import Rig, anywhere, expected, refusal

from jointrank import BadInput, Budgets, OverBudget, Scanner, trace
from jointrank.board.compiler import compile_board
from jointrank.engine.sample import Sample
from jointrank.model.typed import WORK_PER_STEP
from jointrank.service.cli import main

MATCH = """\
import math

def path(random, present={"ann": True, "bob": True, "cy": False}, form={"ann": 1.0, "bob": 1.0},
         shift=0.0, rounds=3, doubles=False):
    points = {name: 0 for name in present}
    for _ in range(rounds):
        for name in points:
            if present[name]:
                points[name] += random.poisson(form.get(name, 0.5)) * (2 if doubles else 1)
    lead = points["ann"] - points["bob"] + random.normal(shift)
    return {
        "points": points,
        "lead": lead,
        "close": [abs(lead) < 1, abs(lead) < 2],
        "fails_at": random.exponential() if lead > 1 else math.inf,
        "large": random.integers(2**40),
    }
"""
CONDITIONS = [
    {"id": "ann", "of": "ann.points", "over": 2, "odds": 1.9},
    {"id": "ann_many", "of": "ann.points", "min": 5},
    {"id": "bob", "of": "bob.points", "under": 3.25},
    {"id": "behind", "of": "lead", "under": -0.5},
    {"id": "close", "of": "close.0", "min": 1},
    {"id": "apart", "of": "close.0", "max": 0},
    {"id": "never", "of": "fails_at", "over": 1e300},
    {"id": "large", "of": "large", "over": 2**39},
    {"id": "total", "of": ["ann.points", "bob.points"], "min": 6},
    {"id": "mixed", "of": {"lead": 0.5, "close.1": -1, "fails_at": 0}, "min": 0},
]
BOARD = {"model": MATCH, "paths": 300, "conditions": CONDITIONS, "combinations": [{"size": 2}]}
DOUBTS = {
    "bob": [{"value": 1, "chance": 0.7}, {"value": "out", "chance": 0.3}],
    "shift": [{"value": -1, "chance": 0.25}, {"value": 2.5, "chance": 0.75}],
}
URL = "/v1/boards/match"


def everything(engine):
    """Ask a board every kind of question, between events of every kind."""
    found = []
    with Scanner(BOARD, engine=engine) as scanner:
        for event in (
            {"inputs": {"rounds": 4, "doubles": True, "ann.form": 0.6}},
            {"inputs": DOUBTS, "odds": {"ann": None}},
            {"conditions": [{"id": "behind", "of": "lead", "over": 1e-300}]},
            {"conditions": [{"id": "new", "of": "cy.points", "min": 1}], "inputs": {"cy": 1}},
        ):
            found.append(scanner.apply(event, masks=True, movers=3))
        legs = ["close", {"of": "lead", "over": 0.25}]
        found += [
            scanner.query([["ann", "!never", "total"]], subsets=True),
            scanner.tickets([{"legs": legs}], precision=0.02),
            scanner.distributions(thresholds=8),
            scanner.cascade(top=2),
        ]
    text = [each.model_dump_json() for each in found]
    return [each.replace(f'"engine":"{engine.name}"', "") for each in text]


def test_every_question_gets_the_same_answer_from_both_engines(device, cpu_engine):
    from jointrank.gpu import GpuEngine

    assert everything(GpuEngine(device)) == everything(cpu_engine)


def test_conditions_hold_where_python_says(cpu_engine):
    inputs = {"shift": -0.75, "rounds": 2, "bob.form": 2}
    traced = [trace(MATCH, n, 7, inputs) for n in range(300)]
    with Scanner(BOARD | {"seed": 7, "inputs": inputs}, engine=cpu_engine) as scanner:
        answer = scanner.query([["behind"], ["never"], ["total", "apart"]])
    assert [result.hits for result in answer.results] == [
        sum(each["lead"] < -0.5 for each in traced),
        sum(each["fails_at"] == math.inf for each in traced),
        sum(e["ann.points"] + e["bob.points"] >= 6 and not e["close.0"] for e in traced),
    ]


def test_only_the_present_can_be_out_and_they_void_their_measures(cpu_engine):
    with Scanner(BOARD, engine=cpu_engine) as scanner:
        answer = scanner.query([["ann"], ["behind"]], event={"inputs": {"ann": "out", "shift": -1}})
        assert [result.void for result in answer.results] == [True, False]
        assert [each.out for each in scanner.cascade().followups] == [
            [],
            ["ann"],
            ["bob"],
            ["ann", "bob"],
        ]
        values = {each["id"]: each["value"] for each in scanner.board()["inputs"]}
        assert values == {
            "ann": 1,
            "bob": 1,
            "cy": "out",
            "ann.form": 1.0,
            "bob.form": 1.0,
            "shift": 0.0,
            "rounds": 3,
            "doubles": False,
        }
        for event, words in (
            ({"inputs": {"shift": "out"}}, "cannot be out"),
            ({"inputs": {"rounds": 2.5}}, "must be a whole number"),
            ({"inputs": {"doubles": 2}}, "true or false"),
            ({"inputs": {"ann": 0.5}}, '1 or "out"'),
            ({"inputs": {"from": 1}}, "unknown input"),
            ({"scales": {"lead": 2}}, "change its inputs"),
            ({"conditions": [CONDITIONS[3] | {"needs": ["shift"]}]}, "can never be out"),
        ):
            with pytest.raises(BadInput, match=words):
                scanner.apply(event)


def test_an_infinite_measure_has_no_mean(cpu_engine):
    with Scanner(BOARD, engine=cpu_engine) as scanner:
        (found,) = scanner.distributions(measures=["fails_at"]).distributions
        never = scanner.query([["never"]]).results[0].probability
    assert (found.mean, found.max, found.standard_deviation) == (None, None, None)
    assert found.quantiles[0].value < 1 and found.quantiles[-1].value is None
    assert found.thresholds[0].probability == 1 and found.thresholds[-1].probability > never > 0.5


def test_a_model_moves_the_rows_of_a_table(compiled_engine):
    text = """\
STATES = ["PA", "MI", "WI", "AZ", "GA", "NV", "NC", "FL", "TX"]
def path(random, row, swing=0.0):
    won = 0
    for state in STATES:
        won += row[state] + swing + random.uniform(-1e-9, 1e-9) > 0
    return {"won": won, "seats": row["seats"] // 2, "third": row["third"]}
"""
    draws = np.random.default_rng(1).normal(size=(9, 200)).round(2) + 0.005
    table = dict(
        zip(("PA", "MI", "WI", "AZ", "GA", "NV", "NC", "FL", "TX"), draws.round(3), strict=True)
    )
    table |= {"seats": np.arange(200), "third": np.arange(200) / 3}
    board = {"model": text, "samples": table, "conditions": [{"id": "most", "of": "won", "min": 5}]}
    with Scanner(board, engine=compiled_engine) as scanner:
        scanner.apply({"inputs": {"swing": 0.5}})
        found = scanner.samples().to_pydict()
        assert scanner.tickets([{"legs": ["most"]}], precision=0.001).results[0].paths == {
            "board": 200
        }
    assert found == {
        "won": (draws + 0.5 > 0).sum(axis=0).tolist(),
        "seats": (table["seats"] // 2).tolist(),
        "third": table["third"].tolist(),
    }
    with pytest.raises(BadInput, match="no column 'PX'"):
        Scanner(board | {"model": text.replace('"PA"', '"PX"')}, engine=compiled_engine)


def test_a_column_without_fractions_does_not_make_an_array_drop_them(cpu_engine):
    text = """\
import numpy as np
def path(random, row):
    prices = np.full(2, row["spot"])
    prices[1] = prices[0] * 1.005
    return {"last": prices[1]}
"""
    board = {"model": text, "samples": {"spot": [100.0, 200.0]}}
    board["conditions"] = [{"id": "up", "of": "last", "over": 100}]
    with pytest.raises(BadInput, match=r"line 4: .*dtype=float"):
        Scanner(board, engine=cpu_engine)
    board["model"] = text.replace('"])', '"], dtype=float)')
    with Scanner(board, engine=cpu_engine) as scanner:
        assert scanner.samples()["last"].to_pylist() == [100 * 1.005, 200 * 1.005]


def test_the_limits_are_as_promised(cpu_engine):
    form = {f"p{n}": n / 1000 for n in range(1024)}
    text = f"""\
def path(random, form={form}):
    drawn = [random.random() for _ in range(2048)]
    return {{"high": [drawn[2 * n] < chance for n, chance in enumerate(form.values())]}}
"""
    board = {"model": text, "paths": 50, "conditions": [{"id": "a", "of": "high.1023", "min": 1}]}
    with Scanner(board, engine=cpu_engine) as scanner:
        assert scanner.query([["a"]]).results[0].hits == 50
        scanner.apply({"inputs": {f"{name}.form": -1 for name in form}})
        assert scanner.query([["a"]]).results[0].hits == 0


def test_an_event_that_fails_stores_nothing_and_the_rest_replay(tmp_path, cpu_engine):
    event = {"inputs": DOUBTS | {"rounds": 2}}
    with Rig(tmp_path, cpu_engine) as server:
        broken = BOARD | {"inputs": [{"id": "ann.form", "value": -1}]}
        refusal(server.put(URL, json=broken), 422, "bad-input", "line 9, on path 0", "poisson()")
        assert server.get(URL).status_code == 404
        server.put(URL, json=BOARD)
        failed = server.post(f"{URL}/events", json={"inputs": {"rounds": 10**6}})
        refusal(failed, 422, "bad-input", "on path 0", "100,000 turns")
        answer = anywhere(server.post(f"{URL}/events", json=event))
        assert answer == expected(cpu_engine, BOARD, event, name="match")
    with Rig(tmp_path, cpu_engine) as server:
        assert anywhere(server.get(f"{URL}/ranking")) == answer
        assert server.put(URL, json=server.get(URL).json()).json()["hash"] == answer["hash"]
    replayed = CliRunner().invoke(main, ["replay", "match", "--data", str(tmp_path)])
    assert replayed.exit_code == 0, replayed.output


def test_a_python_file_is_a_board_file(tmp_path, cpu_engine):
    (tmp_path / "chances.py").write_text("HEADS = 0.25\n")
    (file := tmp_path / "coin.py").write_text(
        "from chances import HEADS\n"
        "def toss(random):\n"
        "    return {'heads': random.random() < HEADS, 'odd': 1 / random.integers(2000)}\n"
        "board = {'model': toss, 'paths': 99}\n"
        "board['conditions'] = [{'id': 'h', 'of': 'heads', 'min': 1}]\n"
    )
    assert 10 < Scanner(file, engine=cpu_engine).query([["h"]]).results[0].hits < 40
    file.write_text(file.read_text().replace("2000", "2"))
    with pytest.raises(BadInput, match=r"coin\.py, line 3, on path \d: division by zero"):
        Scanner(file, engine=cpu_engine).ranking()
    file.write_text("x = 1\nboard = y\n")
    with pytest.raises(BadInput, match=r"coin\.py: line 2: NameError"):
        Scanner(file, engine=cpu_engine)


def test_a_deepened_ticket_leaves_later_answers_on_the_boards_own_paths(compiled_engine):
    board = {
        "model": "def path(random, k=0.0):\n    return {'x': random.normal() + k}",
        "paths": 20_000,  # so many that a GPU makes further paths with the board's own buffers
        "conditions": [{"id": "high", "of": "x", "over": 2}],
        "combinations": [{"size": 1}],
        "rank": {"by": "probability"},
    }
    event, answers = {"inputs": {"k": 0.1}}, []
    for precision in (None, 0.03):
        with Scanner(board, engine=compiled_engine) as scanner:
            (price,) = scanner.tickets([{"legs": ["high"]}], precision=precision).results
            answers.append((price.paths, scanner.apply(event).results))
    assert [paths["board"] for paths, _ in answers] == [20_000, 80_000]
    assert answers[0][1] == answers[1][1]


WAITING = {
    "model": """
def path(random):
    n = 0
    while random.random() < 0.99:
        n += 1
    return {"n": n}
""",
    "paths": 64,
    "conditions": [{"id": "long", "of": "n", "min": 100}],
}


def test_precision_stops_where_a_loop_of_unknown_length_would_pass_the_budget(compiled_engine):
    for steps, paths in ((300_000, 256), (1_200_000, 1024)):
        scanner = Scanner(WAITING, engine=compiled_engine, budgets=Budgets(steps=steps))
        [priced] = scanner.tickets([{"legs": ["long"]}], precision=0.02).results
        assert priced.paths == {"board": paths} and "not reached" in priced.warnings[0]


def test_engines_count_the_same_work_on_further_paths(compiled_engine, cpu_engine):
    def work(engine, most_steps=None):
        compiled, state = compile_board(WAITING, None, most_steps)
        return Sample().beyond(range(64, 256)).values(engine.load(compiled), state, [0]).work

    whole = work(cpu_engine)
    assert work(compiled_engine) == whole > 192 * 100
    with pytest.raises(OverBudget):  # though each third of those paths is within it
        work(compiled_engine, whole // WORK_PER_STEP * 2 // 3)

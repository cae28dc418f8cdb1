"""Idioms of real simulators, against CPython. Those of one kind share a model, to compile once."""

import textwrap

import pytest
from support.model_programs import on_engine

from jointrank import trace
from jointrank.model.compiler import compile_model
from jointrank.model.errors import ModelError

HEAD = """\
import math
import numpy as np
W = np.array([0.5, 0.3, 0.2])
M = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.1, 0.8]])
NAMES = ["a", "b", "c"]
VOTES = {f"s{n}": n + 3 for n in range(12)}
def path(random, k=3):
    u, i, n = random.random(), random.integers(3), random.poisson(4)
    z, found = random.normal(size=12), {}
"""


def text_of(idioms):
    """Each idiom is a few lines that end with an expression. A blank line comes between."""
    lines = []
    for number, idiom in enumerate(textwrap.dedent(idioms).strip().split("\n\n")):
        *statements, value = idiom.splitlines()
        lines += [*statements, f"found['idiom{number}'] = {value}"]
    lines += ["found['next'] = random.random()", "return found"]
    return HEAD + textwrap.indent("\n".join(lines), "    ")


IDIOMS = {
    "views and copies": """
        grid = z.reshape(3, 4)
        view, copy = grid.ravel(), grid.flatten()
        view[n % 12], copy[i] = u, 9
        [view.sum(), copy.sum(), grid[i].sum(), z[i]]
    """,
    "arrays whose length varies": """
        at = np.where(z > 0)[0]
        [at[0] if len(at) else -1, at.sum(), z[i : i + 3] @ W, (z[i:][:3] * W).sum()]

        [np.diff(z[i : i + 4]).max(), np.cumsum(z[:k])[-1], z[n % 9 :: -2].sum(), z[:i] @ W[:i]]

        claims = random.lognormal(size=n) * random.random(n)
        claims[claims > 1] = 1
        [claims.sum(), len(claims[claims > 0.5][1:]), np.sort(claims)[-2:].sum()]

        a = np.zeros(k) + np.arange(k)
        a[i] = u
        [a.sum(), a[-1], np.concatenate([[0], z[:i], a])[2], random.normal(a, size=k).min()]

        a = z[z > -1]
        alias, view = a, a[:2]
        a *= 2
        view[0] = 7
        alias.sum()

        a = z.copy()
        a[a > 0] = a[a > 0][::-1]
        a[i : i + 3] = W
        a[np.where(a < 0)] += random.random((a < 0).sum())
        a

        z[random.integers(12, size=i)].sum()

        alive = np.arange(16)
        for _ in range(10):
            alive = alive[random.random(len(alive)) < 0.9]
        alive.sum()

        mask, total = z > 0, 0.0
        before = z[mask]
        for j in range(12):
            total += (before * z[mask]).sum()
            mask[j], mask[0] = mask[0], mask[j]
        total
    """,
    "arrays of indices in two dimensions": """
        [M[i, [0, 2]], M[[2, i]], M[:, [i, 0]], M[np.arange(3), random.integers(3, size=3)]]

        a = M * u
        a[[0, 2]] += W
        a[W > u, i] *= 2
        a[[0, 0, 1], [i, 1, 2]] += 1
        a[np.where(a < 0.1)] = 0
        a[:, [True, False, True]] + np.full((3, 2), W[:2])
    """,
    "containers that a loop makes and then changes": """
        grid = [[0] * k for _ in range(k)]
        grid[i][n % k] += 1
        [sum(grid[0]), grid[1][1], sum(map(sum, grid))]

        people = [{"sick": False, "days": 0} for _ in range(200)]
        for day in range(k):
            people[random.integers(200)]["sick"] = True
            for person in [each for each in people if each["sick"]]:
                person["days"] += 1
        sum(person["days"] for person in people)

        waiting, done = [], []
        while random.random() < 0.9:
            job = {"left": random.integers(1, 4), "turns": []}
            waiting.append(job)
            job["left"] += 1
            first = min(waiting, key=lambda each: each["left"])
            first["left"] -= 2
            first["turns"].append(len(waiting))
            if first["left"] <= 0:
                waiting = [each for each in waiting if each is not first]
                first["end"] = len(done)
                done.append(first)
        [len(waiting), sum(each["end"] + sum(each["turns"]) for each in done)]

        orders, stock = [], 0
        for day in range(300):
            stock += sum(each["size"] for each in orders if each["due"] == day)
            orders = [each for each in orders if each["due"] > day]
            orders.append({"due": day + 1 + day % 3, "size": n + day % 5})
        stock

        particles = [[j, 0] for j in range(4)]
        particles[i] = list(particles[n % 4])
        for _ in range(40):
            particles[random.integers(4)] = particles[random.integers(4)].copy()
            particles[i][1] += 1
        particles

        a = b = [0]
        while a[0] < 3 * u:
            a[0] += 1
            a = b = [b[0]]
        a[0] + b[0]
    """,
    "dicts whose keys differ between paths": """
        won = {}
        for state in VOTES:
            if random.random() < 0.5:
                won[state] = "D"
            else:
                won[state] = "R"
        sum(VOTES[state] for state, party in won.items() if party == "D")

        counts = {}
        for _ in range(500):
            name = random.choice(NAMES, p=[0.99, 0.005, 0.005])
            counts[name] = counts.get(name, 0) + 1
        [len(counts), list(counts.values())[-1], sum({**counts, "z": 1}.values())]

        shares = {name: random.gamma(20) for name in NAMES}
        while len(shares) > 1:
            moved = shares.pop(min(shares, key=shares.get))
            for name in shares:
                shares[name] += moved * random.random()
        ["a" in shares, max(shares.values()), shares.pop("b", -1), bool(shares)]

        left = {"a": 1, "b": 2, "c": 3}
        for _ in range(k):
            left = {name: votes for name, votes in left.items() if random.random() < 0.8}
        sum(left.values())

        level = {0: 1.0}
        for year in range(1, 10):
            level[year] = level[year - 1] * u
        del level[3]
        sum(level.values())
    """,
    "arrays of strings": """
        sectors = np.array(NAMES * 4)
        [z[sectors == "a"].sum(), np.where(sectors != NAMES[i], z, 0).sum(), len(sectors[z > 0])]

        [sectors[np.argsort(z)][0] == "a", (sectors[:3] == NAMES).sum()]

        picks = random.choice(NAMES, size=4)
        for _ in range(k):
            picks = random.choice(NAMES, size=4)
        [np.sum(picks == "a"), (picks == random.choice(NAMES, size=4)).sum()]

        random.choice(M, size=2).sum(axis=0)
    """,
    "NumPy's numbers beside Python's": """
        [np.where(z > 0, z**0.5 + z**-1.5, 0), np.where(z > -1, np.log1p(z), 0), 2**-i]

        [(0 * z[:2]) ** -1.0, np.log1p(np.array([-1.0, u])), np.clip(z, min=0)]

        [M / M.sum(axis=1, keepdims=True), np.max(z[z > 2], initial=0), np.ones(2, z.dtype)]

        [~(u > W[0]), (u > float(W[0])) + (u > math.sqrt(W[1])), round(W[1] * 8.9166, 2)]

        (z.tolist()[0] > 0) + (z[1].item() > 0)

        (math.exp(z[0]) > 1) + (random.normal(z[1]) > 0)

        ((1 if z[0] > 0 else 0) > 0) + ([1, 5][np.argmax(z[:2])] > 2)

        random.integers(0, 5, 3, int) + random.multivariate_normal(W, np.eye(3), method="eigh")

        print(NAMES[i].title(), np.percentile(z, 5), *(random.random() for _ in range(2)))
        0
    """,
}

SHAPES = """
    ends = []
    for day in range(40):
        ends.append(random.random())
        if ends[-1] > 0.9:
            break
    [np.mean(ends), np.array(ends).sum()]

    quarters, window = [], [0.0, 0.0]
    for day in range(40):
        window.append(random.normal())
        window.pop(0)
        if day % 10 == 9:
            quarters.append(window[0])
    [quarters, window, sorted(ends + window)[:3], z[i : i + 2]]

    seats, leader = {"a": 0, "b": 0}, "a" if u > 0.7 else "b" if u > 0.3 else None
    won = seats.copy()
    if leader:
        seats[leader] += 1
        won[leader] = True
    [won, np.array(list(seats.values())) @ M[:2]]

    column = z.reshape(4, 3)[::-1, i].reshape(2, 2)
    column[1, 0] = 9
    [z, np.linspace(0, 1, num=4, endpoint=False), np.arange(3, step=2, dtype=float) * u]
"""


def test_measures_need_only_have_the_same_shape_on_every_path(cpu_engine):
    text = text_of(SHAPES)
    expected = [{name: +x for name, x in trace(text, path).items()} for path in range(20)]
    assert on_engine(cpu_engine, text, "next", 20) == list(map(pytest.approx, expected))


@pytest.mark.parametrize("kind", IDIOMS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_idiom_gives_pythons_values(compiled_engine, kind):
    text = text_of(IDIOMS[kind])
    found = on_engine(compiled_engine, text, "next", 40)
    expected = [{name: +x for name, x in trace(text, path).items()} for path in range(40)]
    assert found == [pytest.approx(each, rel=1e-12, abs=1e-13) for each in expected]


@pytest.mark.parametrize(
    ("idiom", "words"),
    [
        ("(z[:i] * W).sum()", "lengths of the arrays differ"),
        ("(z[:i] + z[:k]).sum()", "lengths of the arrays differ"),
        ("W[:i][k * 2**40]", "out of range"),
        ("np.zeros(n * 1000).sum()", "past its room"),
    ],
)
def test_an_idiom_that_cannot_be_run_fails_a_path(cpu_engine, idiom, words):
    with pytest.raises(ModelError, match=f"line 10, on path 0: .*{words}"):
        on_engine(cpu_engine, text_of(idiom), "next", 8)


@pytest.mark.parametrize(
    ("idiom", "words"),
    [
        ("z[: 1 + (u < 0.1)]", "the same length on every path"),
        ("d = {'a': 1}\nif u < 0.1: d['b'] = 1\nd", "some lack 'b'"),
    ],
)
def test_a_path_that_returns_other_measures_than_the_first_fails(cpu_engine, idiom, words):
    odd = next(path for path in range(99) if trace(text_of("u"), path)["idiom0"] < 0.1)
    with pytest.raises(ModelError, match=f"on path {odd}: .*{words}"):
        on_engine(cpu_engine, text_of(idiom), "next", 99)


def test_the_work_on_an_array_is_that_of_its_length_and_not_its_room():
    assert compile_model(text_of("np.exp(random.normal(size=n)).sum()")).least_work < 2048

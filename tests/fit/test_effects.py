"""Planted effects are found, nothing else is, and the device agrees with the CPU."""

import numpy as np
import pytest
from emulator import EmulatedDevice

from jointrank.board.models import Effect
from jointrank.fit.effects import board_effects, find_effects
from jointrank.fit.totals import LoggedMove, TotalsBuilder
from jointrank.gpu.fit.effects import DeviceJudge
from jointrank.loadtest.bench.fit import measure_fit
from jointrank.loadtest.bench.fit_logs import team_totals, team_values
from jointrank.reference import effects as rules


def team(seed, effects, runs=300, inputs=6):
    rng = np.random.default_rng(seed)
    return team_totals(rng, team_values(rng, runs, inputs, effects), kinds=2, moves_per_run=120)


def factors(verdicts):
    effects = map(Effect.check, board_effects(verdicts))
    return {(effect.without, effect.input): effect.factor for effect in effects}


def test_planted_effects_are_recovered_without_their_shadows(device):
    totals = team(1, {(0, 1): 2.0, (0, 2): 1.5, (3, 4): 0.5}, runs=600)
    verdicts = find_effects(totals, device)
    assert verdicts == find_effects(totals, None)
    expected = {("i0", "i1"): 2.0, ("i0", "i2"): 1.5, ("i3", "i4"): 0.5}
    assert factors(verdicts) == pytest.approx(expected, rel=0.08)
    assert {verdict.kind for verdict in verdicts} == {None, "k0", "k1"}
    assert verdicts[0].confirmed and list(verdicts[0].checks) == list(rules.CHECKS)
    assert not verdicts[-1].confirmed and not verdicts[-1].checks


@pytest.mark.parametrize("seed", range(10))
def test_a_log_with_no_effects_yields_none(seed):
    verdicts = find_effects(team(seed, {}, runs=[60, 400][seed % 2]))
    assert len(verdicts) > 50
    assert board_effects(verdicts) == []


def test_an_effect_on_one_kind_of_counter_is_named():
    rng, builder = np.random.default_rng(2), TotalsBuilder()
    for run in range(200):
        there = "abc" if rng.random() < 0.7 else "bc"
        for by in rng.choice(list(there), 60).tolist():
            points = int(rng.random() < (0.8 if by == "b" and "a" not in there else 0.4))
            builder.add(run, str(run), LoggedMove("p", by, credit=((f"{by}.points", points),)))
    [found] = [verdict for verdict in find_effects(builder.build()) if verdict.confirmed]
    assert (found.without, found.input, found.kind) == ("a", "b", "points")
    assert (found.factor, found.value_factor) == pytest.approx((2, 1), rel=0.1)


def test_opponents_and_strangers_are_not_effects():
    """Each side has its own phase, so a team-mate takes up the slack and an opponent does not.

    Odd and even runs are between different pairs of teams.
    """
    rng, builder = np.random.default_rng(3), TotalsBuilder()
    for run in range(400):
        for side, phase in enumerate(("home", "away")):
            squad = [
                f"{run % 2}{side}{shirt}" for shirt in range(4) if shirt < 2 or rng.random() < 0.75
            ]
            for by in rng.choice(squad, 60).tolist():
                builder.add(run, str(run), LoggedMove(phase, by))
    verdicts = find_effects(builder.build())
    assert verdicts and all(verdict.without[0] == verdict.input[0] for verdict in verdicts)
    assert board_effects(verdicts) == []


def test_short_runs_say_nothing_of_absence():
    rng = np.random.default_rng(4)
    assert find_effects(team_totals(rng, np.ones((3000, 30)), kinds=1, moves_per_run=6)) == []
    assert find_effects(TotalsBuilder().build()) == []


@pytest.mark.parametrize("by", [None, "a"])
@pytest.mark.parametrize("moves_per_run", [1, 20])
def test_a_log_without_a_pair_of_inputs_has_no_tests(by, moves_per_run):
    builder = TotalsBuilder()
    for line in range(400):
        builder.add(line, str(line // moves_per_run), LoggedMove("p", by, credit=(("c", 1),)))
    assert find_effects(builder.build()) == []


def test_only_the_busiest_inputs_are_tested():
    rng = np.random.default_rng(5)
    values = team_values(rng, 60, 70, {}) * (np.arange(70) < 64) + 0.1 * (np.arange(70) >= 64)
    tested = {verdict.input for verdict in find_effects(team_totals(rng, values, 1, 1000))}
    assert tested == {f"i{number}" for number in range(64)}


def checks_passed(judge, absent, raised):
    """The outcome of each check, when the rate is high in the `raised` runs."""
    noise = np.random.default_rng(6).integers(0, 200, len(absent))
    rates = np.broadcast_to(1000 + 500 * raised + noise, (1, 2, len(absent))).astype(np.uint16)
    states = np.array([np.where(absent, rules.ABSENT, rules.PRESENT), 0 * noise + rules.PRESENT])
    problem = rates, states.astype(np.uint8), np.array([[0, 1, 0]], np.uint32), 1
    [finding] = judge(*problem)
    assert finding.tolist() == rules.judge(*problem)[0].tolist() and finding[rules.CLEARED]
    return dict(zip(rules.CHECKS, finding[rules.PASSED].tolist(), strict=True))


def test_each_check_fails_on_the_fault_that_it_is_for(device):
    judge, run = DeviceJudge(device), np.arange(200)
    absent = run % 10 == 1

    def failed(absent, raised):
        return {name for name, ok in checks_passed(judge, absent, raised).items() if not ok}

    assert failed(absent, absent) == set()
    assert failed(absent, run % 10 < 2) == {"falsifier"}
    assert failed(run // 20 == 3, run // 20 == 3) >= {
        "falsifier"
    }  # one spell cannot be told from a trend
    assert failed(absent, absent & (run < 100)) == {"late_half"}
    assert failed(absent, absent & (run > 100)) == {"early_half"}
    assert "placebo" in failed(absent, np.random.default_rng(0).permutation(200) % 2 * 4)


def random_problem(seed, runs):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet([1, 1, 3], 5)
    states = np.array([rng.choice(3, runs, p=row) for row in chances], np.uint8)
    rates = rng.integers(0, rules.MAX_RATE // 2, (2, 5, runs)) << (states[0] == rules.ABSENT)
    tests = np.argwhere(np.ones((5, 5, 2))).astype(np.uint32)
    return rates.astype(np.uint16), states, tests, 300


@pytest.mark.parametrize("runs", [1, 5, 31, 32, 33, 64, 500])
def test_findings_are_the_same_bytes(device, runs):
    problem = random_problem(runs, runs)
    expected = rules.judge(*problem)
    assert DeviceJudge(device)(*problem).tobytes() == expected.tobytes()
    assert runs < 30 or 0 < expected[:, rules.CLEARED].sum() < len(expected)


@pytest.mark.parametrize("multiprocessors", [1, 40])
@pytest.mark.parametrize("order", ["reverse", "shuffled"])
def test_the_scheduling_does_not_matter(order, multiprocessors):
    problem, device = random_problem(7, 200), EmulatedDevice(multiprocessors, order=order)
    assert DeviceJudge(device)(*problem).tobytes() == rules.judge(*problem).tobytes()


def test_the_largest_numbers_do_not_overflow(device):
    absent = np.arange(rules.MAX_RUNS) % 4 == 1
    states = np.array([np.where(absent, rules.ABSENT, rules.PRESENT), 0 * absent + rules.PRESENT])
    rates = np.broadcast_to(~absent * rules.MAX_RATE, (1, 2, rules.MAX_RUNS)).astype(np.uint16)
    problem = rates, states.astype(np.uint8), np.array([[0, 1, 0]], np.uint32), 300
    expected = rules.judge(*problem)
    assert expected[0, rules.PASSED].all()
    assert DeviceJudge(device)(*problem).tobytes() == expected.tobytes()


def test_the_benchmark_runs_both_rows(device):
    figures = measure_fit(device, lines=1000, runs=60, repeats=1)
    assert (figures["ingest"]["lines"], figures["ingest"]["lines_on_host"]) == (1000, 0)
    assert 300 < figures["ingest"]["bytes"] / 1000 < 340
    assert figures["effects"]["tasks"] > 2000 and figures["effects"]["device_us"] > 0

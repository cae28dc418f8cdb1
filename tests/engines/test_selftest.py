import json

import pytest
from click.testing import CliRunner

from jointrank import DeviceFault
from jointrank.engine.protocol import HITS, INDEPENDENT
from jointrank.reference import CpuEngine
from jointrank.service import selftest as module
from jointrank.service.commands.selftest import selftest
from jointrank.service.selftest import run_selftest


class Faulty:
    """The CPU engine, with the outcome of one method passed through `spoil`."""

    name, description = "gpu", "a faulty engine"

    def __init__(self, method, spoil):
        self.method, self.spoil = method, spoil

    def load(self, board, *, urgent=True):
        resident = CpuEngine().load(board)
        sound = getattr(resident, self.method)
        setattr(resident, self.method, lambda *args, **named: self.spoil(sound(*args, **named)))
        return resident


def flip(array, *place):
    array[place] ^= 1


def mask_bit(ranking):
    if ranking.masks is None:
        return ranking
    return ranking._replace(masks=bytes([ranking.masks[0] ^ 1]) + ranking.masks[1:])


def row_bit(ranking):
    if len(ranking.rows) == 100:
        flip(ranking.rows, 99, INDEPENDENT)
    return ranking


def subset_bit(prices):
    if len(prices.rows) == 255:
        flip(prices.rows, 200, HITS)
    return prices


def followup_bit(rankings):
    flip(rankings[-1].rows, 0, HITS)
    return rankings


def mean_bit(distributions):
    flip(distributions.summary, 3, 1)
    return distributions


def chance_bits(distributions):
    flip(distributions.table, 3)
    return distributions


def only(monkeypatch, word):
    plan = module._plan
    monkeypatch.setattr(module, "_plan", lambda small: [c for c in plan(small) if word in c[0]])


def test_the_cpu_engine_agrees_with_plain_python(cpu_engine):
    report = run_selftest([cpu_engine])
    assert report.ok
    assert report.engines == ["cpu", "plain"]
    assert all(check.hashes["cpu"] == check.hashes["plain"] for check in report.checks)
    assert len({check.hashes["cpu"] for check in report.checks}) == len(report.checks) == 13


@pytest.mark.slow
def test_two_engines_are_also_compared_at_full_size(cpu_engine):
    report = run_selftest([cpu_engine, CpuEngine(3)])
    assert report.ok
    by_name = {check.name: list(check.hashes) for check in report.checks}
    assert by_name["servers: one scenario, 70 paths"] == ["cpu", "cpu2", "plain"]
    assert by_name["servers: one scenario, 10,000 paths"] == ["cpu", "cpu2"]


@pytest.mark.gpu
def test_a_real_card_passes(cuda_engine, cpu_engine):
    report = run_selftest([cuda_engine, cpu_engine])
    assert [check.detail for check in report.checks if not check.ok] == []
    assert report.engines == ["gpu", "cpu", "plain"]


@pytest.mark.parametrize(
    ("word", "method", "spoil", "detail"),
    [
        ("one scenario", "scan", mask_bit, "full list masks[0] is"),
        ("one scenario", "scan", row_bit, "top 100 rows[99, 6] is"),
        ("subsets", "query", subset_bit, "gpu: rows[200, 2] is"),
        ("cascade", "cascade", followup_bit, "gpu: follow-up ['s01', 's02'] rows[0, 2] is"),
        ("cascade", "cascade", lambda rankings: rankings[1:], "gpu: the cascade has 3 follow-ups"),
        ("distributions", "distributions", mean_bit, "distributions summary[3, 1] is"),
        ("distributions", "distributions", chance_bits, "gpu: mass of measure[3] is"),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, word, method, spoil, detail):
    only(monkeypatch, word)
    report = run_selftest([Faulty(method, spoil)])
    (check,) = report.checks
    assert not report.ok
    assert check.detail.startswith(detail)
    assert check.hashes["gpu"] != check.hashes["plain"]


def test_a_device_fault_fails_the_checks_and_the_device_is_left_alone(monkeypatch):
    calls = []

    def fail(outcome):
        calls.append(outcome)
        raise DeviceFault("error 700")

    only(monkeypatch, "an input out")
    report = run_selftest([Faulty("scan", fail)])
    assert not report.ok
    assert [check.detail for check in report.checks] == ["gpu failed: error 700"] * 2
    assert len(calls) == 1


def test_one_implementation_proves_nothing(monkeypatch):
    only(monkeypatch, "subsets")
    assert not run_selftest([]).ok


def test_the_command(monkeypatch):
    only(monkeypatch, "one scenario")
    passed = CliRunner().invoke(selftest, ["--json"], env={"JOINTRANK_ENGINE": "cpu"})
    assert passed.exit_code == 0
    assert json.loads(passed.stdout)["ok"] is True

    faulty = Faulty("scan", mask_bit)
    faulty.name = "cpu"
    monkeypatch.setattr("jointrank.reference.CpuEngine", lambda: faulty)
    failed = CliRunner().invoke(selftest, ["--engine", "cpu"])
    assert failed.exit_code == 1
    assert "FAIL servers: one scenario" in failed.stdout
    assert "on cpu but" in failed.stdout

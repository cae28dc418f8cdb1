"""The benchmark's models: every peer simulates what the engine does, and the tables add up."""

import importlib.util

import pytest

from jointrank.loadtest.bench.models import measure, tables
from jointrank.loadtest.bench.models.plain import MODELS
from jointrank.loadtest.bench.session import BenchSession, BenchSettings, Mismatch, reasons
from jointrank.loadtest.timing import Effort, percentiles

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def session(cpu_engine):
    return BenchSession(BenchSettings(scale=0.001, max_paths=4000), cpu_engine, cpu_engine)


def test_the_section_runs_without_a_gpu(session):
    report = {"sections": {"models": measure.measure_models(session)}}
    assert reasons(report, "failed") == {}
    assert tables.gpu_table(report) == ""
    assert "loans, all pairs" in tables.events_table(report)
    if "skipped" not in report["sections"]["models"]["cpu"]:
        assert tables.cpu_table(report).count(" x") == 3 * len(MODELS)


@pytest.mark.parametrize(("name", "paths"), [("jax", 4000), ("jax-rbg", 4000), ("numba-cuda", 96)])
def test_a_gpu_peer_gives_the_engines_shares_on_a_cpu(session, monkeypatch, name, paths):
    listing = measure.GPU_PEERS[name]
    if not all(map(importlib.util.find_spec, listing.imports)):
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    cases = {
        model: measure.Case(model, paths, measure.shares_of(session, model), Effort(1, 1))
        for model in MODELS
    }
    halves = {"one": dict([*cases.items()][:2]), "other": dict([*cases.items()][2:])}
    peer = measure.gpu_peers({name: listing}, halves, None)[name]
    assert reasons(peer, "failed") == {}
    assert all(peer[model]["p50_us"] > 0 for model in MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_the_plain_loops_give_the_engines_shares_on_more_paths_than_are_timed(session, name):
    case = measure.Case(name, 5000, measure.shares_of(session, name), Effort(1, 1))
    measure.order_for(measure.LOOPS, {name: case}, None).cases[name]()


def test_a_cpu_peer_that_the_report_lacks_has_dashes():
    took = {"loans_small": percentiles([10_000]) | {"paths": 10}}
    cpu = {"jointrank": took, "numpy": took, "python": took}
    row = tables.cpu_table({"sections": {"models": {"cpu": cpu}}}).splitlines()[-1]
    assert [cell.strip() for cell in row.split("|")[-4:-1]] == ["1 x", "-", "-"]


def test_a_peer_with_other_shares_is_not_timed():
    case = measure.Case("tennis", 4000, [0.6, 0.68, 0.5], Effort(1, 1))
    with pytest.raises(Mismatch, match="games holds on a share of"):
        measure.order_for(measure.NUMPY, {"tennis": case}, None).cases["tennis"]()


def test_the_faster_peer_counts_and_a_loss_is_shown():
    def took(loans_us, queue_us):
        times = {"loans_small": loans_us, "queue_small": queue_us}
        return {key: percentiles([us * 1000]) | {"paths": 10} for key, us in times.items()}

    gpu = {
        "jointrank": {k: one | {"simulation": took(5, 25)[k]} for k, one in took(10, 100).items()},
        "numba-cuda": took(90, 50),
        "jax": {"skipped": "not installed"},
        "jax-rbg": took(80, 70),
    }
    *_, loans, queue, mean = tables.gpu_table({"sections": {"models": {"gpu": gpu}}}).splitlines()
    assert " 8 x " in loans and "0.5 x **peer wins**" in queue and " 2 x " in mean
    assert " 16 x " in loans and " 2 x " in queue and " 5.66 x " in mean

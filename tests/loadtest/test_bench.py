import json
import os
import time

import pytest
from click.testing import CliRunner

from jointrank import OverBudget, Scanner, Unavailable
from jointrank.engine.protocol import HITS
from jointrank.gpu import KERNELS, GpuEngine
from jointrank.gpu.runtime.sources import sources_hash
from jointrank.loadtest import workloads
from jointrank.loadtest.bench import lone, machine, requests, run, tickets, traffic
from jointrank.loadtest.bench.jobs import DistributionsJob
from jointrank.loadtest.bench.memory import measure_memory
from jointrank.loadtest.bench.rows import measure_rows
from jointrank.loadtest.bench.served import running_server
from jointrank.loadtest.bench.session import BenchSession, BenchSettings, reasons
from jointrank.loadtest.bench.staircase import TITLES, measure_staircase
from jointrank.loadtest.commands import bench
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import fresh_events, time_lone_calls

pytestmark = pytest.mark.slow

TINY = {"scale": 0.001, "max_paths": 40}


class Tampered:
    """An engine whose scans pass through `change`."""

    name, description = "cpu", "tampered"

    def __init__(self, engine, change):
        self.engine, self.change = engine, change

    def load(self, board):
        resident = self.engine.load(board)
        scan = resident.scan
        resident.scan = lambda *asked, **more: self.change(scan(*asked, **more))
        return resident


def invoke(tmp_path, *options):
    small = [
        "--engine=cpu",
        "--max-paths=40",
        "--scale=0.001",
        f"--output={tmp_path}/a/report.json",
    ]
    result = CliRunner().invoke(bench, [*small, *options])
    return result, json.loads((tmp_path / "a/report.json").read_text())


def test_the_command_writes_a_report_of_every_row(tmp_path):
    result, report = invoke(tmp_path, "--section=rows", "--section=memory", "--section=staircase")
    assert result.exit_code == 0, result.output
    rows = report["sections"]["rows"]
    assert list(rows) == list(workloads.WORKLOADS)
    assert all(row["p50_us"] > 0 and len(row["hash"]) == 64 for row in rows.values())
    assert (rows["subsets"]["results"], rows["cascade"]["followups"]) == (255, 121)
    assert report["kernel_hash"] == sources_hash()
    assert list(reasons(report, "skipped")) == ["sections/staircase"]
    assert workloads.WORKLOADS["top100"].title in result.stdout


def test_a_failing_section_is_recorded_and_the_rest_still_runs(tmp_path, monkeypatch):
    monkeypatch.setitem(run.SECTIONS, "rows", lambda session: 1 / 0)
    result, report = invoke(tmp_path, "--section=rows", "--section=memory")
    assert result.exit_code == 1
    assert reasons(report, "failed") == {"sections/rows": "ZeroDivisionError: division by zero"}
    assert report["sections"]["memory"]["events"] == 1


def test_wrong_bytes_are_never_timed_and_a_refusal_is_no_failure(cpu_engine):
    def one_hit_more(ranking):
        ranking.rows[-1, HITS] += 1
        return ranking

    def refuse(ranking):
        raise OverBudget("too many tables")

    forced = {
        "hits": Tampered(cpu_engine, one_hit_more),
        "masks": Tampered(cpu_engine, lambda ranking: ranking._replace(masks=b"")),
        "refuses": Tampered(cpu_engine, refuse),
        "right": cpu_engine,
    }
    session = BenchSession(BenchSettings(rows=("servers",), **TINY), cpu_engine, cpu_engine, forced)
    row = measure_rows(session)["servers"]
    assert {name: next(iter(timed)) for name, timed in row["forced"].items()} == {
        "hits": "failed",
        "masks": "failed",
        "refuses": "skipped",
        "right": "repeats",
    }
    assert row["ratio_to_best"] == round(row["p50_us"] / row["forced"]["right"]["p50_us"], 3)


def test_the_gpu_sections_run_on_a_device(device, cpu_engine):
    forced = {kernel: GpuEngine(device, kernel=kernel) for kernel in KERNELS}
    settings = BenchSettings(rows=("servers", "subsets"), scale=0.00002, max_paths=33)
    session = BenchSession(settings, GpuEngine(device), cpu_engine, forced)
    few = [{"size": 2, "from": ["budget_blown", "batch_late", "s01_busy"]}]
    figures = {
        "rows": measure_rows(session),
        "memory": measure_memory(session),
        "staircase": measure_staircase(session, workloads.servers(combinations=few)),
    }
    assert reasons(figures, "failed") == {}
    row = figures["rows"]["servers"]
    assert row["device"]["kernel"] in KERNELS and "simulate" in row["device"]["stages_us"]
    assert list(figures["staircase"]) == list(TITLES)
    assert figures["memory"]["board_bytes"] > 0


def test_the_http_rows_use_a_real_server(cpu_engine):
    found = traffic.measure_http(BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine))
    assert reasons(found, "failed") == {}
    for mode in traffic.MODES:
        assert list(found[mode]) == list(traffic.TITLES)
        loads = [found[mode][name] for name in ("one", "paced", "twelve", "sixteen")]
        paces = [(load["connections"], bool(load["rate"])) for load in loads if load["checked"]]
        assert paces == [(1, False), (1, True), (12, False), (16, False)]
    assert found["disk"]["one"]["p50_us"] > 0 and found["disk"]["lone"]["p50_us"] > 0


@pytest.mark.parametrize("section", [lone, requests])
def test_every_lone_event_and_request_is_timed(cpu_engine, section):
    measure = run.SECTIONS[section.__name__.rpartition(".")[2]]
    rows = measure(BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine))
    assert reasons(rows, "failed") == {}
    assert list(rows) == list(section.TITLES) and all(row["p50_us"] > 0 for row in rows.values())


def test_every_ticket_and_moved_line_is_timed(cpu_engine):
    session = BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine)
    with running_server("cpu") as url, RemoteServer(url) as server:
        rows = tickets.measure_on(session, server, slow=False)
    assert reasons(rows, "failed") == {}
    assert list(rows) == list(tickets.TITLES) and all(row["p50_us"] > 0 for row in rows.values())


def test_a_table_is_timed_beside_products_and_uploaded_in_every_format(cpu_engine):
    rows = run.SECTIONS["samples"](BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine))
    assert reasons(rows, "failed") == {} and list(reasons(rows, "skipped")) == ["cupy"]
    assert all(rows[name]["p50_us"] > 0 for name in ("rank", "cpu", "numpy", "line"))
    assert len(rows["upload"]) == 3 and len({each["id"] for each in rows["upload"].values()}) == 1


def test_given_and_weights_are_timed(cpu_engine):
    rows = run.SECTIONS["known"](BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine))
    assert [row["p50_us"] > 0 for row in rows["cpu"].values()] == [True] * 6


def test_anchoring_is_timed_and_judged(cpu_engine):
    rows = run.SECTIONS["anchoring"](BenchSession(BenchSettings(**TINY), cpu_engine, cpu_engine))
    for row in (rows["cpu"], rows["cpu_inputs"]):
        assert row["p50_us"] > 0 and 0 < row["mean_miss"] < row["worst_miss"]


def test_a_served_answer_that_differs_from_the_cpus_is_not_timed(cpu_engine):
    wrong = Tampered(cpu_engine, lambda ranking: ranking._replace(ranked=-1))
    rows = requests.measure_requests(BenchSession(BenchSettings(**TINY), cpu_engine, wrong))
    assert set(rows) - set(reasons(rows, "failed")) == {"query", "large-query"}


def test_a_lone_event_is_timed_from_when_it_fell_due():
    timed = time_lone_calls(len, fresh_events("x"), 0.004, 3, lambda: time.sleep(0.05))
    assert timed["repeats"] == 3 and timed["max_us"] > 40_000


def test_about_22_percent_of_the_uneven_steps_are_live(cpu_engine):
    def live_share(document):
        scanner = Scanner(document | {"paths": 4000}, engine=cpu_engine)
        once_a_step = [name for name in scanner.measures if name.endswith((".served", ".errors"))]
        return scanner.distributions(of=[once_a_step]).distributions[0].mean / document["steps"]

    assert live_share(workloads.full_length()) == pytest.approx(1)
    assert live_share(workloads.uneven()) == pytest.approx(0.22, abs=0.01)


def test_the_distributions_table_has_enough_real_rows(cpu_engine):
    job = DistributionsJob(cpu_engine, workloads.wide_counters())
    for value in (b"0.5", b"1.5"):
        assert job.outcome(b'{"inputs":{"s01":%s}}' % value)["table_rows"] >= 67_200


@pytest.fixture
def gpu_shows(tmp_path, monkeypatch):
    """Puts an nvidia-smi of our own on PATH."""

    def install(utilisation, processes):
        bus = "00000000:04:00.0"
        gpu = f"NVIDIA H200, {bus}, 580.1, 143771, {utilisation}, 345, 1980, 3201, 700.00, 30"
        users = "".join(f"{bus}, {4000 + number}\n" for number in range(processes))
        script = tmp_path / "nvidia-smi"
        script.write_text(
            f"#!/bin/sh\ncase $1 in --query-gpu=*) echo '{gpu}';; *) printf '{users}';; esac\n"
        )
        script.chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(machine, "_BETWEEN_LOOKS_S", 0)
    monkeypatch.setattr(machine, "gpu_count", lambda: 1)
    return install


@pytest.mark.parametrize(("utilisation", "processes"), [(60, 0), (0, 1)])
def test_a_busy_gpu_is_refused_and_no_report_is_written(
    gpu_shows, tmp_path, utilisation, processes
):
    gpu_shows(utilisation, processes)
    result = CliRunner().invoke(bench, [f"--output={tmp_path}/report.json"])
    assert isinstance(result.exception, Unavailable) and "is busy" in str(result.exception)
    assert not (tmp_path / "report.json").exists()


@pytest.mark.parametrize(("utilisation", "processes"), [(0, 0), ("[N/A]", 1)])
def test_an_idle_gpu_is_described(gpu_shows, utilisation, processes):
    gpu_shows(utilisation, processes)
    assert machine.require_idle(0, own_processes=processes)["max_clock_mhz"] == "1980"


def test_a_gpu_that_became_busy_fails_the_report(gpu_shows, cpu_engine, tmp_path):
    gpu_shows(0, 1)
    session = BenchSession(BenchSettings(sections=("staircase",)), cpu_engine, cpu_engine)
    idle = machine.read_gpu(0)
    report = run.run_bench(session, idle, tmp_path / "report.json", lambda _: gpu_shows(0, 2))
    assert list(reasons(report, "failed")) == ["gpu_after"]

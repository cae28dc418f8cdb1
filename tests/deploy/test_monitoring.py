"""A real Prometheus scrapes a real server, and answers the dashboard's and the alerts' queries."""

import json
import math
import re
import socket
import subprocess
import time

import httpx
import pytest
import yaml
from support.deploy_files import DEPLOY, program, run
from support.live_server import LiveServer
from support.small_board import small_board

from jointrank import Client

pytestmark = pytest.mark.slow

FOLDER = DEPLOY / "prometheus"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana/dashboards/jointrank.json").read_text())["panels"]
PATIENCE_S = 120


def test_promtool_accepts_the_configuration_and_every_alert_is_tested():
    run("promtool", "check", "config", FOLDER / "prometheus.yml")
    run("promtool", "test", "rules", FOLDER / "alerts.test.yml")
    tested = re.findall(r'alertname="(\w+)"', (FOLDER / "alerts.test.yml").read_text())
    assert set(tested) == {rule["alert"] for rule in RULES}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program("prometheus")
    with LiveServer(tmp_path_factory.mktemp("served"), "--write-key", "secret") as live:
        yield live


@pytest.fixture(scope="module")
def ask(server, tmp_path_factory):
    """Evaluates a query, once Prometheus has seen events being applied."""
    folder, config = tmp_path_factory.mktemp("prometheus"), FOLDER / "prometheus.yml"
    text = config.read_text().replace("jointrank:8000", f"127.0.0.1:{server.port}")
    text = text.replace("alerts.yml", json.dumps(str(FOLDER / "alerts.yml")))
    (folder / config.name).write_text(re.sub(r"_interval: \w+", "_interval: 1s", text))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = {"config.file": config.name, "storage.tsdb.path": "tsdb", "web.listen-address": address}
    command = [program("prometheus"), *(f"--{flag}={value}" for flag, value in flags.items())]

    def evaluate(query):
        reply = http.get("/api/v1/query", params={"query": query}).raise_for_status()
        return reply.json()["data"]["result"]

    with (
        httpx.Client(base_url=f"http://{address}", timeout=60, trust_env=False) as http,
        subprocess.Popen(command, cwd=folder) as process,
    ):
        try:
            _apply_events_until_seen(server, evaluate)
            yield evaluate
        finally:
            process.kill()


def _apply_events_until_seen(server, evaluate):
    deadline = time.monotonic() + PATIENCE_S
    with Client(server.url, key="secret", timeout_s=PATIENCE_S) as client:
        client.put("small", small_board())
        while time.monotonic() < deadline:
            client.apply("small", {})
            try:
                if evaluate("changes(jointrank_events_total[5m]) >= 2"):
                    return
            except httpx.HTTPError:
                pass  # it is still starting
            time.sleep(0.25)
    pytest.fail("Prometheus never saw the events")


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_shows_numbers(ask, panel):
    for target in panel["targets"]:
        series = ask(target["expr"].replace("$__rate_interval", "5m").replace("$instance", ".+"))
        assert any(math.isfinite(float(one["value"][1])) for one in series), target["expr"]
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert all(label in one["metric"] for one in series)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_watches_real_series(ask, rule):
    expression = rule["expr"].replace('engine="gpu"', 'engine="cpu"')
    selectors = re.findall(r"\b(?:jointrank_\w+|process_\w+|up)(?:{.*?})?", expression)
    assert selectors
    assert [selector for selector in selectors if not ask(selector)] == []


def test_a_healthy_server_fires_no_alert(ask):
    assert ask('ALERTS{alertstate="firing"}') == []


def test_promtool_finds_no_fault_in_the_metrics(server):
    with Client(server.url) as client:
        text = client.metrics()
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)

"""Compose, Kubernetes and systemd, each through its own validator."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from support.deploy_files import DEPLOY, ROOT, run

from jointrank.service.commands.serve import serve
from jointrank.service.http.access import PROBES
from jointrank.service.settings import Settings

KEY = {"JOINTRANK_WRITE_KEYS": "a-key"}
UNIT = DEPLOY / "systemd" / "jointrank.service"


def compose(*overrides, env=KEY, check=True):
    files = [part for name in ("docker-compose.yml", *overrides) for part in ("-f", name)]
    arguments = ("--env-file", os.devnull, *files, "config", "--format", "json")
    return run("docker-compose", *arguments, env=env, check=check)


def kustomize(folder):
    built = run("kustomize", "build", DEPLOY / "kubernetes" / folder).stdout
    return {document["kind"]: document["spec"] for document in yaml.safe_load_all(built)}


def test_compose_keeps_to_loopback_and_needs_no_gpu():
    services = json.loads(compose().stdout)["services"]
    assert services.keys() == {"jointrank", "prometheus", "grafana"}
    for service in services.values():
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        assert all(Path(v["source"]).exists() for v in service["volumes"] if v["type"] == "bind")
        assert "deploy" not in service
    ours = services["jointrank"]
    assert [(v["type"], v["target"]) for v in ours["volumes"]] == [("volume", "/data")]
    assert int(ours["stop_grace_period"].removesuffix("s")) > Settings.drain_s


@pytest.mark.parametrize("env", [{}, {"JOINTRANK_WRITE_KEYS": ""}], ids=["unset", "empty"])
def test_compose_has_no_default_key(env):
    done = compose(env=env, check=False)
    assert done.returncode
    assert "JOINTRANK_WRITE_KEYS" in done.stderr


def test_the_override_asks_for_one_gpu():
    ours = json.loads(compose("docker-compose.gpu.yml").stdout)["services"]["jointrank"]
    [gpu] = ours["deploy"]["resources"]["reservations"]["devices"]
    assert gpu == {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
    assert ours["environment"].items() >= (KEY | {"JOINTRANK_ENGINE": "gpu"}).items()


@pytest.mark.parametrize(("folder", "engine"), [("base", "gpu"), ("overlays/cpu", "cpu")])
def test_kubernetes_runs_one_writer(folder, engine):
    built = kustomize(folder)
    deployment, template = built["Deployment"], built["Deployment"]["template"]
    pod, [container] = template["spec"], template["spec"]["containers"]
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    assert built.keys() == {"Deployment", "Service", "PersistentVolumeClaim"}
    assert built["Service"]["selector"] == template["metadata"]["labels"]
    assert pod["enableServiceLinks"] is False
    assert pod["terminationGracePeriodSeconds"] > Settings.drain_s
    assert f"USER {pod['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()
    kinds = ("startup", "readiness", "liveness")
    assert {container[f"{kind}Probe"]["httpGet"]["path"] for kind in kinds} <= PROBES
    env = {entry["name"]: entry.get("value") for entry in container["env"]}
    assert env["JOINTRANK_ENGINE"] == engine
    assert env["JOINTRANK_WRITE_KEYS"] is None
    for amounts in container["resources"].values():
        assert ("nvidia.com/gpu" in amounts) == (engine == "gpu")


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/jointrank/bin/jointrank", sys.executable))
    done = run("systemd-analyze", "verify", unit)
    assert UNIT.name not in done.stderr  # a misspelt setting is only a warning


def test_the_unit_makes_every_device_file_and_asks_for_the_gpu():
    settings = [line for line in UNIT.read_text().splitlines() if not line.startswith("#")]
    made = [line.rpartition("/")[2] for line in settings if line.startswith("ExecStartPre=-+")]
    assert made == ["nvidia-smi -L", "nvidia-modprobe -u -c 0"]
    assert any(line.startswith("Environment=JOINTRANK_ENGINE=gpu") for line in settings)


def test_every_setting_that_a_file_names_exists():
    files = [ROOT / "Dockerfile", *ROOT.glob("docker-compose*.yml"), *DEPLOY.rglob("*.*")]
    named = {name for f in files for name in re.findall(r"JOINTRANK_[A-Z_]+", f.read_text())}
    assert "JOINTRANK_DATA" in named
    assert named <= {parameter.envvar for parameter in serve.params}

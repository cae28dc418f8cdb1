"""The cluster's Compose files and overlay, and its NATS and HAProxy settings at work."""

import contextlib
import json
import os
import re
import subprocess

import httpx
import pytest
import yaml
from support.deploy_files import DEPLOY, program, run
from support.live_server import LiveServer
from support.nats_cluster import can_sync, free_ports, nats_server
from support.replicas import until_answered
from support.service_rig import dice, eventually, refusal

pytestmark = pytest.mark.slow

PASSWORD = "12e4" + "ab" * 30  # which NATS, given no quotes, would try to read as a number
SECRETS = {"JOINTRANK_WRITE_KEYS": "a-key", "JOINTRANK_NATS_PASSWORD": PASSWORD}
THREE = range(3)


def compose(*overrides, env=SECRETS, check=True):
    files = [part for name in ("docker-compose.cluster.yml", *overrides) for part in ("-f", name)]
    arguments = ("--env-file", os.devnull, *files, "config", "--format", "json")
    done = run("docker-compose", *arguments, env=env, check=check)
    return json.loads(done.stdout)["services"] if check else done


def test_compose_publishes_only_the_router():
    services = compose()
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert [(name, port["host_ip"]) for name, [port] in ports.items()] == [("router", "127.0.0.1")]
    volumes = [volume for service in services.values() for volume in service["volumes"]]
    assert all(os.path.isfile(v["source"]) for v in volumes if v["type"] == "bind")
    assert len({v["source"] for v in volumes if v["type"] == "volume"}) == 6
    for address in services["router"]["environment"].values():
        replica = services[address.removesuffix(":8000")]
        assert "nats" in replica["build"]["args"]["EXTRAS"].split(",")
        nodes = replica["environment"]["JOINTRANK_NATS"].split(",")
        assert {node.removesuffix(":4222") for node in nodes} <= services.keys()


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    done = compose(env=SECRETS | {missing: ""}, check=False)
    assert done.returncode and missing in done.stderr


def test_the_override_gives_each_replica_its_own_gpu():
    services = compose("docker-compose.cluster.gpu.yml")
    for n in THREE:
        [gpu] = services[f"jointrank-{n}"]["deploy"]["resources"]["reservations"]["devices"]
        assert gpu["device_ids"] == [str(n)]
        assert (
            services[f"jointrank-{n}"]["environment"].items()
            >= (SECRETS | {"JOINTRANK_ENGINE": "gpu"}).items()
        )


def test_the_overlay_names_only_what_it_makes():
    def pod(kind, name):
        template = built[kind, name]["template"]
        assert template["spec"]["enableServiceLinks"] is False
        for volume in template["spec"]["volumes"]:
            assert "emptyDir" in volume or ("ConfigMap", volume["configMap"]["name"]) in built
        [container] = template["spec"]["containers"]
        env = {entry["name"]: entry.get("value") for entry in container["env"]}
        return template["metadata"]["labels"], env, container

    def hosts(name):
        service = built["StatefulSet", name]["serviceName"]
        assert built["Service", service]["clusterIP"] == "None"
        assert built["Service", service]["selector"] == pod("StatefulSet", name)[0]
        return [f"{name}-{n}.{service}" for n in range(built["StatefulSet", name]["replicas"])]

    text = run("kustomize", "build", DEPLOY / "kubernetes/overlays/cluster").stdout
    built = {(d["kind"], d["metadata"]["name"]): d.get("spec") for d in yaml.safe_load_all(text)}
    assert "PersistentVolumeClaim" not in {kind for kind, _ in built}
    labels, router, _ = pod("Deployment", "jointrank-router")
    assert built["Service", "jointrank"]["selector"] == labels
    assert [router[f"REPLICA_{n}"].partition(".$")[0] for n in THREE] == hosts("jointrank")
    _, replica, container = pod("StatefulSet", "jointrank")
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert replica["JOINTRANK_ENGINE"] == "gpu"
    assert replica["JOINTRANK_NATS"] == ",".join(f"{h}:4222" for h in hosts("jointrank-nats"))
    assert replica["JOINTRANK_NATS_PASSWORD"] is replica["JOINTRANK_WRITE_KEYS"] is None
    routes = pod("StatefulSet", "jointrank-nats")[1]["NATS_ROUTES"]
    assert re.findall("@(.+?):6222", routes) == hosts("jointrank-nats")


class Stack(contextlib.ExitStack):
    """Compose's services as plain processes, with a loopback port for each name and port."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._services, self._spare = folder, compose(), free_ports(14)
        self._addresses = {}

    def address(self, named):
        if named not in self._addresses:
            self._addresses[named] = f"127.0.0.1:{self._spare.pop()}"
        return self._addresses[named]

    def environment(self, name):
        given = self._services[name]["environment"]
        return {key: self._local(value) for key, value in given.items() if value}

    def nats(self, name):
        config = (DEPLOY / "cluster/nats.conf").read_text().replace("0.0.0.0", name)
        config = self._local(config).replace('"/data"', f'"{self._folder / name}"')
        config, count = re.subn(r"(?m)^  sync_interval: always$", r"\g<0>" * can_sync(), config)
        assert count == 1, "the shipped nodes must sync what they acknowledge"
        self._start(name, [nats_server(), "--config"], config)

    def replica(self, name):
        port = self.address(f"{name}:8000").partition(":")[2]
        server = LiveServer(self._folder / name, "--port", port, env=self.environment(name))
        return self.enter_context(server)

    def router(self):
        config = (DEPLOY / "cluster/haproxy.cfg").read_text()
        config = config.replace("parse-resolv-conf", f"nameserver idle {self.address('dns')}")
        listen = {"ROUTER_ADDRESS": self.address("router")}
        self._start("router", [program("haproxy"), "-db", "-f"], config, listen)
        return f"http://{self.address('router')}"

    def _local(self, text):
        return re.sub(r"(nats|jointrank)-\d:\d+", lambda found: self.address(found[0]), text)

    def _start(self, name, command, config, more=None):
        (path := self._folder / f"{name}.conf").write_text(config)
        env = self.environment(name) | (more or {})
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen([*command, path], env=env, stdout=log, stderr=log)
        self.callback(self.enter_context(process).kill)


def test_a_nats_node_has_a_fixed_store_limit_within_its_volume(tmp_path):
    def limit():
        with contextlib.suppress(httpx.HTTPError):
            page = httpx.get(f"http://{stack.address('nats-0:8222')}/varz", trust_env=False)
            return page.json()["jetstream"].get("config", {}).get("max_storage")

    with Stack(tmp_path) as stack:
        stack.nats("nats-0")
        eventually(limit)
        assert limit() == 90 * 2**30
    assert "storage: 100Gi" in (DEPLOY / "kubernetes/overlays/cluster/nats.yaml").read_text()


def test_the_router_keeps_each_board_on_one_replica_and_moves_only_a_lost_ones(tmp_path):
    def served_by(name):
        """Precompute is on in one process only, so it shows where a board's requests go."""
        path = f"/v1/boards/{name}/precompute"
        until_answered(lambda _: router.put(path)).raise_for_status()
        assert all(router.get(path).json()["enabled"] for _ in THREE)
        [n] = [n for n, client in direct.items() if client.get(path).json()["enabled"]]
        router.delete(path)
        return n

    def events(n):
        return float(re.search(r"\njointrank_events_total (.+)", direct[n].get("/metrics").text)[1])

    program("haproxy")
    names, key = [f"game-{n}" for n in range(18)], {"authorization": "Bearer a-key"}
    with Stack(tmp_path) as stack:
        for n in THREE:
            stack.nats(f"nats-{n}")
        servers = [stack.replica(f"jointrank-{n}") for n in THREE]
        direct = {n: stack.enter_context(servers[n].client(headers=key)) for n in THREE}
        router = httpx.Client(base_url=stack.router(), headers=key, timeout=120, trust_env=False)
        stack.enter_context(router)
        until_answered(lambda _: router.get("/routerz")).raise_for_status()
        for name in names:
            router.put(f"/v1/boards/{name}?top=1", json=dice()).raise_for_status()
            router.post(f"/v1/boards/{name}/events", json={}).raise_for_status()
        homes = [served_by(name) for name in names]
        assert [events(n) for n in THREE] == [homes.count(n) for n in THREE]
        assert set(homes) == set(THREE)
        with router.stream("GET", "/v1/boards/game-0/stream") as reply:
            assert next(reply.iter_lines()) == "event: answer"

        servers[0].kill()
        del direct[0]
        for name in names:
            assert router.post(f"/v1/boards/{name}/events", json={}).json()["version"] == 3
        eventually(lambda: "r0 is DOWN" in (tmp_path / "router.log").read_text())
        moved = [served_by(name) for name in names]
        assert all(old in (0, new) for old, new in zip(homes, moved, strict=True))
        for server in servers[1:]:
            server.kill()
        eventually(lambda: router.get("/v1/boards").status_code == 503)
        refusal(router.get("/v1/boards"), 503, "unavailable", "no replica is ready")

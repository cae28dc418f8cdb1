"""The Dockerfile's own commands, run without Docker in a folder that stands for the image."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from string import Template

import pytest
from support.deploy_files import ROOT

from jointrank import Client

IGNORE_RULES = (ROOT / ".dockerignore").read_text().splitlines()
CONTEXT = [rule[1:] for rule in IGNORE_RULES if rule.startswith("!")]
PYTHON = os.environ.get("JOINTRANK_TEST_IMAGE_PYTHON")
START_UP_S = 300


class Image:
    """Knows just the instructions that the Dockerfile uses. Its paths are moved under `root`."""

    def __init__(self, root):
        self.root, self.last, self.folder = root, {}, root
        (root / "bin").mkdir()
        (root / "bin" / "python").symlink_to(PYTHON)
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"ARG EXTRAS=.*", r"\g<0>,nats", text)  # as the cluster builds it
        text = re.sub(r"(?<=[ =])/(opt|src|data)\b", lambda found: f"{root}{found[0]}", text)
        for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self.last[word] = rest
            self._follow(word, rest)
        shutil.rmtree(root / "src")

    def _follow(self, word, rest):
        if word == "FROM":
            self.env = {"PATH": f"{self.root}/bin:{os.defpath}"}
        elif word in ("ARG", "ENV") and "FROM" in self.last:
            self.env |= [pair.split("=") for pair in Template(rest).substitute(self.env).split()]
        elif word == "WORKDIR":
            self.folder = Path(rest)
            self.folder.mkdir(exist_ok=True)
        elif (word, rest) == ("COPY", ". ."):
            for name in CONTEXT:
                subprocess.run(["cp", "-R", ROOT / name, self.folder], check=True)
        elif word == "RUN":
            index = {key: value for key, value in os.environ.items() if key.startswith("PIP_")}
            subprocess.run(rest, shell=True, cwd=self.folder, env=index | self.env, check=True)

    def start(self, word, env):
        """Run `CMD` or `HEALTHCHECK` as the image's user."""
        command = json.loads(self.last[word][self.last[word].index("[") :])
        command = json.loads(self.last["ENTRYPOINT"]) + command if word == "CMD" else command
        user, group = map(int, self.last["USER"].split(":"))
        assert user != 0
        who = {"user": user, "group": group, "extra_groups": []}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env | env, **who, **output)

    def is_healthy(self, env):
        with self.start("HEALTHCHECK", env) as check:
            check.communicate(timeout=START_UP_S)
        return check.returncode == 0


@pytest.fixture(scope="module")
def image():
    if not PYTHON or sys.platform != "linux" or os.geteuid():
        pytest.skip("it downloads the CUDA wheels: set JOINTRANK_TEST_IMAGE_PYTHON, as root")
    with tempfile.TemporaryDirectory() as root:
        os.chmod(root, 0o755)
        yield Image(Path(root))


def test_the_build_context_holds_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    assert needed <= set(CONTEXT)
    assert all((ROOT / name).exists() for name in CONTEXT)


def test_the_image_does_not_start_without_a_key(image):
    with image.start("CMD", {}) as server:
        try:
            output, _ = server.communicate(timeout=START_UP_S)
        finally:
            server.kill()
    assert (server.returncode, "JOINTRANK_WRITE_KEYS" in output) == (1, True)


def test_the_image_serves_drains_and_keeps_its_events(image):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"JOINTRANK_HOST": "127.0.0.1", "JOINTRANK_PORT": str(port), "JOINTRANK_WRITE_KEYS": "k"}
    for version in (2, 3):
        assert not image.is_healthy(env)
        began = time.monotonic()
        with (
            image.start("CMD", env) as server,
            Client(f"http://127.0.0.1:{port}", key="k") as client,
        ):
            try:
                while not image.is_healthy(env):
                    assert server.poll() is None and time.monotonic() - began < START_UP_S
                    time.sleep(1)
                print(f"Healthy after {time.monotonic() - began:.0f} s")
                assert client.apply("servers", {"inputs": {"s03": "out"}}).version == version
            finally:
                server.terminate()
                print(server.communicate(timeout=60)[0])
        assert server.returncode == 0
    assert any((image.root / "data" / "cache").rglob("*.nbc"))

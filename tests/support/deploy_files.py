"""Where the deployment files are, and the outside programs that check them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or pytest.skip(f"{name} is not on PATH")


def run(name, *arguments, env=None, check=True):
    """Run a program in the repository's root, without the caller's own jointrank settings."""
    plain = {key: value for key, value in os.environ.items() if not key.startswith("JOINTRANK_")}
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=plain | (env or {}), capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done

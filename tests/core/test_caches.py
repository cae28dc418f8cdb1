"""Compiled code never outlives the sources that it came from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jointrank
from jointrank import caches

pytestmark = pytest.mark.slow

# `_write_thresholds` is cached as part of jsonrows.py, and inlines the point from text.py.
PROGRAM = """
import numpy as np
from jointrank.render.jsonrows import ThresholdFormat, threshold_rows
form = ThresholdFormat(b"", b" ", b" ", b"", b"")
print(threshold_rows(form, np.array([1]), np.array([2]), 5).decode())
"""


def test_an_upgrade_runs_its_own_code_and_leaves_the_old(tmp_path):
    package = shutil.copytree(Path(jointrank.__file__).parent, tmp_path / "jointrank")
    environment = os.environ | {"JOINTRANK_DATA": str(tmp_path / "data"), "NUMBA_CACHE_DIR": ""}

    def run():
        command = [sys.executable, "-c", PROGRAM]
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        folders = (tmp_path / "data/cache/numba").iterdir()
        return printed.strip(), sum(any(folder.rglob("*.nbc")) for folder in folders)

    assert run() == ("1 0.4 2.5", 1)
    text = package / "render/text.py"
    text.write_text(text.read_text().replace('b"-.e"', 'b"-,e"'))
    assert run() == ("1 0.4 2,5", 2)


def test_installations_that_share_a_cache_keep_their_code(tmp_path):
    for age, sources in enumerate("abcdefgh"):
        os.utime(caches.folder_for(tmp_path, sources), (age, age))
    caches.folder_for.__wrapped__(tmp_path, "a")
    caches.folder_for(tmp_path, "i")
    assert sorted(os.listdir(tmp_path)) == list("acdefghi")

"""The SQLite store's files, as other programs and mounts treat them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.sample_boards import TOSSES
from support.service_rig import DICE, Rig, dice, eventually, refusal

from jointrank.service.cli import main
from jointrank.service.store import sqlite
from jointrank.service.store.database import Database

HARMS = {
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "emptied": lambda file: os.truncate(file, 0),
    "removed": Path.unlink,
    "replaced": lambda file: Path(shutil.copy(file, f"{file}.new")).replace(file),
}

# The superuser may write anywhere, so it gives that up once the code is loaded.
_AS_READER = """
import os, sys
from click.testing import CliRunner
from jointrank.service.cli import main
commands = lambda data, out: (["replay", "dice", "--data", data], ["export", out, "--data", data])
for command in commands(*sys.argv[1:3]):
    assert CliRunner().invoke(main, command).exit_code == 0
if os.getuid() == 0:
    os.setuid(65534)
for command in commands(*sys.argv[3:5]):
    main(command, standalone_mode=False)
"""


@pytest.mark.parametrize("file", ["jointrank.db", "jointrank.db-wal"])
@pytest.mark.parametrize("harm", HARMS)
def test_damage_under_the_server_stops_its_acknowledgements(tmp_path, cpu_engine, harm, file):
    with Rig(tmp_path, cpu_engine) as server:
        server.put(DICE, json=dice(description="x" * 2**16))
        server.post(f"{DICE}/events", json={"id": "a"}).raise_for_status()
        server.get(f"{DICE}/history")
        HARMS[harm](tmp_path / file)
        server.post(f"{DICE}/events", json={})
        eventually(lambda: server.get("/readyz").status_code == 503)
        assert "damaged" in server.get("/readyz").json()["reason"]
        for event in ({}, {"id": "a"}):
            refusal(server.post(f"{DICE}/events", json=event), 503, "store", "damaged")
        refusal(server.put(DICE, json=dice()), 503, "store", "damaged")


def test_no_checkpoint_follows_another_beside_the_writer(tmp_path, cpu_engine, monkeypatch):
    """That is the race of SQLite's WAL-reset bug."""

    def checkpoint(database):
        passes.append("beside" if database is server.store._reader else "writer")
        real(database)

    passes, real = [], Database.checkpoint
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 2)
    monkeypatch.setattr(sqlite, "_TIDY_S", 0.01)
    with Rig(tmp_path, cpu_engine) as server:
        monkeypatch.setattr(Database, "checkpoint", checkpoint)
        server.put(DICE, json=dice())
        eventually(lambda: server.post(f"{DICE}/events", json={}).is_success and len(passes) >= 6)
    assert passes[:6] == ["beside", "writer"] * 3


def open_to_others(*paths):
    return [path.name for path in paths if path.stat().st_mode & 0o077]


@pytest.fixture
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_what_is_stored_is_private_however_it_was_left(tmp_path, cpu_engine, generous_umask):
    data, export = tmp_path / "data", tmp_path / "boards.jsonl"
    with Rig(data, cpu_engine) as server:
        server.put(DICE, json=dice())
        server.post("/v1/samples", content=TOSSES).raise_for_status()
        assert CliRunner().invoke(main, ["export", str(export), "--data", data]).exit_code == 0
        made = list(data.rglob("*"))
        assert {".db", ".db-wal", ".lock", ".table", ".note"} <= {path.suffix for path in made}
        assert open_to_others(data, export, *made) == []
    for path in (data, *data.rglob("*")):
        path.chmod(0o777)
    with Rig(data, cpu_engine):
        assert open_to_others(data, *data.rglob("*")) == []


def test_a_folder_with_other_files_keeps_its_own_rights(tmp_path, cpu_engine, generous_umask):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    with Rig(tmp_path, cpu_engine):
        assert open_to_others(tmp_path, *tmp_path.iterdir()) == [tmp_path.name, "notes.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["db", "db db-wal", "db db-wal db-shm"])
def test_export_and_replay_need_no_right_to_write(tmp_path, cpu_engine, kept):
    with tempfile.TemporaryDirectory() as shared:
        mount, out = Path(shared, "mount"), Path(shared, "boards.jsonl")
        mount.mkdir()
        with Rig(tmp_path, cpu_engine) as server:
            server.put(DICE, json=dice())
            server.post(f"{DICE}/events", json={"inputs": {"ann": 2}})
            for suffix in kept.split():
                shutil.copy(tmp_path / f"jointrank.{suffix}", mount)
        if kept == "db":
            shutil.copy(tmp_path / "jointrank.db", mount)
        for path in (*mount.iterdir(), mount):
            path.chmod(0o555)
        Path(shared).chmod(0o777)
        command = [sys.executable, "-c", _AS_READER, tmp_path, tmp_path / "first.jsonl", mount, out]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "dice 2 " in done.stdout and "matches" in done.stdout
        assert len(out.read_bytes().splitlines()) == len(
            (tmp_path / "first.jsonl").read_bytes().splitlines()
        )

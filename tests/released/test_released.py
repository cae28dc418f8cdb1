"""What was released keeps working. Never regenerate these files: a release adds its own."""

import json
from pathlib import Path

import pytest
from released.surface import facts
from support.service_rig import Rig

import jointrank

HERE = Path(__file__).parent


@pytest.fixture
def server(tmp_path, cpu_engine):
    with Rig(tmp_path, cpu_engine) as server:
        yield server


@pytest.mark.parametrize("file", sorted(HERE.glob("surface-*.txt")), ids=lambda file: file.stem)
def test_nothing_public_has_gone(server, file):
    today = set(facts(server))
    assert [fact for fact in file.read_text().splitlines() if fact not in today] == []


def test_the_package_exposes_only_what_it_lists():
    kinds = {
        name for name in dir(jointrank) if name[0] != "_" and callable(getattr(jointrank, name))
    }
    assert kinds == set(jointrank.__all__)


def as_released(found, released):
    """`found` without the fields that have been added since."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: as_released(found[key], released[key]) for key in released if key in found}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    return found


@pytest.mark.parametrize("file", sorted(HERE.glob("replies-*.jsonl")), ids=lambda file: file.stem)
def test_every_route_answers_as_it_did(server, file):
    """The file leaves out times, and the wording of errors and warnings."""
    for method, url, body, status, released in map(json.loads, file.read_text().splitlines()):
        reply = server.request(method, url, json=body)
        found = reply.text if isinstance(released, str) else reply.json()
        assert (reply.status_code, as_released(found, released)) == (status, released), url

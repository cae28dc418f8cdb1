"""What was released keeps working. Never regenerate these files: a release adds its own."""

import json
import re
from pathlib import Path

import pytest
from released.surface import surface
from support.service_rig import Rig

import jointrank

HERE = Path(__file__).parent


@pytest.fixture
def server(tmp_path, cpu_engine):
    with Rig(tmp_path, cpu_engine) as server:
        yield server


@pytest.mark.parametrize("file", sorted(HERE.glob("surface-*.txt")), ids=lambda file: file.stem)
def test_nothing_that_the_manual_showed_has_gone(server, file):
    today, released = surface(server), (line.split(": ") for line in file.read_text().splitlines())
    gone = {subject: set(names.split()) - today.get(subject, set()) for subject, names in released}
    assert gone and {subject: names for subject, names in gone.items() if names} == {}


def test_the_package_exposes_only_what_it_lists():
    kinds = {
        name for name in dir(jointrank) if name[0] != "_" and callable(getattr(jointrank, name))
    }
    assert kinds == set(jointrank.__all__)


def as_released(found, released):
    """`found` without the fields that have been added since, and with figures as then rounded."""
    if isinstance(found, dict) and isinstance(released, dict):
        kept = {key: as_released(found[key], released[key]) for key in released if key in found}
        return kept | {
            key: released[key] for key in kept.keys() & {"hash"} if len(found[key]) == 64
        }
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    if type(found) is type(released) is float and found == pytest.approx(released, 1e-3, 1e-5):
        return released
    return found


def cells(text):
    return [
        float(cell) if re.fullmatch(r"\d+\.\d+", cell) else cell
        for cell in re.split("(,|\r\n)", text)
    ]


@pytest.mark.parametrize("file", sorted(HERE.glob("replies-*.jsonl")), ids=lambda file: file.stem)
def test_every_route_answers_as_it_did(server, file):
    """The file leaves out times, and the wording of errors and warnings.

    Its figures were cut to millionths and its hashes are of an older arithmetic, but its counts
    and masks still hold. tests/data has today's answers to the byte.
    """
    for method, url, body, status, released in map(json.loads, file.read_text().splitlines()):
        reply = server.request(method, url, json=body)
        is_text = isinstance(released, str)
        found, released = (
            (cells(reply.text), cells(released)) if is_text else (reply.json(), released)
        )
        assert (reply.status_code, as_released(found, released)) == (status, released), url

"""The examples in docs/board.md are real."""

import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from jointrank import Board, Scanner
from jointrank.board import models
from jointrank.board.reading import read_board_file
from jointrank.service.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "board.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


BOARD, UNCERTAIN_INPUT, FAMILIES, EVENT = blocks("json")


@pytest.mark.parametrize("session", blocks("console"), ids=["as written", "with a change"])
def test_the_ten_line_board_prints_what_the_page_shows(session, tmp_path, monkeypatch):
    assert len(BOARD.splitlines()) == 10
    monkeypatch.chdir(tmp_path)
    Path("rally.json").write_text(BOARD)
    command, output = session.split("\n", 1)
    assert CliRunner().invoke(main, shlex.split(command)[2:]).output == output


def test_the_yaml_is_the_same_board(tmp_path):
    (tmp_path / "rally.yaml").write_text(*blocks("yaml"))
    assert read_board_file(tmp_path / "rally.yaml") == json.loads(BOARD)


def test_the_fragments_fit_the_board():
    board = json.loads(BOARD)
    board["inputs"][1], board["combinations"] = json.loads(UNCERTAIN_INPUT), json.loads(FAMILIES)
    scanner = Scanner(board, engine="cpu")
    assert scanner.ranking().scenarios == 2
    assert scanner.apply(json.loads(EVENT)).scenarios == 1


def test_every_field_is_on_the_page():
    parts = [Board.model_json_schema(), models.Event.model_json_schema()]
    parts += [inner for part in parts for inner in part["$defs"].values()]
    fields = {name for part in parts for name in part["properties"]}
    assert {
        name for name in fields if f"`{name}`" not in PAGE and f'"{name}":' not in PAGE
    } == set()

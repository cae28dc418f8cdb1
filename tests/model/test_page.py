"""The code of docs/models.md runs, and prints what the page shows."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.live_server import LiveServer

from jointrank import Scanner
from jointrank.model.front import natives
from jointrank.model.generator import PathGenerator
from jointrank.service.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_the_walk_prints_what_the_page_shows(tmp_path, capsys):
    with LiveServer(tmp_path / "data") as server:
        script = "\n".join(blocks("python")).replace("http://127.0.0.1:8000", server.url)
        (file := tmp_path / "walk.py").write_text(script)
        exec(compile(script, file, "exec"), {})
    assert capsys.readouterr().out == "".join(blocks("text"))


def test_the_first_block_is_a_board_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("share.py").write_text(blocks("python")[0])
    _, *words = shlex.split(blocks("sh")[0].splitlines()[0])
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 0 and "touched_80 + ends_under_90" in done.output, done.output


def test_the_yaml_is_a_board(tmp_path, cpu_engine):
    (tmp_path / "dice.yaml").write_text(blocks("yaml")[0])
    big, six = (
        Scanner(tmp_path / "dice.yaml", engine=cpu_engine).query([["big"], ["a_six"]]).results
    )
    assert abs(big.probability - 0.5) < 0.02 and abs(six.probability - 91 / 216) < 0.02


def test_every_function_is_on_the_page():
    names = {name.partition(".")[2].removeprefix("stats.norm.") for name in natives.table()}
    assert {name for name in names if f"`{name}`" not in PAGE} == set()


def test_every_method_of_random_is_on_the_page():
    methods = [name for name in vars(PathGenerator) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in PAGE] == []

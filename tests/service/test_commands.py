import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from support.service_rig import anywhere, dice, expected

from jointrank import NoGpu
from jointrank.service.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOINTRANK_ENGINE", "cpu")
    (tmp_path / "dice.json").write_text(json.dumps(dice()))
    return lambda *arguments: CliRunner().invoke(main, arguments)


def test_device_picks_the_gpu(run, tmp_path, monkeypatch):
    def absent(device, **_):
        raise NoGpu(f"there is no GPU {device}")

    monkeypatch.setattr("jointrank.gpu.GpuEngine", absent)
    monkeypatch.setattr("jointrank.caches._chosen", None)  # so that it is put back
    monkeypatch.setenv("JOINTRANK_DATA", str(tmp_path))
    done = run("serve", "dice.json", "--port", "0", "--engine", "gpu", "--device", "3")
    assert done.exit_code and "there is no GPU 3" in done.output


def test_version(run):
    assert run("--version").output.startswith("jointrank 0.")


@pytest.mark.parametrize(
    ("file", "encoding"),
    [("dice.json", "utf-16"), ("dice.json", "utf-8-sig"), ("dice.yaml", "utf-8")],
)
def test_rank_as_json(run, tmp_path, cpu_engine, file, encoding):
    text = yaml.safe_dump(dice()) if "yaml" in file else json.dumps(dice(), indent=1)
    (tmp_path / file).write_text(text, encoding, newline="\r\n")
    options = [{"value": 1, "chance": 0.5}, {"value": "out", "chance": 0.5}]
    changes = ["--set", "ann=out", "--set", "bob=.5", "--set", f"cat={json.dumps(options)}"]
    answer = json.loads(run("rank", file, *changes, "--top", "2", "--json").output)
    event = {"inputs": {"ann": "out", "bob": 0.5, "cat": options}}
    assert anywhere(answer) == expected(cpu_engine, dice(), event, top=2) | {"version": 1}


def test_rank_as_a_table_keeps_names_as_text(run, tmp_path, cpu_engine):
    board = dice()
    board["conditions"][0]["id"] = "hi\x1b[2J\ngh"
    (tmp_path / "dice.json").write_text(json.dumps(board))
    _, heading, *rows, last = run("rank", "dice.json").stdout.splitlines()
    answer = expected(cpu_engine, board)
    assert "probability" in heading and last == f"hash {answer['hash']}"
    assert [float(row.split()[2]) for row in rows] == [
        round(result["probability"], 4) for result in answer["results"]
    ]
    assert any(r"hi\x1b[2J\ngh" in row for row in rows)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rank", "nowhere.json"], "nowhere.json: No such file"),
        (["rank", "dice.json", "--set", "anne=out"], "did you mean 'ann'?"),
        (["rank", "dice.json", "--set", "ann"], "INPUT=VALUE"),
        (["rank", "dice.json", "--set", "ann=nan"], "inputs.ann"),
        (["rank", "dice.json", "--set", "ann=gone"], "'gone'"),
        (["rank", "dice.json", "--top", "0"], "top: must be"),
        (["serve", "dice.json", "./dice.json"], "another file also names"),
        (["serve", "dice.json", "--max-steps", "1"], "dice.json: paths"),
        (["replay", "dice", "--data", "."], "there is no store"),
    ],
    ids=str,
)
def test_an_error_is_one_line(run, arguments, words):
    result = run(*arguments)
    assert result.exit_code == 1 and words in result.stderr
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1


def test_every_setting_has_a_variable():
    options = [p for p in main.get_command(None, "serve").params if p.param_type_name == "option"]
    assert [p.envvar for p in options] == [f"JOINTRANK_{p.name.upper()}" for p in options]


def test_every_setting_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "operations.md").read_text() + (docs / "cluster.md").read_text()
    options = [p for p in main.get_command(None, "serve").params if p.param_type_name == "option"]
    assert [p.opts[0] for p in options if f"`{p.opts[0]}`" not in page] == []


def test_a_mistyped_command_gets_a_suggestion(run):
    result = run("rnak")
    assert result.exit_code == 2 and "did you mean 'rank'" in result.output


@pytest.mark.slow
def test_names_print_on_a_terminal_that_lacks_their_letters(run, tmp_path):
    board = dice()
    board["conditions"][0]["id"] = "高"
    (tmp_path / "dice.json").write_text(json.dumps(board))
    command = [sys.executable, "-m", "jointrank.service", "rank", "dice.json"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u9ad8" in subprocess.check_output(command, env=environment)
    answer = json.loads(subprocess.check_output([*command, "--json"], env=environment))
    assert any("高" in result["conditions"] for result in answer["results"])


ENDLESS_COMPILE = """
import threading
from jointrank.service import cli
from jointrank.service.live import warming
warming.warm = lambda cpu: (print("compiling", flush=True), threading.Event().wait())
cli.main()
"""


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_compiler(run, tmp_path):
    command = [sys.executable, "-c", ENDLESS_COMPILE, "serve", "--port", "0", "--data", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"compiling\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0
        finally:
            process.kill()

"""Files as people save them read like clean ones."""

import json

import pytest
import yaml
from support.small_board import refusal, small_board

from jointrank import BadInput, NotJson
from jointrank.board.reading import example_board, read_board_file, read_json

BOARD = small_board(description='Zoë\'s "first": ☃')
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read(folder, name, data):
    file = folder / name
    file.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_board_file(file)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    texts = {
        "board.json": json.dumps(BOARD, indent=1, ensure_ascii=False),
        "board.YML": yaml.safe_dump(BOARD, allow_unicode=True),
    }
    for name, text in texts.items():
        assert read(tmp_path, name, text.replace("\n", newline).encode(encoding)) == BOARD


@pytest.mark.parametrize(
    "data",
    [
        b'{"a": 1, "a": 2}',
        b'{"x": [{"a": {"b": ":"}, "a": 1}]}',
        b'{"a": 1, "\\u0061": 2}',
        b'{"a": 1, "a": "\\u003a"}',
    ],
)
def test_a_repeated_key_is_refused(data):
    with pytest.raises(BadInput, match="the key 'a' appears twice"):
        read_json(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "nothing to read"),
        (b'{"a": NaN}', "NaN is not JSON"),
        (b'{"a": -Infinity}', "-Infinity is not JSON"),
        (b'{\n"a": 1 "b"}', "line 2, column 8"),
        (b'{"a": 1,}', "line 1"),
        (b'{"a": "caf\xe9"}', "byte 10 is not UTF-8 text; save the file as UTF-8"),
    ],
)
def test_what_is_not_json(data, message):
    with pytest.raises(NotJson, match=message):
        read_json(data)


@pytest.mark.parametrize(
    "value", ["1e999", "9" * 30, "9" * 5000, '"\\ud800"', "[" * 300 + "]" * 300], ids=len
)
def test_legal_json_that_is_no_number_is_refused_by_field(value):
    text = json.dumps(small_board(horizon="HERE")).replace('"HERE"', value)
    assert refusal(read_json(text.encode())).startswith("horizon: must be a number")


@pytest.mark.parametrize("name", ["deep.json", "deep.yaml"])
def test_deep_nesting(tmp_path, name):
    depth = 100_000 if name.endswith("json") else 600
    with pytest.raises(BadInput, match="nested too deeply"):
        read(tmp_path, name, "[" * depth + "]" * depth)


def test_yaml_has_the_types_of_json(tmp_path):
    text = "[no, on, +150, 5/2, 2024-04-10, 1:30, 007, '3', 3, -2.5, 1e3, .5, True, ~, null]"
    words = ["no", "on", "+150", "5/2", "2024-04-10", "1:30", "007", "3"]
    assert read(tmp_path, "b.yaml", text) == [*words, 3, -2.5, 1000.0, 0.5, True, None, None]


def test_yaml_anchors_and_merges(tmp_path):
    text = "- &a {x: 1, y: 2}\n- &b {y: 3, z: 4}\n- {<<: *a, y: 5}\n- {<<: [*a, *b], x: 6}"
    assert read(tmp_path, "b.yaml", text)[2:] == [{"x": 1, "y": 5}, {"x": 6, "y": 2, "z": 4}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "the key 'a' appears twice"),
        ("a: [1", "not YAML"),
        ("[1]: 2", "line 1: a key must be text"),
        ("&a [*a]", "aliases expand too far"),
    ],
)
def test_bad_yaml_names_the_file(tmp_path, text, message):
    with pytest.raises(BadInput, match=rf"b\.yaml: .*{message}"):
        read(tmp_path, "b.yaml", text)


def test_a_missing_file(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.json: No such file"):
        read_board_file(tmp_path / "nothing.json")


@pytest.mark.parametrize(
    ("typed", "ending"),
    [
        ("rally", "did you mean 'rally.yaml'?"),
        ("raly.json", "did you mean 'rally.yaml'?"),
        ("server", "did you mean 'servers'?"),
        ("squash.json", "No such file or directory"),
        ("nowhere/rally.yaml", "No such file or directory"),
        ("log.jsonl", "`jointrank fit` makes one from a log"),
    ],
)
def test_the_wrong_file_gets_a_remedy(tmp_path, monkeypatch, typed, ending):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rally.yaml").write_text("steps: 1")
    (tmp_path / "log.jsonl").write_text("{}\n{}\n")
    with pytest.raises(BadInput) as refusal:
        read_board_file(typed)
    assert str(refusal.value).endswith(ending)


def test_a_file_wins_over_an_example_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_board_file("servers") == example_board("servers")
    (tmp_path / "servers").write_text("{}")
    assert read_board_file("servers") == {}

"""Turn bytes and files, as people save them, into JSON values."""

import codecs
import difflib
import json
import re
from collections import ChainMap
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import orjson

from jointrank.board.long_json import SHORT_BYTES, BoundedDecoder, is_long
from jointrank.board.scripts import board_of_script
from jointrank.board.table import is_table_id
from jointrank.errors import BadInput, NotJson, show

EXAMPLE_BOARDS = ("servers", "basketball", "tennis")

_BOARD_SUFFIXES = (".json", ".yaml", ".yml", ".py")
_LOG_SUFFIXES = (
    *(".jsonl", ".ndjson", ".csv", ".tsv", ".xes", ".parquet", ".xlsx"),
    *(".zip", ".gz", ".bz2", ".xz", ".zst"),
)
_COMMA, _ESCAPE = b",\\"  # `in` finds a byte's number several times sooner than a string
_MAX_YAML_NODES = 2_000_000
_MAX_YAML_DEPTH = 32
_YAML_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][+-]?[0-9]+)?|-?\.[0-9]+")


def read_json(data: bytes) -> Any:
    """Parse JSON in UTF-8, UTF-16 or UTF-32, with or without a BOM. No key may repeat."""
    if len(data) > SHORT_BYTES and is_long(data):
        return _read_json_carefully(data, BoundedDecoder)
    try:
        document = orjson.loads(data)
        if _COMMA not in data or data.find(b":") == data.rfind(b":"):  # so no object has two keys
            return document
        # orjson keeps the last of two equal keys. Dropping one loses a colon, and only an
        # escape can add one, so this proves that nothing was dropped.
        if _ESCAPE not in data and data.count(b":") == orjson.dumps(document).count(b":"):
            return document
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return _read_json_carefully(data)


def read_document(data: bytes, suffix: str) -> Any:
    """Parse YAML if a file's lower-case suffix says so, and otherwise JSON."""
    return _read_yaml(data) if suffix in (".yaml", ".yml") else read_json(data)


def read_json_lines(data: bytes) -> list[Any]:
    """Parse each line that is not blank, in any encoding that `read_json` takes."""
    found = []
    for number, line in enumerate(_decode(data).encode().splitlines(), 1):
        try:
            found += [read_json(line)] if line.strip() else []
        except BadInput as error:
            reason = str(error).replace("at line 1, column", "at column", 1)
            raise type(error)(f"line {number}: {reason}") from None
    return found


def read_board_file(path: str | PathLike[str]) -> Any:
    """Parse a JSON or YAML file, or run a Python file that defines `board`.

    A bare name that is no file may name an example board. A path in `samples` starts from the
    file's folder.
    """
    file = Path(path)
    if str(path) in EXAMPLE_BOARDS and not file.is_file():
        return example_board(str(path))
    try:
        data = file.read_bytes()
        suffix = file.suffix.lower()
        found = board_of_script(file) if suffix == ".py" else read_document(data, suffix)
        table = found.get("samples") if isinstance(found, dict) else None
        is_path = isinstance(table, str) and not is_table_id(table)
        return found | {"samples": file.parent / str(table)} if is_path else found
    except FileNotFoundError as error:
        raise BadInput(f"{file}: {error.strerror}{_likely_meant(file)}") from None
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    except BadInput as error:
        if isinstance(error, NotJson) and file.suffix.lower() in _LOG_SUFFIXES:
            raise NotJson(
                f"{file}: not a board, which is plain JSON or YAML; "
                "a board's `samples` names a table, and `jointrank fit` makes one from a log"
            ) from None
        raise type(error)(f"{file}: {error}") from None


def example_board(name: str) -> Any:
    """Return one of `EXAMPLE_BOARDS`, as a fresh JSON value."""
    file = resources.files("jointrank.board") / "examples" / f"{name}.json"
    return orjson.loads(file.read_bytes())


def _likely_meant(file: Path) -> str:
    """Suggest a file beside a missing one, or an example, if any has a similar name."""
    try:
        names = [str(p) for p in file.parent.iterdir() if p.suffix.lower() in _BOARD_SUFFIXES]
    except OSError:
        return ""
    by_stem = {Path(name).stem.casefold(): name for name in (*EXAMPLE_BOARDS, *sorted(names))}
    by_stem = {stem: name for stem, name in by_stem.items() if name != str(file)}  # a broken link
    close = difflib.get_close_matches(file.stem.casefold(), by_stem, n=1, cutoff=0.75)
    return f"; did you mean {show(by_stem[close[0]])}?" if close else ""


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip(codecs.BOM_UTF8.decode())
    except UnicodeDecodeError as error:
        raise NotJson(
            f"byte {error.start} is not {error.encoding.upper()} text; save the file as UTF-8"
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise BadInput(f"the key {show(key)} appears twice in one object; remove one")
        members[key] = value
    return members


def _refuse_constant(word: str) -> NoReturn:
    raise NotJson(f"{word} is not JSON; numbers must be finite")


def _whole_number(digits: str) -> int | float:
    return int(digits) if len(digits) < 100 else float(digits)


def _read_json_carefully(data: bytes, decoder: type[json.JSONDecoder] | None = None) -> Any:
    text = _decode(data)
    if len(text) <= SHORT_BYTES and not text.strip():
        raise NotJson("there is nothing to read; expected a JSON object")
    try:
        return json.loads(
            text,
            cls=decoder,
            object_pairs_hook=_without_repeats,
            parse_constant=_refuse_constant,
            parse_int=_whole_number,
        )
    except json.JSONDecodeError as error:
        near = show(text[error.pos : error.pos + 20])
        raise NotJson(
            f"not JSON at line {error.lineno}, column {error.colno}, near {near}: {error.msg}"
        ) from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply; a board needs five levels") from None


def _read_yaml(data: bytes) -> Any:
    """Read YAML by JSON's types, so that `no`, `+150` and `2024-04-10` stay text."""
    import yaml

    nodes_left = _MAX_YAML_NODES

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal nodes_left
        nodes_left -= 1
        if nodes_left < 0 or depth > _MAX_YAML_DEPTH:
            raise BadInput("the YAML is nested too deeply or its aliases expand too far")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain_scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise BadInput(f"line {node.start_mark.line + 1}: a key must be text")
        members = _without_repeats([(k.value, convert(v, depth + 1)) for k, v in node.value])
        return _with_merges(members)

    try:
        root = yaml.compose(_decode(data), yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise NotJson("not YAML: " + " ".join(str(error).split())) from None
    except RecursionError:
        raise BadInput("the YAML is nested too deeply; a board needs five levels") from None
    return None if root is None else convert(root, 0)


def _with_merges(members: dict[str, Any]) -> dict[str, Any]:
    """Apply YAML's `<<`, which merges in a mapping, or a list of them in which the first wins."""
    sources = members["<<"] if isinstance(members.get("<<"), list) else [members.get("<<")]
    if not all(isinstance(source, dict) for source in sources):
        return members
    del members["<<"]
    return dict(ChainMap(members, *sources))


def _plain_scalar(text: str) -> Any:
    if text.lower() in _YAML_WORDS:
        return _YAML_WORDS[text.lower()]
    if _JSON_NUMBER.fullmatch(text):
        return _whole_number(text) if text.lstrip("-").isdigit() else float(text)
    return text

"""The manual's links lead somewhere, its requests are answered, and what it prints is true.

Every `curl` of `localhost:8000` is sent, in the order of its page, to a new server that has the
example boards. A page may print the answer in three ways, and `...` stands for what it leaves out:

- in a `json`, `csv` or `text` block straight after the block that ends with the request;
- under the request, in a `console` block;
- as its field names, in a comment such as `# {id, paths}`.

A request may send a file of the repository, or a block that is followed by "Save it as `name`".
The README and the tutorial are followed further: their `console` blocks are run too.
"""

import argparse
import itertools
import json
import re
import runpy
import shlex
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from support.live_server import LiveServer

import jointrank
from jointrank.board.reading import EXAMPLE_BOARDS, example_board
from jointrank.service.cli import main

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
TUTORIAL = ROOT / "docs" / "tutorial.md"
REQUEST = re.compile(r"curl .*(?:localhost|127\.0\.0\.1):8000", re.DOTALL)
ANSWER_FIELDS = re.compile(r'"(hash|results|distributions|followups|detail)":')

CURL = argparse.ArgumentParser(prog="curl", add_help=False)
CURL.add_argument("url")
CURL.add_argument("-X", dest="method")
CURL.add_argument("-H", dest="headers", action="append", default=[])
CURL.add_argument("-d", "--data-binary", "--json", dest="body")
CURL.add_argument("-o", dest="output")
CURL.add_argument("-N", dest="is_stream", action="store_true")
CURL.add_argument("-s", action="store_true")


class Block(NamedTuple):
    language: str
    code: str
    prose_after: str


class Command(NamedTuple):
    line: str
    printed: str


def blocks(text):
    found = re.findall(r"^```(\w*)\n(.*?)^```$(.*?)(?=^```|\Z)", text, re.DOTALL | re.MULTILINE)
    return [Block(*parts) for parts in found]


def shell_lines(code):
    """Split a script into its commands, each of which may go on after a `\\` or within quotes."""
    return re.findall(r"(?:#.*|'[^']*'|\"[^\"]*\"|.)+", code.replace("\\\n", ""))


def console_commands(block):
    for entry in re.split(r"^\$ ", block.code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line = shell_lines(entry)[0]
        yield Command(line, entry.removeprefix(line).strip())


def commands(text):
    """Yield the commands of each block that has a request, with what the page prints for them."""
    for block, following in itertools.pairwise([*blocks(text), Block("", "", "")]):
        if not REQUEST.search(block.code):
            continue
        if block.language == "console":
            yield from console_commands(block)
        else:
            *earlier, last = shell_lines(block.code)
            yield from (Command(line, "") for line in earlier)
            prints = following.language in ("json", "csv", "text") and not block.prose_after.strip()
            yield Command(last, following.code.strip() if prints else "")


def assert_printed(printed, answer):
    """Check an answer against the page's copy, which may be laid out otherwise or cut by `...`."""
    parts = re.split(r",?\.\.\.,?", "".join(printed.split()))
    compact = "".join(answer.removeprefix("\ufeff").split())
    assert re.fullmatch(".*".join(map(re.escape, parts)), compact), f"the answer is {answer}"


def send(server, words):
    """Send a request as curl would, and return the status and body. A stream gives one event."""
    curl = CURL.parse_args(itertools.takewhile(lambda word: word not in ("|", ">"), words))
    body = Path(curl.body[1:]).read_bytes() if (curl.body or "").startswith("@") else curl.body
    with server.stream(
        curl.method or ("GET" if body is None else "POST"),
        curl.url.partition(":8000")[2],
        content=body,
        headers=dict(header.split(": ", 1) for header in curl.headers),
    ) as reply:
        if curl.is_stream:
            return reply.status_code, "\n".join(itertools.takewhile(bool, reply.iter_lines()))
        if curl.output:
            Path(curl.output).write_bytes(reply.read())
        return reply.status_code, reply.read().decode(errors="replace")


def save_files(text):
    for block in blocks(text):
        if saved := re.match(r"\s*Save it as `(.+?)`", block.prose_after):
            Path(saved[1]).write_text(block.code, "utf-8")


def check_page(server, text):
    to_run = list(commands(text))
    size = {} if any(command.printed for command in to_run) else {"paths": 200}
    for name in EXAMPLE_BOARDS:
        server.put(f"/v1/boards/{name}", json=example_board(name) | size).raise_for_status()
    save_files(text)
    for line, printed in to_run:
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "jointrank" and words[0] != "serve":
            done = CliRunner().invoke(main, words)
            assert done.exit_code == 0, done.output
            answer = done.output
        elif program == "curl":
            status, answer = send(server, words)
            assert status < 300 or (printed and str(status) in printed), f"{line}: {answer}"
        else:
            assert not printed, f"nothing checks what this prints: {line}"
            continue
        if printed:
            assert_printed(printed, answer)
        if fields := re.search(r"# \{([\w, ]+)\}$", line):
            assert list(json.loads(answer)) == fields[1].split(", "), line


@pytest.fixture
def readers_folder(tmp_path_factory, monkeypatch):
    """Work in a folder that has the examples, and stand-ins for the reader's own files."""
    monkeypatch.chdir(tmp_path_factory.mktemp("reader"))
    Path("examples").symlink_to(ROOT / "examples")
    Path("game.json").write_text(json.dumps(example_board("basketball") | {"paths": 200}))
    pq.write_table(pa.table({"loss": [1.5, 2.5]}), "paths.parquet")


@pytest.mark.parametrize(
    "page",
    [
        str(page.relative_to(ROOT))
        for page in PAGES
        if page != TUTORIAL and REQUEST.search(page.read_text("utf-8"))
    ],
)
def test_the_requests_get_the_answers_that_are_printed(serve, readers_folder, page):
    with serve() as server:
        check_page(server, (ROOT / page).read_text("utf-8"))


def follow(text, capsys, server=None):
    """Save a page's files, and check what each command of its `console` blocks prints."""
    save_files(text)
    consoles = [block for block in blocks(text) if block.language == "console"]
    assert consoles
    for line, printed in itertools.chain(*map(console_commands, consoles)):
        program, *words = shlex.split(line)
        if program == "curl":
            answer = send(server, words)[1]
        elif program == "python":
            runpy.run_path(*words)
            answer = capsys.readouterr().out
        else:
            assert program == "jointrank"
            answer = CliRunner().invoke(main, words, env={"JOINTRANK_ENGINE": "cpu"}).output
        assert_printed(printed, answer)


def test_the_readmes_model_prints_what_is_shown(readers_folder, capsys):
    follow((ROOT / "README.md").read_text("utf-8"), capsys)


@pytest.mark.slow
def test_the_tutorial_prints_what_is_shown(readers_folder, tmp_path, capsys):
    text = TUTORIAL.read_text("utf-8")
    save_files(text)
    [arguments] = re.findall(r"^jointrank serve (.*)", text, re.MULTILINE)
    with LiveServer(tmp_path, *arguments.split()) as live, live.client() as server:
        follow(text.replace('"http://127.0.0.1:8000"', repr(live.url)), capsys, server)


def test_the_examples_import_only_the_public_api():
    imports = [
        (page.name, module, name)
        for page in PAGES
        for block in blocks(page.read_text("utf-8"))
        for module, names in re.findall(r"^from (jointrank\S*) import (.*)", block.code, re.M)
        for name in names.split(", ")
        if module != "jointrank" or name not in jointrank.__all__
    ]
    assert imports == []


@pytest.mark.parametrize(
    "page",
    [
        '```sh\ncurl localhost:8000/healthz\n```\n\n```json\n{"ok": false}\n```\n',
        '```console\n$ curl localhost:8000/readyz\n{..., "engine": "gpu", ...}\n```\n',
        "```sh\ncurl localhost:8000/healthz    # {ok, engine}\n```\n",
        "```sh\ncurl localhost:8000/v1/boards/none\n```\n",
    ],
    ids=["block", "console", "fields", "status"],
)
def test_a_wrong_page_is_caught(serve, page):
    with serve() as server, pytest.raises(AssertionError, match=r"the answer is|curl localhost"):
        check_page(server, page)


def test_every_printed_answer_follows_its_request():
    answers = []
    for page in PAGES:
        text = page.read_text("utf-8")
        checked = [command.printed for command in commands(text)]
        answers += [
            (page.name, block.code.strip() in checked)
            for block in blocks(text)
            if block.language in ("json", "text") and ANSWER_FIELDS.search(block.code)
        ]
    assert answers and [name for name, is_checked in answers if not is_checked] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, (page.parent / file).resolve() if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 100
    assert [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_example_of_samples_runs(capsys):
    page = blocks((ROOT / "docs" / "samples.md").read_text("utf-8"))
    [example] = [block.code for block in page if block.language == "python"]
    exec(example, {})
    assert 8 < float(capsys.readouterr().out.split()[-1]) < 11

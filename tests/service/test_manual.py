"""The manual's links lead somewhere, and its requests and examples run."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from jointrank.board.reading import EXAMPLE_BOARDS, example_board
from jointrank.service.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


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


@pytest.mark.parametrize("page", ["api.md", "following.md"])
def test_the_requests_are_answered(serve, page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    with serve() as server:
        for name in EXAMPLE_BOARDS:
            server.put(f"/v1/boards/{name}", json=example_board(name) | {"paths": 200})
        for program, *words in (shlex.split(line) for line in lines if "/stream" not in line):
            if program == "jointrank":
                assert CliRunner().invoke(main, words).exit_code == 0
                continue
            url = next(word for word in words if "localhost" in word).removeprefix("localhost:8000")
            body = words[words.index("-d") + 1] if "-d" in words else None
            method = words[1] if words[0] == "-X" else "POST" if body else "GET"
            assert server.request(method, url, content=body).status_code == 200, url


def test_the_example_of_samples_runs(capsys):
    [example] = blocks("samples.md", "python")
    exec(example, {})
    assert 8 < float(capsys.readouterr().out.split()[-1]) < 11

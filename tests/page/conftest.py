"""Real Chromium against a real server."""

import itertools
import json
import os
import shutil

import pytest
from support.live_server import LiveServer
from support.page_view import View
from support.small_board import small_board

WAIT_MS = 60_000  # only ever spent on a failure

_NAMES = map("small-{}".format, itertools.count())


@pytest.fixture(scope="session")
def board_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("boards") / "first.json"
    path.write_text(json.dumps(small_board()))
    return path


@pytest.fixture(scope="session")
def server(tmp_path_factory, board_file):
    with LiveServer(tmp_path_factory.mktemp("data"), board_file) as server:
        yield server


@pytest.fixture
def api(server):
    with server.client() as client:
        yield client


# Playwright holds the thread's event loop while it runs, so it must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = (
        os.environ.get("JOINTRANK_CHROMIUM")
        or shutil.which("chromium-headless-shell")  # the same engine, without a browser's windows
        or shutil.which("chromium")
    )
    if not program:
        pytest.skip("chromium is not on PATH, and JOINTRANK_CHROMIUM is not set")
    playwright.expect.set_options(timeout=WAIT_MS)
    with playwright.sync_playwright() as driver:
        flags = ["--disable-quic", "--disable-gpu", "--disable-software-rasterizer"]
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a page. A script's error, a breach of the policy or a foreign request fails a test."""
    contexts, faults = [], []

    def visit(server, path="/", **options):
        def note_request(request):
            if not request.url.startswith((server.url, "data:", "blob:")):
                faults.append(request.url)

        def note_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(WAIT_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", note_message)
        page.on("request", note_request)
        page.goto(server.url + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def show(visit, server, api):
    """Stores a board under a new name, changes its inputs by `events`, and opens the page."""

    def show(board=None, events=(), **options):
        name = next(_NAMES)
        answer = api.put(f"/v1/boards/{name}", json=board or small_board()).raise_for_status()
        for inputs in events:
            answer = api.post(f"/v1/boards/{name}/events", json={"inputs": inputs})
        view = View(visit(server, f"/#{name}", **options), api, name)
        view.shows(answer.json())
        view.says(".link", "Live")
        return view

    return show

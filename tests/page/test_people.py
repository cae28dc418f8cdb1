"""Names, keys, the keyboard, themes, phones, and a server that goes away."""

import json
import signal

import pytest
from support.live_server import LiveServer
from support.page_boards import AWKWARD, named_board
from support.page_view import View, expect, fixed
from support.small_board import small_board

pytestmark = pytest.mark.slow


def test_awkward_names_stay_text_and_fit(show):
    description = " ".join(AWKWARD)
    view = show(named_board(AWKWARD) | {"description": description})
    page = view.page
    assert page.locator(".about").text_content() == description
    assert page.locator("#inputs .name").all_text_contents() == AWKWARD
    page.locator("#inputs [type=checkbox]").nth(0).check()
    page.locator("#inputs [type=checkbox]").nth(4).check()
    inputs = {"__proto__": "out", AWKWARD[4]: "out"}
    view.shows(view.post("/what-if", inputs=inputs), what_if=True)
    view.button("Compute").click()
    view.says("#cascade", "22 scans")
    view.field("Measure").select_option(f"{AWKWARD[-1]}.n")
    tried = view.post("/distributions", of=[f"{AWKWARD[-1]}.n"], event={"inputs": inputs})
    found = tried["distributions"][0]
    view.says("#distribution", f"Mean{fixed(found['mean'])}")
    view.field("Measure").select_option(f"{AWKWARD[4]}.n")
    view.button("Clear").click()
    for name in AWKWARD:
        view.add(name)
    view.says("#ticket", "Void")
    assert page.locator("main img, main script").count() == 0
    for width in (1440, 1280, 1024, 761, 320):  # the narrowest of each layout, and a wide one
        page.set_viewport_size({"width": width, "height": 800})
        assert view.spills() == [], width
        assert view.cut_names() == [], width
    page.reload()
    view.apply(2)
    assert page.locator(".picked .name").all_text_contents() == AWKWARD
    assert view.get("/history", after=1)["events"][0]["event"]["inputs"] == inputs


def test_a_phone_can_try_a_change_and_apply_it(show):
    view = show(viewport={"width": 320, "height": 640}, is_mobile=True, has_touch=True)
    view.field("bob is out").tap()
    tried = view.post("/what-if", inputs={"bob": "out"})
    view.shows(tried, what_if=True)
    view.button("Compute").tap()
    view.says("#cascade", "2 scans")
    assert view.spills() == []
    subsets = view.page.get_by_role("group", name="Subsets")
    assert subsets.evaluate("box => box.scrollWidth - box.clientWidth") == 0
    expect(view.button("Apply")).to_be_in_viewport()
    view.button("Apply").tap()
    view.shows(tried | {"version": 2})


def test_the_keyboard_is_enough(show):
    view = show()
    keyboard = view.page.keyboard
    for key in ("Alt+1", "Tab", "ArrowUp", "ArrowUp", "Tab", "ArrowUp"):
        keyboard.press(key)
    doubt = [{"value": 1.2, "chance": 0.95}, {"value": "out", "chance": 0.05}]
    tried = view.post("/what-if", inputs={"ann": doubt})
    view.shows(tried, what_if=True)
    keyboard.press("Control+Enter")
    view.shows(tried | {"version": 2})
    expect(view.field("Percent chance out of ann")).to_be_focused()
    for key in ("Alt+2", "Tab", "Tab", "Tab", "Tab", "Enter"):
        keyboard.press(key)
    expect(view.page.locator(":focus")).to_have_css("outline-style", "solid")
    expect(view.page.locator(".picked .name")).to_have_text(tried["results"][1]["conditions"])


def test_the_theme_follows_the_system_until_one_is_chosen(show):
    view = show(color_scheme="dark")
    body = view.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 17, 22)")
    view.field("Theme").select_option("light")
    view.page.reload()
    expect(body).to_have_css("background-color", "rgb(242, 243, 245)")


def test_keys_and_a_restart(visit, tmp_path, board_file):
    arguments = [board_file, "--write-key", "w-secret", "--read-key", "r-secret"]
    server, urls = LiveServer(tmp_path, *arguments), []
    with server, server.client(headers={"authorization": "Bearer w-secret"}) as api:
        view = View(visit(server), api, "first")
        view.page.on("request", lambda request: urls.append(request.url))

        def enter(opener, key):
            view.button(opener).click()
            view.field("Key").fill(key)
            view.page.keyboard.press("Enter")

        view.says("#notices", "This server needs an API key")
        enter("Enter a key", "ключ")
        view.says("#key", "plain letters")
        view.button("Cancel").click()
        enter("Enter a key", "wrong")
        view.says("#notices", "does not know this key")
        enter("Enter a key", "r-secret")
        view.says(".link", "Live")
        view.field("Value of ann").fill("2")
        view.button("Apply").click()
        view.says("#change", "this key is read-only")
        view.field("Sheet of lines").fill("name,market,line,over,under\nann,wins,2.5,2,2")
        view.button("Preview").click()
        view.says("#market", "this key is read-only")
        enter("Key set", "w-secret")
        expect(view.page.locator("body")).not_to_contain_text("this key is read-only")
        view.apply(2)
    view.says(".link", "Reconnecting")
    view.says("#notices", "The server cannot be reached")

    # This one has another store, so its version is lower than the one on show.
    server = LiveServer(tmp_path / "other", *arguments, "--port", server.port)
    with server, server.client(headers={"authorization": "Bearer w-secret"}) as view.api:
        view.shows(view.get("/ranking"))
        view.says(".link", "Live")
        view.button("Key set").click()
        view.button("Forget key").click()
        view.says("#notices", "This server needs an API key")
        expect(view.page.locator("main")).to_be_hidden()
    assert any("/stream" in url for url in urls)
    assert not any("secret" in url for url in urls)


def test_old_figures_are_not_live_after_a_hang_or_on_another_store(visit, tmp_path, board_file):
    other = tmp_path / "first.json"
    other.write_text(json.dumps(small_board(seed=7)))
    with LiveServer(tmp_path / "one", board_file) as server, server.client() as api:
        page = visit(server, viewport={"width": 320, "height": 640}, is_mobile=True)
        view = View(page, api, "first")
        view.shows(first := view.get("/ranking"))
        view.button("Compute").click()
        view.says("#cascade", "4 scans")
        view.says(".link", "Live")
        server.process.send_signal(signal.SIGSTOP)
        try:
            view.says("#notices", "The server is not answering")
            expect(page.locator("#header")).not_to_be_in_viewport()
            expect(page.locator("#notices .message")).to_be_in_viewport(ratio=1)
            view.says(".link", "Reconnecting")
            expect(page.locator("#ranking .priced")).to_have_css("opacity", "0.5")
        finally:
            server.process.send_signal(signal.SIGCONT)
        view.says(".link", "Live")
        view.field("Value of ann").fill("2")

    server = LiveServer(tmp_path / "two", other, "--port", server.port)
    with server, server.client() as view.api:
        view.shows(view.post("/what-if", inputs={"ann": 2}), what_if=True)
        expect(page.locator(".heat")).to_have_count(0)
        view.button("Discard").click()
        view.shows(second := view.get("/ranking"))
    assert first["version"] == second["version"] and first["hash"] != second["hash"]


def test_requests_that_are_never_answered_are_given_up(show):
    view = show()
    view.page.clock.install()
    view.page.reload()
    view.shows(view.get("/ranking"))
    held = view.hold("/ranking")
    answer = view.post("/events", inputs={"ann": 2})
    held()
    view.page.clock.fast_forward(4000)
    view.says(".link", "Behind")
    view.says("#notices", "The server is slow to answer")
    view.page.route("**/v1/boards", lambda _: None, times=1)
    view.page.clock.fast_forward(3000)
    view.says("#notices", "The server is not answering")
    view.page.clock.fast_forward(21_000)
    view.shows(answer)
    view.says(".link", "Live")

"""`/docs`, as a newcomer goes through it."""

import pytest
from support.live_server import LiveServer

pytestmark = pytest.mark.slow


def test_every_example_runs_from_top_to_bottom(visit, tmp_path):
    with LiveServer(tmp_path) as server, server.client() as api:
        before = [api.get(f"/v1/boards/{name}").json() for name in ("servers", "basketball")]
        page, statuses = visit(server, "/docs"), {}
        tools = page.context.new_cdp_session(page)
        tools.send("Animation.setPlaybackRate", {"playbackRate": 1000})  # each click waits for one
        page.locator(".opblock").first.wait_for()
        for block in page.locator(".opblock").all():
            block.locator(".opblock-summary-control").click()
            block.locator(".responses-wrapper").wait_for()
            name = block.get_attribute("id").rpartition("-")[2]
            if name == "stream":
                assert "curl -N" in block.inner_text() and not block.locator(".try-out").count()
            elif name != "selftest":  # it takes no input, and long
                block.locator(".try-out__btn").click()
                with page.expect_response(lambda reply: "/static/" not in reply.url) as sent:
                    block.locator(".execute").click()
                statuses[name] = sent.value.status
                assert b'"error"' not in (b"" if name == "delete_board" else sent.value.body())
            block.locator(".opblock-summary-control").click()
        assert len(statuses) > 20 and set(statuses.values()) == {200, 204}, statuses
        listed = api.get("/v1/boards").json()["boards"]
        assert [board["name"] for board in listed] == ["basketball", "servers", "tennis"]
        assert before == [api.get(f"/v1/boards/{n}").json() for n in ("servers", "basketball")]

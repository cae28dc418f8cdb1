"""How the page's files are served."""

import re
from importlib.resources import files

import pytest
from support.page_view import expect

pytestmark = pytest.mark.slow

STATIC = {path.name: path for path in (files("jointrank.service") / "static").iterdir()}


def test_every_file_is_served_with_the_policy_and_revalidated(api):
    types = {"js": "text/javascript", "css": "text/css", "html": "text/html", "svg": "image/svg"}
    for name, path in STATIC.items():
        reply = api.get("/" if name == "index.html" else f"/static/{name}")
        assert reply.content == path.read_bytes()
        assert reply.headers["content-type"].startswith(types[name.partition(".")[2]])
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert reply.headers["cache-control"] == "no-cache"
        again = api.get(reply.url, headers={"if-none-match": reply.headers["etag"]})
        assert again.status_code == 304


def test_no_file_names_another_site():
    found = {
        url
        for path in STATIC.values()
        for url in re.findall(r"\w+://[^\"]+", path.read_text("utf-8"))
    }
    assert found == {"http://www.w3.org/2000/svg"}


@pytest.mark.parametrize("name", ["missing.js", "%2e%2e", "..%2Fapp.py", "a%00b", "x" * 300])
def test_anything_else_is_not_found(api, name):
    reply = api.get(f"/static/{name}")
    assert (reply.status_code, reply.json()["type"]) == (404, "urn:jointrank:problem:not-found")


def test_the_viewer_lists_every_operation_and_calls_one(visit, server, api):
    page = visit(server, "/docs")
    operations = sum(map(len, api.get("/openapi.json").json()["paths"].values()))
    expect(page.locator(".opblock")).to_have_count(operations)
    page.locator("#operations-boards-put_board .opblock-summary-control").click()
    expect(page.locator("#operations-boards-put_board")).to_contain_text("many_heads")
    listing = page.locator("#operations-boards-boards")
    listing.locator(".opblock-summary-control").click()
    listing.get_by_role("button", name="Try it out").click()
    listing.get_by_role("button", name="Execute").click()
    expect(listing.locator(".live-responses-table")).to_contain_text('"first"')
    expect(page.locator(".errors-wrapper")).to_have_count(0)

import pytest
from support.service_rig import DICE, dice, refusal

from jointrank import BadInput, Forbidden
from jointrank.service.http.access import Access, check_settings
from jointrank.service.settings import Settings


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_keys(serve, gpu):
    reads = [("GET", path, None) for path in ("/v1/boards", DICE, f"{DICE}/history")]
    reads += [("POST", f"{DICE}/{route}", {}) for route in ("what-if", "reference")]
    reads += [("POST", f"{DICE}/query", {"combinations": [["high"]]})]
    writes = [("PUT", DICE, dice()), ("POST", f"{DICE}/events", {}), ("DELETE", DICE, None)]
    with serve(gpu, write_keys=("old", "new"), read_keys=("look",)) as server:
        assert server.put(DICE, json=dice(), headers=bearer("old")).status_code == 200
        for method, path, body in reads + writes:
            for headers in ({}, bearer("ne"), bearer("newer"), {"authorization": "Basic new"}):
                reply = server.request(method, path, json=body, headers=headers)
                refusal(reply, 401, "unauthorized", "Bearer")
                assert reply.headers["www-authenticate"] == "Bearer"
        for method, path, body in writes:
            reply = server.request(method, path, json=body, headers=bearer("look"))
            refusal(reply, 403, "forbidden", "read-only")
        for method, path, body in reads:
            assert server.request(method, path, json=body, headers=bearer("look")).is_success
        assert server.get(f"{DICE}/ranking", headers=bearer("look")).json()["version"] == 1
        for method, path, body in reads + writes:
            assert server.request(method, path, json=body, headers=bearer("new")).is_success
        for path in ("/healthz", "/readyz", "/metrics", "/openapi.json"):
            assert server.get(path).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
    ids=str,
)
def test_without_a_key_other_sites_are_refused(server, headers):
    refusal(server.post(f"{DICE}/events", json={}, headers=headers), 403, "forbidden")
    refusal(server.get(DICE, headers=headers), 403, "forbidden")
    assert server.get("/readyz", headers=headers).status_code == 200
    own = {"origin": server.url, "sec-fetch-site": "same-origin"}
    assert server.post(f"{DICE}/events", json={}, headers=own).json()["version"] == server.first + 1


@pytest.mark.parametrize(
    ("settings", "host", "allowed"),
    [
        ({}, "localhost:8000", True),
        ({}, "[::1]:8000", True),
        ({}, "192.0.2.1:8000", False),
        ({"host": "0.0.0.0"}, "192.0.2.1:8000", True),
        ({"host": "0.0.0.0"}, "desk.example", False),
        ({"allowed_hosts": ("Desk.example",)}, "desk.EXAMPLE:443", True),
        ({"allowed_hosts": ("*",)}, "desk.example", True),
        ({"write_keys": ("k",)}, "desk.example", True),
        ({"write_keys": ("k",), "allowed_hosts": ("a.example",)}, "desk.example", False),
    ],
)
def test_hosts(tmp_path, settings, host, allowed):
    access, headers = Access(Settings(tmp_path, **settings)), {b"host": host.encode()}
    if allowed:
        access.check("GET", "/docs", headers)
    else:
        with pytest.raises(Forbidden, match="allowed-hosts"):
            access.check("GET", "/docs", headers)


def test_an_open_server_must_be_asked_for(tmp_path):
    with pytest.raises(BadInput, match="--allow-anonymous"):
        check_settings(Settings(tmp_path, host="0.0.0.0"))
    check_settings(Settings(tmp_path, host="0.0.0.0", allow_anonymous=True))
    check_settings(Settings(tmp_path, host="0.0.0.0", read_keys=("k",)))
    for keys in ({"write_keys": ("",)}, {"write_keys": ("k",), "read_keys": ("k",)}):
        with pytest.raises(BadInput, match="key"):
            check_settings(Settings(tmp_path, **keys))

"""A request that would do something other than its caller meant is refused, or gets a warning."""

import asyncio

import pytest
from support.service_rig import DICE, dice, refusal

from jointrank import AsyncClient, BadInput, Client, Conflict, PreconditionFailed, Scanner

OUT = {"inputs": {"ann": "out"}}


def test_a_stale_put_or_delete_changes_nothing(server):
    read = server.get(DICE)
    stale = {"if-match": read.headers["etag"]}
    server.post(f"{DICE}/events", json=OUT)
    fresh = server.get(DICE).headers["etag"]
    for guard in (stale, {"if-match": f"W/{fresh}"}, {"if-none-match": "*"}, {"if-match": ""}):
        refusal(server.put(DICE, json=read.json(), headers=guard), 412, "precondition-failed")
        refusal(server.delete(DICE, headers=guard), 412, "precondition-failed")
    assert server.get(DICE).json()["inputs"][0]["value"] == "out"
    put = server.put(DICE, json=dice(), headers={"if-match": f'"0", {fresh}'})
    assert put.headers["etag"] == f'"{server.first + 2}"'
    assert server.delete(DICE, headers={"if-match": put.headers["etag"]}).status_code == 204
    refusal(server.put(DICE, json=dice(), headers={"if-match": "*"}), 412, "precondition-failed")
    assert server.put(DICE, json=dice(), headers={"if-none-match": "*"}).is_success


@pytest.mark.parametrize("padding", [0, 5000])
def test_if_match_on_an_event_is_not_ignored(server, padding):
    reply = server.post(f"{DICE}/events", content="{}" + " " * padding, headers={"if-match": '"1"'})
    refusal(reply, 422, "bad-input", "if_version")


def test_the_clients_guard_by_version(server):
    async def put_back(board, version):
        async with AsyncClient(server.url) as client:
            assert (await client.board_and_version("dice"))[1] == server.first + 1
            await client.put("dice", board, if_version=version)

    with Client(server.url) as client:
        board, version = client.board_and_version("dice")
        assert (board, version) == (dice(), server.first)
        client.apply("dice", OUT)
        with pytest.raises(PreconditionFailed):
            asyncio.run(put_back(board, version))
        for stale in (version, 0):
            with pytest.raises(Conflict):
                client.put("dice", board, if_version=stale)
        with pytest.raises(PreconditionFailed):
            client.delete("dice", if_version=version)
        client.delete("dice", if_version=version + 1)
        assert client.put("dice", board, if_version=0).version == version + 2


def test_no_route_ignores_a_parameter(server):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/v1") else ():
            url = path.format(name="dice", table="a" * 64) + "?paths=1000000"
            refusal(server.request(method, url, json={}), 422, "bad-input", "parameter 'paths'")
    refusal(server.get(f"{DICE}/history?limit=1&limit=2"), 422, "bad-input", "twice")


@pytest.mark.parametrize("opposite", ["!high", "!hihg", "~high", "not high"])
def test_advice_never_names_the_opposite_bet(cpu_engine, opposite):
    quotes = [{"conditions": [opposite, "ann_3"], "odds": 3}]
    for changes in ({"quotes": quotes}, {"exclude": [[opposite, "ann_3"]]}):
        with pytest.raises(BadInput, match="an opposite cannot stand here") as error:
            Scanner(dice(**changes), engine=cpu_engine)
        assert "did you mean" not in str(error.value)
    if opposite != "!high":
        with pytest.raises(BadInput, match="did you mean '!high'"):
            Scanner(dice(), engine=cpu_engine).query([[opposite]])


def test_the_warning_says_why_a_quoted_pair_is_not_ranked(cpu_engine):
    scanner = Scanner(dice(rank={"by": "edge"}), engine=cpu_engine)
    assert "Add `quotes`" in scanner.ranking().warnings[0]
    quotes = [{"conditions": ["high", "ann_3"], "odds": 3}]
    [warning] = scanner.apply({"quotes": quotes, "start": {"counters": {"ann.n": 3}}}).warnings
    assert "a leg is settled" in warning and "Add `quotes`" not in warning


def test_a_query_without_hits_warns(cpu_engine):
    scanner = Scanner(dice(), engine=cpu_engine)
    assert (
        scanner.query([["ann_3"]]).warnings == scanner.query([["ann_3"]], event=OUT).warnings == []
    )
    [warning] = scanner.query([["high"], ["ann_3"]], event={"inputs": {"ann": 0}}).warnings
    assert "none of the 256 paths" in warning


def test_an_event_can_guard_the_inputs_it_read(server):
    doubt = [{"value": 1, "chance": 0.5}, {"value": "out", "chance": 0.5}]
    server.post(f"{DICE}/events", json={"inputs": {"bob": doubt, "cat": "out"}})
    event = {"id": "a", "inputs": {"ann": 2}, "if_inputs": {"ann": 1.0, "bob": doubt}}
    for stale in ({"ann": 2}, {"bob": 1}, {"cat": 0}):
        refusal(server.post(f"{DICE}/events", json=event | {"if_inputs": stale}), 409, "conflict")
    refusal(server.post(f"{DICE}/events", json={"if_inputs": {"an": 1}}), 422, "bad-input", "'ann'")
    for guard in (event["if_inputs"], event["if_inputs"], {"ann": 2}):  # a retry ignores it
        reply = server.post(f"{DICE}/events", json=event | {"if_inputs": guard})
        assert reply.json()["version"] == server.first + 2

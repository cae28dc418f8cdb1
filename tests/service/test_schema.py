"""The OpenAPI schema, and the service against it."""

import re

import pytest
from hypothesis import settings
from support.service_rig import DICE, dice

from jointrank.board.reading import example_board

pytestmark = pytest.mark.slow


def test_every_reference_in_the_schema_resolves(server):
    reply = server.get("/openapi.json")
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text))
    assert {"Board", "Event", "Answer", "Problem"} <= named
    assert named <= set(reply.json()["components"]["schemas"])


def test_the_examples_in_the_schema_work(server):
    tried = 0
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if "application/json" in (body := operation.get("requestBody", {})).get("content", ()):
                server.put("/v1/boards/servers", json=example_board("servers") | {"paths": 64})
                example = body["content"]["application/json"]["example"]
                reply = server.request(method, path.format(name="servers"), json=example)
                assert reply.status_code == 200, reply.text
                tried += 1
    assert tried >= 5


def test_each_refusal_is_documented_for_its_route(server):
    paths, path = server.get("/openapi.json").json()["paths"], "/v1/boards/{name}"
    for method, route, sent, status in [
        ("post", "/events", {"content": b"{"}, 400),
        ("post", "/events", {"json": {"if_version": 0}}, 409),
        ("post", "/events", {"json": {"inputs": 1}}, 422),
        ("delete", "", {"headers": {"if-match": '"0"'}}, 412),
    ]:
        reply = server.request(method, DICE + route, **sent)
        described = paths[path + route][method]["responses"][str(status)]["description"]
        assert reply.status_code == status
        assert f"`{reply.json()['type'].rpartition(':')[2]}`" in described


def test_schemathesis_finds_no_server_error(serve, gpu):
    schemathesis = pytest.importorskip("schemathesis", reason="Schemathesis is not installed")
    from hypothesis import Phase, given
    from hypothesis import strategies as st
    from schemathesis import checks

    checks.load_all_checks()
    wanted = ["not_a_server_error", "status_code_conformance", "response_schema_conformance"]
    with serve(gpu, max_steps=10**6, max_conditions=10**6, max_slots=10**7) as server:
        schema = schemathesis.openapi.from_dict(server.get("/openapi.json").json())
        # The self-test takes no input, and a stream never ends.
        operations = schema.exclude(path_regex="/(selftest|stream)$").get_all_operations()
        for operation in (result.ok() for result in operations):
            server.put(DICE, json=dice())
            modes = list(schemathesis.GenerationMode)
            cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

            @settings(max_examples=25, phases=[Phase.generate])
            @given(cases, st.sampled_from([True, True, True, False]))
            def call(case, on_a_real_board):
                if on_a_real_board and "name" in (case.path_parameters or {}):
                    case.path_parameters["name"] = "dice"
                case.call_and_validate(server.url, checks=checks.CHECKS.get_by_names(wanted))

            call()
        assert server.metric("errors_total", type="internal") == 0
        assert server.metric("errors_total", type="bad-input") > 0 < server.metric("events_total")

"""Tickets over HTTP, in the clients and on the command line."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from support.service_rig import DICE, dice, eventually, refusal

from jointrank import AsyncClient, Budgets, Client, Scanner
from jointrank.engine.sample import Sample
from jointrank.questions.tickets import pricing
from jointrank.service.cli import main

URL = "/v1/tickets"
LINE = {"of": "ann.n", "over": 3, "odds": 2.5}
RARE = {"legs": [{"of": "ann.n", "min": 8}]}
OUT = {"inputs": {"ann": "out"}}
TICKETS = [{"legs": ["high", LINE], "odds": 4}, {"legs": ["!bob_3"], "given": ["cat_3"]}, RARE]


def ask(server, *tickets, **rules):
    reply = server.post(URL, json={"board": "dice", "tickets": tickets, **rules})
    assert reply.status_code == 200, reply.text
    return reply.json()


def in_process(cpu, *tickets, **rules):
    answer = Scanner(dice(), engine=cpu, name="dice").tickets(tickets, **rules)
    return answer.model_dump(exclude_unset=True)["results"]


@pytest.mark.parametrize("copies", [1, 60], ids=["short", "long"])
@pytest.mark.parametrize(
    "rules",
    [{}, {"push": "drop", "precision": 0.2}, {"scratch": "drop", "events": {"dice": OUT}}],
    ids=["plain", "deep", "what-if"],
)
def test_the_route_gives_what_a_scanner_does(server, cpu_engine, rules, copies):
    for _ in range(2):
        answer = ask(server, *TICKETS * copies, **rules)
        assert answer["results"] == in_process(cpu_engine, *TICKETS, **rules) * copies
        assert answer["versions"] == {"dice": server.first}


def test_legs_on_two_boards_multiply(server):
    version = server.put("/v1/boards/other", json=dice(seed=5)).json()["version"]
    there = {"board": "other", "condition": "high"}
    answer = ask(server, {"legs": ["high"]}, {"legs": [there]}, {"legs": ["high", there]})
    one, two, both = (result["price"] for result in answer["results"])
    assert one != two and both == one * two
    assert answer["versions"] == {"dice": server.first, "other": version}


@pytest.mark.parametrize(
    ("ticket", "words"),
    [
        (3, "tickets[1]: must be an object"),
        ({"legs": []}, "tickets[1].legs:"),
        ({"legs": ["high"] * 33}, "at most 32"),
        ({"legs": ["high"], "odds": -110}, "American"),
        (
            {"legs": ["high", "!hihg"]},
            "legs[1].condition: unknown condition '!hihg'; did you mean '!high'",
        ),
        ({"legs": ["high"], "given": ["high", 7]}, "given[1]: must be an id"),
        ({"legs": [{"of": "ann.n"}]}, "at least one of min"),
        ({"legs": [{"of": "ann.n", "ovr": 1}]}, "did you mean 'over'"),
        ({"legs": [{"of": ["clock"], "over": 1}]}, "unknown counter 'clock'"),
        ({"legs": [{"of": {}, "over": 1}]}, "1 to 1,024 measures"),
        ({"legs": [{"of": {"ann.n": "2"}, "over": 1}]}, "finite number"),
        ({"legs": [{"condition": "high", "over": 1}]}, "does not go with"),
        ({"legs": [{"legs": ["high", "ann_3"], "at_least": 3}]}, "from 1 to 2"),
        ({"legs": [{"legs": ["high", LINE], "at_least": 1}]}, "legs[0].legs[1].odds: a member"),
        ({"legs": [{"board": "nowhere", "condition": "high"}]}, "no board 'nowhere'"),
        ({"legs": ["high"], "given": [{"of": "level", "min": 99}]}, "holds on no path"),
    ],
)
def test_a_bad_ticket_fails_alone(server, ticket, words):
    before, bad, after = ask(server, TICKETS[0], ticket, TICKETS[0])["results"]
    assert words in bad["error"]["detail"] and list(bad) == ["error"]
    assert before == after and before["price"] > 0


@pytest.mark.parametrize(
    ("changes", "status", "slug", "words"),
    [
        ({"tickets": []}, 422, "bad-input", "tickets"),
        ({"push": "refund"}, 422, "bad-input", "'lose' or 'drop'"),
        ({"precision": 0}, 422, "bad-input", "0.001"),
        ({"board": "a b"}, 422, "bad-input", "A-Z"),
        ({"events": {"dice": {"inputs": {"amn": 1}}}}, 422, "bad-input", "events.dice.inputs"),
        ({"events": {"dice": {"if_version": 0}}}, 409, "conflict", "if_version"),
        ({"events": {"nowhere": {}}}, 404, "not-found", "nowhere"),
        (
            {"tickets": [{"legs": [{"board": f"b{n}", "condition": "x"}]} for n in range(65)]},
            *(422, "over-budget", "65 boards"),
        ),
        ({"tickets": [{"legs": ["high"] * 32}] * 5000}, 422, "over-budget", "131,072 legs"),
    ],
)
def test_a_bad_request_fails_whole(server, changes, status, slug, words):
    reply = server.post(URL, json={"board": "dice", "tickets": TICKETS} | changes)
    refusal(reply, status, slug, words)


def test_too_many_measures_are_refused(server, monkeypatch):
    monkeypatch.setattr(pricing, "MAX_MEASURES", 2)
    reply = server.post(URL, json={"board": "dice", "tickets": TICKETS})
    refusal(reply, 422, "over-budget", "4 distinct measures")


def test_each_warning(cpu_engine):
    def warned(ticket, board=None, **rules):
        scanner = Scanner(board or dice(), engine=cpu_engine, budgets=Budgets(steps=12 * 1024))
        [result] = scanner.tickets([ticket], **rules).results
        return " ".join(result.warnings), result.paths["board"]

    never = {"legs": [{"of": "level", "min": 99}]}
    assert warned({"legs": ["high"]}) == warned({"legs": [LINE]}) == ("", 256)
    assert "No path won" in warned(never)[0]
    text, paths = warned({"legs": ["high"]}, precision=0.001)
    assert "not reached" in text and paths == 1024
    assert "cut short" in warned({"legs": ["high"]}, dice(horizon=1))[0]
    scratched = {"legs": ["high", {"of": "ann.n", "min": 1}], "odds": 3}
    assert "`edge` needs" in warned(scratched, scratch="drop", events={"board": OUT})[0]


def test_a_ticket_does_not_depend_on_its_company_or_on_memory(cpu_engine, monkeypatch):
    rules = {"push": "drop", "precision": 0.05}
    alone = [in_process(cpu_engine, ticket, **rules)[0] for ticket in TICKETS]
    assert in_process(cpu_engine, *TICKETS, **rules) == alone
    for room_bytes in (1, 2**15):
        monkeypatch.setattr(Sample.__init__, "__defaults__", (room_bytes,))
        assert in_process(cpu_engine, *TICKETS, **rules) == alone


def test_a_deeper_sample_is_a_larger_board_and_is_kept(serve, gpu, cpu_engine):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        [deep] = ask(server, RARE, precision=0.2)["results"]
        larger = Scanner(dice(paths=deep["paths"]["dice"]), engine=cpu_engine, name="dice")
        assert (
            deep["paths"]["dice"] >= 4096
            and larger.tickets([RARE]).results[0].price == deep["price"]
        )
        moved = {"id": "high", "of": "level", "min": 4}
        for event, is_kept in (
            ({"odds": {"high": 3}}, True),
            ({"conditions": [moved]}, True),
            (OUT, False),
        ):
            server.post(f"{DICE}/events", json=event).raise_for_status()
            gpu.calls.clear()
            ask(server, RARE, precision=0.2, scratch="drop")
            assert ("fetch_values" not in gpu.calls) == is_kept


def test_events_and_plain_tickets_pass_a_deepening(serve, gpu):
    with serve(gpu, write_keys=("w",), read_keys=("r",)) as server, ThreadPoolExecutor(1) as pool:
        writer = {"authorization": "Bearer w"}
        server.put(DICE, json=dice(), headers=writer)
        server.headers["authorization"] = "Bearer r"
        ask(server, RARE)
        side = gpu.residents[-1]
        with gpu.holding(lambda call, on: call == "fetch_values" and on is not side):
            deep = pool.submit(ask, server, RARE, precision=0.2)
            eventually(lambda: server.metric("queue_depth", queue="bulk") == 1)
            assert server.post(f"{DICE}/events", json=OUT, headers=writer).is_success
            assert ask(server, RARE) == {
                "versions": {"dice": 2},
                "warnings": [],
                "results": [{"void": True}],
            }
        assert deep.result()["versions"] == {"dice": 1} and deep.result()["results"][0]["price"] > 0


def test_both_clients_and_the_command(server, cpu_engine, tmp_path):
    async def ask_later():
        async with AsyncClient(server.url) as client:
            return await client.tickets(TICKETS, board="dice", push="drop")

    with Client(server.url) as client:
        answer = client.tickets(TICKETS, board="dice", push="drop")
    assert answer == asyncio.run(ask_later())
    assert answer.model_dump(exclude_unset=True)["results"] == in_process(
        cpu_engine, *TICKETS, push="drop"
    )
    (board := tmp_path / "dice.json").write_text(json.dumps(dice()))
    (listed := tmp_path / "tickets.json").write_text(json.dumps(TICKETS), "utf-16")
    (lines := tmp_path / "tickets.jsonl").write_text(
        "\r\n".join(map(json.dumps, TICKETS)) + "\r\n", "utf-8-sig"
    )
    for words in ([board, "--file", listed], ["dice", "--url", server.url, "--file", lines]):
        done = CliRunner().invoke(main, ["price", *map(str, words), "--push", "drop", "--json"])
        assert (
            json.loads(done.stdout)["results"] == answer.model_dump(exclude_unset=True)["results"]
        )
    one = CliRunner().invoke(
        main, ["price", str(board), "high", json.dumps(LINE), "--odds", "+300", "--push", "drop"]
    )
    assert f"{answer.results[0].edge:#.4g}" in one.stdout and one.exit_code == 0
    assert (
        "void"
        in CliRunner().invoke(main, ["price", str(board), "ann_3", "--set", "ann=out"]).stdout
    )
    bad = CliRunner().invoke(main, ["price", str(board), "hihg"])
    assert bad.exit_code == 1 and "did you mean 'high'" in bad.stderr

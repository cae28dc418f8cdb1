"""Exposure over HTTP, in the clients, on the command line and in a notebook."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from support.service_rig import DICE, dice, refusal

from jointrank import AsyncClient, Client, Scanner
from jointrank.service.cli import main

URL = "/v1/exposure"
LINE, THERE = {"of": "ann.n", "over": 3, "odds": 2.5}, {"board": "other", "of": "bob.n", "min": 3}
POSITIONS = [
    {"id": "<b>double</b>", "legs": [LINE, THERE], "odds": 5, "stake": -10},
    {"legs": [LINE, {"result": "won"}], "odds": "+400", "stake": -4},
]
CANDIDATES = [{"id": "hedge", "legs": [LINE], "stake": 5}, {"legs": [LINE], "stake": -5}]
OPTIONS = {"candidates": CANDIDATES, "share": 0.8, "limit": 100}


def in_process(engine, **more):
    first, other = (Scanner(dice(), engine=engine, name=name) for name in ("dice", "other"))
    return first.exposure(POSITIONS, others=[other], **OPTIONS | more)


def figures(answer):
    return answer.model_dump(exclude_unset=True, exclude={"versions"})


@pytest.mark.parametrize(
    "rules",
    [{}, {"scratch": "drop", "events": {"dice": {"inputs": {"ann": "out"}}}}],
    ids=["plain", "what-if"],
)
def test_a_read_key_gets_what_a_scanner_gives(serve, gpu, cpu_engine, rules):
    with serve(gpu, write_keys=("w",), read_keys=("r",)) as server:
        for board in (DICE, "/v1/boards/other"):
            server.put(board, json=dice(), headers={"authorization": "Bearer w"})
        request = {"board": "dice", "positions": POSITIONS, **OPTIONS, **rules}
        answer = server.post(URL, json=request, headers={"authorization": "Bearer r"}).json()
    assert answer.pop("versions") == {"dice": 1, "other": 1}
    assert answer == figures(in_process(cpu_engine, **rules))


@pytest.mark.parametrize(
    ("changes", "status", "slug", "words"),
    [
        ({"positions": [POSITIONS[1] | {"legs": ["high"]}]}, 422, "bad-input", '{"of":"level"'),
        (
            {"positions": [POSITIONS[0] | {"legs": [THERE | {"board": "gone"}]}]},
            404,
            "not-found",
            "positions[0]",
        ),
        ({"positions": [{"legs": [LINE]}]}, 422, "bad-input", "positions[0].stake: missing"),
        ({"positions": [0] * 10_001}, 422, "bad-input", "at most 10000"),
        ({"candidates": [0] * 1001}, 422, "bad-input", "at most 1000"),
        ({"share": 99}, 422, "bad-input", "share: must be a share"),
        ({"limit": "much"}, 422, "bad-input", "limit: must be a finite number"),
        ({"precision": 0.1}, 422, "bad-input", "precision: unknown field"),
    ],
)
def test_a_bad_request_fails_whole(server, changes, status, slug, words):
    request = {"board": "dice", "positions": POSITIONS[1:]} | changes
    refusal(server.post(URL, json=request), status, slug, words)


def test_settled_legs_need_no_board(server):
    position = {"legs": [{"result": "won", "board": "deleted"}], "odds": 3, "stake": -10}
    answer = server.post(URL, json={"positions": [position]}).json()
    assert (answer["versions"], answer["mean"], answer["shortfall"]) == ({}, -20, 20)


def test_both_clients_and_the_command(server, cpu_engine, tmp_path):
    async def ask_later():
        async with AsyncClient(server.url) as client:
            return await client.exposure(POSITIONS, board="dice", **OPTIONS)

    def run(*words):
        return CliRunner().invoke(
            main, ["exposure", *map(str, words), "--share=0.8", "--limit=100"]
        )

    def saved(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    server.put("/v1/boards/other", json=dice())
    with Client(server.url) as client:
        answer = client.exposure(POSITIONS, board="dice", **OPTIONS)
    assert answer == asyncio.run(ask_later()) and figures(answer) == figures(in_process(cpu_engine))

    files = [saved("book.json", POSITIONS), "--candidates", saved("more.json", CANDIDATES)]
    local = [saved("dice.json", dice()), "--with", saved("other.json", dice())]
    for words in (local, ["dice", "--url", server.url]):
        printed = json.loads(run(*words, *files, "--json").stdout)
        assert printed.pop("versions") and printed == figures(answer)
    shown = run(*local, *files).stdout
    assert f"{answer.shortfall:.4f}" in shown and "positions[1]" in shown and "hedge" in shown
    bad = run(*local, saved("all.json", {"positions": POSITIONS, "candidates": [{"legs": [LINE]}]}))
    assert bad.exit_code == 1 and "candidates[0].stake: missing" in bad.stderr


def test_the_answer_in_a_notebook(cpu_engine):
    answer = in_process(cpu_engine)
    html, frame = answer._repr_html_(), answer.to_frame()
    assert "value at risk" in html and "&lt;b&gt;double" in html and "<td>hedge</td>" in html
    assert frame["shortfall"].sum() == pytest.approx(frame.attrs["shortfall"])

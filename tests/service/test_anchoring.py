"""Anchoring, in process and over HTTP."""

import asyncio
import contextlib
import math
import random
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.service_rig import DICE, anywhere, dice, eventually, refusal

from jointrank import AsyncClient, Client, Scanner
from jointrank.board.reading import example_board
from jointrank.gpu import GpuEngine
from jointrank.questions.anchoring.anchoring import Anchoring
from jointrank.questions.anchoring.margins import without_margin

URL = f"{DICE}/anchor"
MARKET = [{"of": "ann.n", "line": 3.5, "over": 1.6, "under": 2.4}, {"leg": "bob_3"}]
GAME = example_board("basketball") | {"combinations": [{"size": 1}]}
PROPS = [item for item in GAME["conditions"] if "." in item["of"]][:30]
JOKIC = "nikola_jokic.points"


def priced(cpu, board, legs):
    tickets = Scanner(board, engine=cpu).tickets([{"legs": [leg]} for leg in legs], push="drop")
    return np.array([result.price for result in tickets.results])


@pytest.mark.parametrize(
    ("odds", "method", "published", "places"),
    [
        # The README of the Python package `shin`.
        ([2.6, 2.4, 4.3], "shin", [0.37299406033208965, 0.4047794109200184, 0.2222265287474275], 9),
        # The README of the R package `implied`.
        ([4.20, 3.70, 1.95], "proportional", [0.2331556, 0.2646631, 0.5021813], 6),
        ([4.20, 3.70, 1.95], "power", [0.2311414, 0.2630644, 0.5057942], 5),
    ],
)
def test_margins_come_off_as_published(odds, method, published, places):
    assert without_margin(odds, method) == pytest.approx(published, abs=10**-places)


def test_odds_with_no_margin_or_less():
    assert without_margin([2.5, 2.5], "shin") == [0.5, 0.5]
    assert without_margin([3, 1.5], "power") == pytest.approx([1 / 3, 2 / 3])
    first, second = without_margin([4, 2], "power")
    assert (first + second, first) == pytest.approx((1, second**2))


@pytest.mark.slow
def test_planted_scales_are_found_and_not_their_noise(cpu_engine):
    draw, names = random.Random(0), [item["id"] for item in PROPS]
    planted = {item["of"]: math.exp(draw.uniform(-0.3, 0.3)) for item in PROPS}
    wanted = priced(cpu_engine, GAME | {"scales": planted, "paths": 160_000, "seed": 1}, names)
    market = [
        {"leg": name, "probability": p} for name, p in zip(names, wanted.tolist(), strict=True)
    ]
    scanner = Scanner(GAME, engine=cpu_engine)
    answer = scanner.anchor(market)
    assert all(target.met for target in answer.market) and answer.scales.keys() == planted.keys()
    misses = abs(
        priced(cpu_engine, scanner.board() | {"paths": 160_000, "seed": 2}, names) - wanted
    )
    assert misses.mean() < 0.005 and misses.max() < 0.02
    assert [t.after for t in answer.market] == pytest.approx(
        priced(cpu_engine, scanner.board(), names)
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_game_lines_anchor_beside_players_and_news_still_moves_prices(request, engine):
    device = engine == "cuda" and request.getfixturevalue("cuda_device")
    scanner = Scanner(
        GAME, engine=GpuEngine(device) if device else request.getfixturevalue("cpu_engine")
    )
    market = [
        {"of": c["of"], "line": c["over"], "over": "-115", "under": "-105"} for c in PROPS[:12]
    ]
    market += [
        {"outcomes": {"denver_wins": "-190", "minnesota_wins": "+160"}},
        {"of": "level", "line": 5.5, "over": "-105", "under": "-115"},
        {"of": ["den.points", "min.points"], "line": 214, "over": 1.9, "under": 1.9},
    ]
    answer = scanner.anchor(market, devig="shin", masks=True)
    assert [target.met for target in answer.market] == [True] * 16 and answer.warnings == []
    assert (
        scanner.apply({"inputs": {"jamal_murray": "out"}}, masks=True).masks_hash
        != answer.masks_hash
    )
    assert (
        scanner.apply({"inputs": {"jamal_murray": 1}}, masks=True).masks_hash == answer.masks_hash
    )


@pytest.mark.slow
def test_football_anchors_to_a_result_and_a_total(cpu_engine):
    football = runpy.run_path(Path(__file__).parents[2] / "examples/football/board.py")["football"]
    scanner = Scanner(football(1.5, 1.0), engine=cpu_engine)
    result = {"outcomes": {"home_win": 3.25, "draw": 3.95, "away_win": 2.02}}
    total = {"of": ["home.goals", "away.goals"], "line": 2.75, "over": 1.9, "under": 1.95}
    assert all(target.met for target in scanner.anchor([result, total]).market)


@pytest.mark.slow
def test_what_cannot_be_met_is_reported_and_spoils_nothing(cpu_engine):
    ladder = [{"leg": {"of": JOKIC, "over": n}, "probability": 0.5} for n in (20.5, 35.5)]
    others = [
        {"leg": "anthony_edwards_points", "probability": 0.6},
        {"leg": {"of": "jamal_murray.points", "over": 20.5}, "probability": 0.5},
        {"leg": {"of": "rudy_gobert.points", "over": 5.5}, "probability": 0.5},
        {"leg": {"of": "anthony_edwards.rebounds", "over": 5.5}, "probability": 0.999},
    ]
    event = {"inputs": {"jamal_murray": "out"}, "start": {"counters": {"rudy_gobert.points": 6}}}
    answer = Scanner(GAME, engine=cpu_engine).anchor(ladder + others, event=event)
    low, high, met, void, settled, extreme = answer.market
    assert "conflicts" in low.reason and low.after - 0.5 == pytest.approx(
        0.5 - high.after, abs=0.08
    )
    assert met.met and met.reason is None and (void.after, settled.after) == (None, 1)
    assert "void" in void.reason and "settled" in settled.reason and "reach" in extreme.reason
    assert answer.scales.keys() == {JOKIC, "anthony_edwards.points"}
    assert (
        all(0.5 < scale < 2 for scale in answer.scales.values()) and "5 of 6" in answer.warnings[0]
    )


@pytest.mark.slow
def test_a_total_that_drifts_is_named_and_can_be_held(cpu_engine):
    market = [{"leg": c["id"], "probability": 0.8} for c in PROPS if c["of"].endswith("points")][:2]
    scanner = Scanner(GAME, engine=cpu_engine)
    assert any('{"leg":"high_scoring"}' in w for w in scanner.anchor(market, apply=False).warnings)
    held = scanner.anchor([*market, {"leg": "high_scoring"}, {"leg": "denver_wins"}])
    assert held.warnings == [] and held.market[2].target == held.market[2].before
    assert held.version == 2


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"of": "ann.n", "line": 2.5, "over": 1.01, "under": 1.7}, "add up to 158%"),
        ({"of": "ann.n", "line": 2.5, "over": 9, "under": 4}, "add up to 36%"),
        ({"outcomes": {"ann_3": 1.1, "!ann_3": 1.1}}, "add up to 182%"),
        ({"outcomes": {"ann_3": 1.5, "cat_3": 2.6}}, "must exclude one another"),
    ],
)
def test_a_row_that_is_no_market_is_named_and_moves_nothing(cpu_engine, row, words):
    conditions = [{"id": f"{n}_3", "of": f"{n}.n", "min": 3} for n in ("ann", "bob", "cat")]
    scanner = Scanner(dice(paths=10_000, conditions=conditions), engine=cpu_engine)
    sound = {"outcomes": {"bob_3": 1.4, "!bob_3": 2.6}}
    answer = scanner.anchor([sound, row], apply=False)
    assert answer.scales == scanner.anchor([sound], apply=False).scales != {}
    assert answer.market[0].met and all(words in one.reason for one in answer.market[2:])


def test_a_target_that_no_scale_reaches_is_left_out(cpu_engine):
    board = dice(paths=10_000)
    board["moves"][1] |= {"weight": 0.01}
    market = [
        {"leg": {"of": "ann.n", "min": 1}, "probability": 0.95},
        {"leg": "bob_3", "probability": 0.6},
    ]
    answer = Scanner(board, engine=cpu_engine).anchor(market)
    assert [target.met for target in answer.market] == [False, True] and list(answer.scales) == [
        "bob.n"
    ]


def test_what_is_stored_is_an_ordinary_event(server, cpu_engine):
    server.post(f"{DICE}/events", json={"scales": {"cat.n": 2}})
    added = {"id": "more", "of": "ann.n", "min": 5}
    request = {
        "market": [*MARKET, {"leg": "more", "probability": 0.38}],
        "event": {"conditions": [added]},
    }
    tried = server.post(URL, json=request | {"apply": False}).json()
    assert tried["version"] == server.first + 1 and server.get(DICE).json()["scales"] == {
        "cat.n": 2
    }
    first = server.post(URL, json=request | {"id": "a", "if_version": server.first + 1})
    answer = first.json()
    assert answer == tried | {"version": server.first + 2} and answer["scales"].keys() == {
        "ann.n",
        "bob.n",
    }
    assert answer["market"][0]["target"] == pytest.approx(0.6) and all(
        t["met"] for t in answer["market"]
    )
    stored = server.get(f"{DICE}/history?after={server.first + 1}").json()["events"][0]["event"]
    assert stored["scales"] == answer["scales"] | {"cat.n": None} and stored["conditions"] == [
        added
    ]
    assert Scanner(dice(), engine=cpu_engine).apply(stored).hash == answer["hash"]
    server.post(f"{DICE}/events", json={"inputs": {"ann": 2}, "remove": ["more"]})
    assert server.post(URL, json=request | {"id": "a"}).content == first.content
    refusal(server.post(URL, json={"market": MARKET, "id": "a"}), 409, "conflict", "other content")
    refusal(
        server.post(URL, json={"market": MARKET, "if_version": 0}), 409, "conflict", "if_version"
    )


def test_a_repeat_is_known_after_a_restart(serve):
    with serve() as server:
        server.put(DICE, json=dice())
        first = server.post(URL, json={"market": MARKET, "id": "a"})
    with serve() as server:
        assert server.post(URL, json={"market": MARKET, "id": "a"}).content == first.content


def test_events_pass_a_search(serve, gpu):
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "fetch_values") as held:
            anchoring = pool.submit(server.post, URL, json={"market": MARKET})
            assert held.wait(60)
            news = {"inputs": {"ann": 3}, "scales": {"cat.n": 2}}
            assert server.post(f"{DICE}/events", json=news).json()["version"] == 2
        answer = anywhere(anchoring.result())
        assert answer["version"] == 3 and "cat.n" not in answer["scales"]
        assert not answer["market"][0]["met"] and "during the search" in answer["warnings"][-1]


def test_a_leg_that_is_removed_during_the_search_stores_nothing(serve, gpu):
    with serve(gpu) as server, ThreadPoolExecutor(1) as pool:
        server.put(DICE, json=dice())
        with gpu.holding(lambda call, on: call == "fetch_values") as held:
            anchoring = pool.submit(server.post, URL, json={"market": MARKET})
            assert held.wait(60)
            server.post(f"{DICE}/events", json={"remove": ["bob_3"]})
        refusal(anchoring.result(), 422, "bad-input", "bob_3")
        assert server.get(f"{DICE}/ranking").json()["version"] == 2


@contextlib.contextmanager
def during_a_search(server, request):
    """Hold up the first search for `request`, and yield the future of its reply."""
    with ThreadPoolExecutor(2) as pool:
        with server.gpu.holding(lambda call, on: call == "fetch_values") as held:
            reply = pool.submit(server.post, URL, json=request)
            assert held.wait(60)
            yield reply, pool
        reply.result()


def moved(line):
    return {"conditions": [{"id": "bob_3", "of": "bob.n", "min": line}]}


HALF = {"market": [{"leg": "bob_3", "probability": 0.5}]}


def test_a_line_that_moves_during_the_search_is_searched_for_again(serve, gpu):
    with serve(gpu) as server:
        server.put(DICE, json=dice(paths=4096))
        with during_a_search(server, HALF) as (reply, _):
            server.post(f"{DICE}/events", json=moved(6)).raise_for_status()
        [target] = anywhere(reply.result())["market"]
        assert target["met"] and target["before"] < 0.1 and abs(target["after"] - 0.5) < 0.03


def test_a_line_that_keeps_moving_stores_nothing_and_new_odds_do_no_harm(serve, gpu, monkeypatch):
    events, search = [], Anchoring.search

    def disturbed(*given):
        server.post(f"{DICE}/events", json=events.pop()).raise_for_status()
        return search(*given)

    monkeypatch.setattr(Anchoring, "search", disturbed)
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        events += [moved(4), moved(5), moved(6)]
        refusal(server.post(URL, json=HALF), 409, "conflict", "moved during each of 3")
        assert not events and "scales" not in server.get(DICE).json()
        events.append({"conditions": [moved(4)["conditions"][0] | {"odds": 7}]})
        assert anywhere(server.post(URL, json=HALF))["version"] == 6


def test_an_input_that_is_set_during_the_search_is_not_set_back(server, monkeypatch):
    events, search = [], Anchoring.search

    def disturbed(*given):
        if events:
            server.post(f"{DICE}/events", json=events.pop()).raise_for_status()
        return search(*given)

    monkeypatch.setattr(Anchoring, "search", disturbed)
    request = HALF | {"inputs": {"bob": [0.1, 5]}}
    events.append({"inputs": {"bob": "out"}})
    refusal(server.post(URL, json=request), 422, "bad-input", "it is out")
    assert server.get(DICE).json()["inputs"][1]["value"] == "out"
    events += [{"inputs": {"bob": 3}}] * 2
    reply = anywhere(server.post(URL, json=request | {"event": {"inputs": {"bob": 1}}}))
    assert reply["market"][0]["met"] and len(events) == 1  # its own event sets that input anyway


def test_a_retry_that_is_too_late_is_refused_before_any_search(server):
    server.delete(DICE)
    server.put(DICE, json=dice(conditions=dice()["conditions"][:1]))
    late = server.post(URL, json=HALF | {"id": "late"}, params={"age_s": 100})
    refusal(late, 409, "conflict", "since forgotten")


@pytest.mark.parametrize("other", [{}, {"seed": 1}, {"weight": {"relative": "bob.n"}}])
def test_a_search_outlasts_an_eviction_but_not_another_board(serve, gpu, other):
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        live = server.service.boards["dice"]
        with during_a_search(server, HALF) as (reply, _):
            server.loop.call_soon_threadsafe(lambda: live.shrink(host=True))
            eventually(lambda: live.current is None)
            if other:
                server.put(DICE, json=dice(**other))
        if other:
            refusal(reply.result(), 409, "conflict", "stored anew")
        else:
            assert anywhere(reply.result())["version"] == 2


def test_a_retry_waits_for_the_search_that_it_repeats(serve, gpu, monkeypatch):
    searches, search = [], Anchoring.search
    monkeypatch.setattr(Anchoring, "search", lambda *given: searches.append(1) or search(*given))
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        with during_a_search(server, HALF | {"id": "a"}) as (reply, pool):
            retry = pool.submit(server.post, URL, json=HALF | {"id": "a"})
            eventually(lambda: server.metric("queue_depth", queue="bulk") == 2)
        assert anywhere(retry.result()) == anywhere(reply.result()) and len(searches) == 1


def test_a_crowded_server_stores_exactly_the_anchorings_that_it_accepts(serve):
    with serve(max_queue=2) as server, ThreadPoolExecutor(8) as pool:
        server.put(DICE, json=dice())
        replies = list(pool.map(lambda _: server.post(URL, json=HALF), range(40)))
        refused = [reply for reply in replies if not reply.is_success]
        for reply in refused:
            refusal(reply, 503, "overloaded")
        assert refused and server.get(f"{DICE}/ranking").json()["version"] == 41 - len(refused)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"market": []}, "market"),
        ({"market": [{"of": "ann.n", "line": 3.5, "over": 2}]}, "market[0]: give"),
        ({"market": [{"leg": "hihg"}]}, "market[0].leg.condition: unknown condition"),
        ({"market": [{"outcomes": {"high": 2}}]}, "at least 2"),
        ({"market": [{"leg": {"of": "clock", "min": 1}}]}, "clock"),
        ({"market": [{"leg": {"legs": ["high", "ann_3"], "at_least": 1}}]}, "a group"),
        ({"market": [{"leg": {"condition": "high", "board": "dice"}}]}, "one board"),
        ({"market": [{"leg": "high", "probability": 30}]}, "0 to 1"),
        ({"event": {"scales": {}}}, "the market sets them"),
        ({"devig": "none"}, "shin"),
    ],
)
def test_a_bad_market_changes_nothing(server, changes, words):
    refusal(server.post(URL, json={"market": MARKET} | changes), 422, "bad-input", words)
    assert server.get(f"{DICE}/ranking").json()["version"] == server.first


def test_both_clients(server, cpu_engine):
    async def tried():
        async with AsyncClient(server.url) as client:
            return await client.anchor("dice", MARKET, apply=False, top=1)

    wanted = Scanner(dice(), engine=cpu_engine).anchor(MARKET, top=1)
    with Client(server.url) as client:
        for answer in (asyncio.run(tried()), client.anchor("dice", MARKET, top=1)):
            assert (answer.scales, answer.market, answer.hash) == (
                wanted.scales,
                wanted.market,
                wanted.hash,
            )
        assert answer.version == server.first + 1


@pytest.mark.slow
def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs" / "markets.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert all(target.met for target in names["answer"].market)


def test_the_report_is_of_the_paths_that_the_board_has_by_then(server, monkeypatch):
    def search_and_add_paths(*arguments):
        scales = search(*arguments)
        server.post(f"{DICE}/events", json={"paths": 1000}).raise_for_status()
        return scales

    search = Anchoring.search
    monkeypatch.setattr(Anchoring, "search", search_and_add_paths)
    reply = anywhere(server.post(URL, json={"market": [{"leg": "bob_3", "probability": 0.7}]}))
    [now] = server.post(f"{DICE}/query", json={"combinations": [["bob_3"]]}).json()["results"]
    assert reply["paths"] == 1000
    assert reply["market"][0]["after"] == pytest.approx(now["probability"])

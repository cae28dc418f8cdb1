"""`--host-memory-mib` bounds what requests build, as well as what boards keep."""

import asyncio
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from support.service_rig import DICE, anywhere, dice, eventually, refusal

from jointrank import OverBudget, Scanner
from jointrank.service.live.memory import Claim, MemoryLimits
from jointrank.service.settings import MIB, Settings

LIMIT = 64
NEVER = {"tickets": [{"legs": [{"of": "ann.n", "min": 9}]}], "precision": 0.1}


def peak_mib(work, callers):
    """Return the most that Python and NumPy held beyond the start, and the callers' results."""
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(callers) as pool:
            results = list(pool.map(work, range(callers)))
        return tracemalloc.get_traced_memory()[1] / MIB, results
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("what_ifs", [False, True])
def test_deep_tickets_stay_within_the_limit_and_keep_their_answers(serve, cpu_engine, what_ifs):
    board = dice(steps=1, paths=2**13)

    def price(number):
        name = "b0" if what_ifs else f"b{number}"
        events = {name: {"inputs": {"bob": 2}}} if what_ifs else {}
        return anywhere(server.post("/v1/tickets", json=NEVER | {"board": name, "events": events}))

    # This comes first, so that compiling the kernels is not counted in the peak.
    wanted = Scanner(board, engine=cpu_engine, name="b0").tickets(**NEVER).results[0]
    with serve(host_memory_mib=LIMIT) as server:
        for number in range(4):
            server.put(f"/v1/boards/b{number}", json=board)
        peak, replies = peak_mib(price, 4)
    assert wanted.paths == {"b0": 2**23}  # whose values alone take 160 MiB
    assert replies[0]["results"] == [wanted.model_dump(exclude_unset=True)] and peak < LIMIT


def test_a_request_that_can_never_fit_is_refused_before_it_is_built(serve):
    with serve(host_memory_mib=LIMIT) as server:
        server.put(DICE, json=dice(steps=1, paths=2**22))
        peak, [reply] = peak_mib(lambda _: server.get(f"{DICE}/distributions?input=ann"), 1)
        refusal(reply, 422, "over-budget", "--host-memory-mib")
        quotes = [{"conditions": ["high"], "odds": 2}] * 100_000
        refusal(server.post(f"{DICE}/events", json={"quotes": quotes}), 422, "over-budget", "MiB")
        assert peak < LIMIT and server.post(f"{DICE}/events", json={}).json()["version"] == 2


def test_precision_is_charged_for_a_tail_by_its_size_and_not_for_a_plain_given(serve):
    def price(*given):
        ticket = {"legs": [{"of": "ann.n", "min": 1}], "given": given}
        request = {"board": "dice", "tickets": [ticket], "precision": 0.001}
        return server.post("/v1/tickets", json=request)

    known = {"all": {"of": "level", "min": -9}}
    with serve(host_memory_mib=LIMIT) as server:
        server.put(DICE, json=dice(steps=1, paths=2**17, given=known)).raise_for_status()
        assert anywhere(price())["results"][0]["paths"]["dice"] > 2**20
        half = price({"of": "level", "beyond": 0.5})
        refusal(half, 422, "over-budget", "`precision`, as this one takes 524,288 paths of dice")


@pytest.mark.parametrize(
    "known", [{"weight": {"relative": "ann.n"}}, {"given": {"all": {"of": "level", "min": 0}}}]
)
def test_a_write_whose_mass_can_never_fit_is_refused_and_stores_nothing(serve, known):
    many = {"paths": 2**23}
    with serve(host_memory_mib=LIMIT) as server:
        server.put(DICE, json=dice(steps=1, **known)).raise_for_status()
        for reply in (
            server.put(DICE, json=dice(steps=1, **known, **many)),
            *(server.post(f"{DICE}/{route}", json=many) for route in ("events", "reference")),
        ):
            refusal(reply, 422, "over-budget", "--host-memory-mib")
        assert anywhere(server.post(f"{DICE}/events", json={"paths": 2**16}))["version"] == 2
        assert server.service.runtime.memory.claimed_bytes == 0


def test_quotes_count_and_old_ones_are_not_kept(serve):
    conditions = [{"id": f"c{n}", "of": "level", "min": n} for n in range(60)]
    pairs = itertools.combinations([each["id"] for each in conditions], 2)
    quotes = [{"conditions": list(pair), "odds": 3} for pair in pairs]
    with serve() as server:
        server.put(DICE, json=dice(conditions=conditions, combinations=[{"size": 1}]))
        live = server.service.boards["dice"]
        before = live.usage.host_bytes
        for number in range(3):
            first = server.post(f"{DICE}/events", json={"id": str(number), "quotes": quotes})
        assert live.usage.host_bytes > before + MIB and len(live._recent) == 1
        repeat = server.post(f"{DICE}/events", json={"id": "0", "quotes": quotes})
        assert anywhere(repeat) == anywhere(first) | {"version": 2}


def test_claims_take_turns_and_all_end():
    limits, held = MemoryLimits(Settings(Path(), host_memory_mib=LIMIT)), []

    async def request():
        with Claim(limits, "body") as body, Claim(limits) as work:
            for claim, size_mib in ((body, 10), (work, 5), (work, 30)):
                await claim.grow_to(size_mib * MIB)
                held.append(limits.claimed_bytes // MIB)
                await asyncio.sleep(0)

    async def crowd():
        requests = [asyncio.create_task(request()) for _ in range(20)]
        await asyncio.sleep(0)
        requests.pop(10).cancel()
        await asyncio.wait_for(asyncio.gather(*requests), 60)
        with pytest.raises(OverBudget, match="65 MiB"):
            await Claim(limits).grow_to(65 * MIB)

    asyncio.run(crowd())
    assert len(held) == 3 * 19 and limits.claimed_bytes == 0
    assert LIMIT < max(held) <= LIMIT + 10 + 30  # one of each kind may go beyond, so that all end


def test_boards_neither_wait_for_questions_nor_make_way_for_one_that_must_wait(serve):
    def on_loop(work):
        return asyncio.run_coroutine_threadsafe(work, server.loop)

    with serve(host_memory_mib=LIMIT) as server:
        for name in ("dice", "other"):
            server.put(f"/v1/boards/{name}", json=dice(moves=dice()["moves"] * 200))
        live, limits = server.service.boards["dice"], server.service.runtime.memory
        running, waiting = Claim(limits), Claim(limits)
        on_loop(running.grow_to(40 * MIB)).result()
        queued = on_loop(waiting.grow_to(40 * MIB))
        on_loop(asyncio.sleep(0)).result()
        was_kept = live.current is not None
        server.loop.call_soon_threadsafe(partial(live.shrink, host=True))
        eventually(lambda: live.current is None)
        try:
            assert server.post(f"{DICE}/events", json={}, timeout=30).json()["version"] == 2
            assert was_kept and not queued.done()
        finally:
            server.loop.call_soon_threadsafe(running.release)
        queued.result(60)


def test_a_download_keeps_its_claim_from_simulating_to_sending(serve, gpu):
    def download(_):
        with server.stream("GET", f"{DICE}/samples") as reply:
            return reply.status_code, sum(map(len, reply.iter_raw()))

    with serve(gpu, host_memory_mib=LIMIT) as server:
        server.put(DICE, json=dice(steps=1, paths=2**20))
        alone = download(0)
        peak, replies = peak_mib(download, 8)
    assert replies == [alone] * 8 and alone[0] == 200
    assert peak < 1.5 * LIMIT  # the eight tables take 160 MiB


def test_one_boards_queue_of_long_questions_holds_one_claim(serve, gpu):
    with serve(gpu, host_memory_mib=LIMIT) as server, ThreadPoolExecutor(4) as pool:
        server.put(DICE, json=dice(seed=1))
        server.put("/v1/boards/other", json=dice(steps=1, paths=2**18))
        queues = server.service.runtime.queues
        request = {"board": "dice", "tickets": [{"legs": ["high"]}], "precision": 0.5}
        with gpu.holding(lambda call, on: call == "fetch_values" and on.board.source.seed) as held:
            deep = [pool.submit(server.post, "/v1/tickets", json=request) for _ in range(4)]
            eventually(lambda: held.is_set() and queues.side.depth + queues.bulk.depth == 4)
            assert server.service.runtime.memory.claimed_bytes < LIMIT * MIB // 2
            assert server.get("/v1/boards/other/distributions?input=ann", timeout=30).is_success
        assert all(reply.result().is_success for reply in deep)


def test_conditions_that_an_anchoring_only_watches_cost_it_no_memory(serve):
    totals = [{"id": f"c{n}", "of": "level", "min": n} for n in range(250)]
    board = dice(steps=2, paths=2**16, conditions=totals, combinations=[{"size": 1}])
    market = [{"leg": {"of": "ann.n", "min": 1}, "probability": 0.5}]
    with serve(host_memory_mib=LIMIT) as server:
        server.put(DICE, json=board)
        peak, [reply] = peak_mib(
            lambda _: server.post(f"{DICE}/anchor", json={"market": market}), 1
        )
    assert anywhere(reply)["market"][0]["met"] and peak < LIMIT

"""The lock that orders a board's writes, and the polling after an event."""

import asyncio
import contextlib
import random

from jointrank.service.http import polling
from jointrank.service.live.lock import TurnLock


def test_one_holder_at_a_time_whoever_is_cancelled():
    async def trial(chance):
        lock, holders, served = TurnLock(), [], []

        async def take(number):
            for _ in range(chance.randrange(20)):
                await asyncio.sleep(0)
            async with lock:
                holders.append(number)
                try:
                    for _ in range(chance.randrange(3)):
                        await asyncio.sleep(0)
                    served.append(holders == [number] and lock.locked())
                finally:
                    holders.remove(number)

        tasks = [asyncio.create_task(take(number)) for number in range(20)]
        for task in tasks[:8]:
            for _ in range(chance.randrange(6)):
                await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 60)
        assert len(served) >= 12 and all(served) and not lock.locked()

    for seed in range(200):
        asyncio.run(trial(random.Random(seed)))


def test_newcomers_pass_a_moving_queue_but_not_one_that_has_waited():
    async def trial():
        lock, order = TurnLock(), []

        async def take(name):
            async with lock:
                order.append(name)

        await lock.acquire()
        waiters = [asyncio.create_task(take(name)) for name in "abc"]
        await asyncio.sleep(0)
        lock.release()
        early = take("early")
        waiting = early.send(None)  # it has to wait, since `a` has
        waiting.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            early.send(None)
        while not order:
            await asyncio.sleep(0)
        await take("late")
        await asyncio.gather(*waiters)
        return order

    assert asyncio.run(trial()) == ["a", "late", "b", "c"]


def test_polling_lasts_from_the_last_event_and_then_stops(monkeypatch):
    now, polls = [1.0], []
    monkeypatch.setattr(polling, "perf_counter", lambda: now[0])
    monkeypatch.setattr(polling, "_give_way", lambda: polls.append(now[0]))

    async def trial(spin_us):
        watch = polling.BusyPoll(spin_us)
        for now[0], has_event in ((1.0, True), (1.5, True), (2.2, False), (2.6, False)):
            if has_event:
                watch.extend()
            await asyncio.sleep(0)

    asyncio.run(trial(0))
    assert not polls
    asyncio.run(trial(1_000_000))
    assert polls == [1.0, 1.5, 2.2]

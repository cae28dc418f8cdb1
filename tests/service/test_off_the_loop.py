"""Work that may be long is done on a thread, where it holds up no event."""

import threading

import pytest
from support.service_rig import DICE, anywhere, dice

from jointrank import version
from jointrank.questions.tickets.pricing import _Pricing

GROUP = {"at_least": 1, "legs": [{"of": "ann.n", "min": n} for n in range(32)]}


def threads_of(monkeypatch, owner, name):
    """Return a list that gains the thread of each call of a function."""
    threads, function = [], getattr(owner, name)

    def noted(*arguments):
        threads.append(threading.current_thread())
        return function(*arguments)

    monkeypatch.setattr(owner, name, noted)
    return threads


@pytest.mark.parametrize("tickets", [[{"legs": []}] * 1000, [{"legs": [GROUP]}] * 2])
def test_tickets_that_are_long_with_few_legs(server, monkeypatch, tickets):
    threads = threads_of(monkeypatch, _Pricing, "_finish")
    for _ in range(2):  # the second finds its paths in the sample
        reply = server.post("/v1/tickets", json={"board": "dice", "tickets": tickets})
        assert len(anywhere(reply)["results"]) == len(tickets)
    assert threads and server._thread not in threads


def test_the_conditions_that_come_with_an_anchoring(server, monkeypatch):
    server.put(DICE, json=dice(combinations=[{"size": 1}]))
    threads = threads_of(monkeypatch, version, "advanced")
    event = {"conditions": [{"id": f"c{n}", "of": "ann.n", "min": n} for n in range(200)]}
    market = [{"leg": "c3", "probability": 0.6}]
    assert server.post(f"{DICE}/anchor", json={"market": market, "event": event}).is_success
    assert threads and server._thread not in threads

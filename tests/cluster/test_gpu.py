"""Replicas on a real GPU."""

import pytest
from support.replicas import Writers, replicas
from support.service_rig import DICE, dice, eventually

from jointrank import Scanner

pytestmark = pytest.mark.slow


@pytest.mark.gpu
def test_racing_replicas_give_the_cpus_answers(cuda_device, nats, tmp_path, cpu_engine):
    with replicas(tmp_path, nats.settings(timeout_s=10), 2, engine="gpu") as servers:
        with servers[0].client() as client:
            client.put(DICE, json=dice()).raise_for_status()
        with Writers(servers, DICE, 4) as writers:
            eventually(lambda: len(writers.acks) >= 200)
    acks = sorted(writers.acks, key=lambda ack: ack.answer["version"])
    assert {(ack.replica, ack.answer["engine"]) for ack in acks} == {(0, "gpu"), (1, "gpu")}
    with Scanner(dice(), engine=cpu_engine) as scanner:
        hashes = [scanner.apply(ack.event).hash for ack in acks]
    assert [ack.answer["hash"] for ack in acks] == hashes

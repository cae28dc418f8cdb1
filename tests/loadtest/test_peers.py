import importlib.util
import os

import pytest

from jointrank import BadInput
from jointrank.board.reading import example_board
from jointrank.loadtest.bench.peers import PEERS, Listing, measure
from jointrank.loadtest.bench.peers.model import PeerBoard
from jointrank.loadtest.bench.session import BenchSession, BenchSettings, reasons
from jointrank.loadtest.workloads import servers, seven_scenarios, uneven

pytestmark = pytest.mark.slow


def session_of(engine, *peers):
    return BenchSession(BenchSettings(peers=peers, scale=0.001, max_paths=13), engine, engine)


@pytest.mark.gpu
def test_the_cuda_peer_gives_the_engines_masks(cuda_device, cpu_engine):
    section = measure.compare_with_peers(session_of(cpu_engine, "cuda"), gpu=0)
    for size in ("small", "large"):
        ours = section["jointrank"][size]
        assert section["peers"]["cuda"][size]["masks_hash"] == ours["masks_hash"]


@pytest.mark.parametrize("name", [name for name in PEERS if name != "cuda"])
def test_a_peer_gives_the_engines_masks_on_a_cpu(name, cpu_engine, monkeypatch):
    if not all(map(importlib.util.find_spec, PEERS[name].imports)):
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    section = measure.compare_with_peers(session_of(cpu_engine, name), gpu=None)
    assert reasons(section, "failed") == {}
    for size in ("small", "large"):
        assert (
            section["peers"][name][size]["masks_hash"] == section["jointrank"][size]["masks_hash"]
        )


def test_a_missing_peer_is_skipped_and_a_broken_one_fails_alone(cpu_engine, monkeypatch):
    monkeypatch.setitem(PEERS, "absent", Listing("with_arrays:ArrayPeer", (), ("no_such_library",)))
    monkeypatch.setitem(PEERS, "broken", Listing("no_such_peer", (), ()))
    monkeypatch.setitem(PEERS, "sound", Listing("with_arrays:ArrayPeer", (), ()))
    session = session_of(cpu_engine, "absent", "broken", "sound")
    peers = measure.compare_with_peers(session, gpu=None)["peers"]
    assert "no_such_library is not installed" in peers["absent"]["skipped"]
    assert list(reasons(peers, "failed")) == ["broken/small", "broken/large"]
    assert peers["sound"]["large"]["p50_us"] > 0


def test_a_peer_with_other_masks_is_not_timed(cpu_engine, monkeypatch):
    monkeypatch.setitem(PEERS, "sound", Listing("with_arrays:ArrayPeer", (), ()))
    monkeypatch.setattr(measure.ScanJob, "masks_hash", lambda job, event: "planted")
    peer = measure.compare_with_peers(session_of(cpu_engine, "sound"), gpu=None)["peers"]["sound"]
    assert list(peer["small"]) == ["failed"] and "planted" in peer["small"]["failed"]


def test_the_cpu_comparison_is_pinned_and_gives_the_cores_back(cpu_engine):
    if not hasattr(os, "sched_getaffinity") or len(before := os.sched_getaffinity(0)) < 2:
        pytest.skip("a process cannot be pinned to two cores here")
    section = measure.measure_cpu(session_of(cpu_engine))
    assert len(section["cores"]) == 2 and os.sched_getaffinity(0) == before
    assert section["engine"]["small"]["masks_hash"] == section["numpy"]["small"]["masks_hash"]


@pytest.mark.parametrize(
    "board", [example_board("basketball"), uneven(), seven_scenarios(), servers(steps=7)]
)
def test_peers_refuse_boards_that_they_would_get_wrong(board):
    with pytest.raises(BadInput, match="shaped like"):
        PeerBoard(board)

"""A first start compiles only what its boards need before it answers."""

import itertools
import subprocess
import threading

import pytest
from support.service_rig import DICE, anywhere, dice, eventually

from jointrank.service.live import questions, service, warming

OUT = {"inputs": {"ann": "out"}}
QUERY = {"combinations": [["high", "bob_3"]]}


def test_a_server_answers_and_survives_a_fault_while_the_rest_compiles(serve, gpu, monkeypatch):
    with serve() as server:
        server.put("/v1/boards/other", json=dice())
        wanted = server.post("/v1/boards/other/events", json=OUT).json()["hash"]
    compiled, long_questions = threading.Event(), []
    finish = questions._LongQuestion.finish
    monkeypatch.setattr(warming, "warm", lambda cpu: compiled.wait(60))
    monkeypatch.setattr(service, "compilations", itertools.count().__next__)
    monkeypatch.setattr(
        questions._LongQuestion, "finish", lambda *args: long_questions.append(1) or finish(*args)
    )
    with serve(gpu) as server:
        server.put(DICE, json=dice())
        gpu.fail_at(0)
        answer = server.post(f"{DICE}/events", json=OUT).json()
        assert (answer["hash"], answer["engine"]) == (wanted, "cpu")

        def ask():
            long_questions.clear()
            return anywhere(server.post(f"{DICE}/query", json=QUERY)), len(long_questions)

        ask()
        early, off_the_loop = ask()
        compiled.set()
        eventually(lambda: not server.service.runtime.is_compiling)
        assert (off_the_loop, ask()) == (1, (early, 0))


@pytest.fixture
def compilers(monkeypatch, tmp_path):
    """The processes that servers start to fill a cache that looks new."""
    started, start = [], subprocess.Popen

    def note(*arguments, **named):
        started.append(start(*arguments, **named))
        return started[-1]

    monkeypatch.setattr(warming, "numba_folder", lambda: tmp_path)
    monkeypatch.setattr(subprocess, "Popen", note)
    return started


def is_compiling(server):
    return "\njointrank_compiling 1" in server.get("/metrics").text


def test_only_the_first_start_fills_the_cache_and_it_does_so_in_another_process(serve, compilers):
    with serve() as server:
        assert server.put(DICE, json=dice()).is_success and is_compiling(server)
        eventually(lambda: not is_compiling(server))
    with serve() as server:
        assert not is_compiling(server)
    assert [process.returncode for process in compilers] == [0]


def test_a_server_that_stops_ends_its_compiler(serve, compilers):
    with serve():
        eventually(lambda: compilers)
    assert compilers[0].returncode < 0

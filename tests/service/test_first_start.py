"""A first start compiles only what its boards need before it answers."""

import itertools
import threading

from support.service_rig import DICE, anywhere, dice, eventually

from jointrank.service.live import questions, service

OUT = {"inputs": {"ann": "out"}}
QUERY = {"combinations": [["high", "bob_3"]]}


def test_a_server_answers_and_survives_a_fault_while_the_rest_compiles(serve, gpu, monkeypatch):
    with serve() as server:
        server.put("/v1/boards/other", json=dice())
        wanted = server.post("/v1/boards/other/events", json=OUT).json()["hash"]
    compiled, long_questions = threading.Event(), []
    finish = questions._LongQuestion.finish
    monkeypatch.setattr(service, "_warm", lambda cpu: compiled.wait(60))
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

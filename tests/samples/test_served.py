"""Tables through the service: uploads, restarts, replicas, exports and how long they last."""

import asyncio
import io
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.fake_gpu import FakeGpu
from support.live_server import LiveServer
from support.nats_cluster import flags, shared_node
from support.old_hashes import replayed_hits
from support.sample_boards import TOSS_CONDITIONS, TOSSES, columns, table_board
from support.service_rig import DICE, Rig, anywhere, dice, refusal

from jointrank import AsyncClient, BadInput, Client, Conflict, NotFound, OverBudget, Scanner
from jointrank.samples import reading, writing
from jointrank.service.cli import main
from jointrank.service.http.routes import samples as routes
from jointrank.service.store import table_notes
from jointrank.service.store.opening import open_store

# Written by the first release with tables. Never regenerate it.
EXPORT_2 = Path(__file__).with_name("export-2.jsonl")
UPLOAD, BOARD = "/v1/samples", "/v1/boards/tosses"
MOVED = {"conditions": [{"id": "small", "of": "loss", "under": 0.5}]}


class Place:
    def __init__(self, data, nats, cpu):
        self.data, self.nats, self._cpu = data, nats, cpu

    def serve(self, **settings):
        def opened():
            return open_store(self.data, self.nats, retain=settings.get("retain", 100))

        return Rig(self.data, self._cpu, FakeGpu(self._cpu), opened, **settings)

    def run(self, *arguments, fails=False):
        where = ["--data", self.data, *(flags(self.nats) if self.nats else ())]
        result = CliRunner().invoke(main, list(map(str, [*arguments, *where])))
        assert result.exit_code == fails, result.output
        return result.output


@pytest.fixture
def local(tmp_path, cpu_engine):
    return Place(tmp_path / "data", None, cpu_engine)


@pytest.fixture
def shared(request, tmp_path, cpu_engine):
    return Place(tmp_path / "data", shared_node(request).settings(), cpu_engine)


@pytest.fixture(params=["local", "shared"])
def place(request):
    return request.getfixturevalue(request.param)


def put_tosses(server, data=TOSSES, path=BOARD):
    table = server.post(UPLOAD, content=data).raise_for_status().json()["id"]
    server.put(path, json={"samples": table, "conditions": TOSS_CONDITIONS}).raise_for_status()
    return table


def test_the_routes_answer_as_a_scanner_does(local, cpu_engine):
    scanner = Scanner(table_board(), engine=cpu_engine, name="t")
    with local.serve() as server, Client(server.url) as client:
        assert client.put("t", table_board()).hash == scanner.ranking().hash
        event = {"conditions": [{"id": "lost", "of": "loss", "min": 1}], "inputs": {"ann": "out"}}
        assert client.apply("t", event).hash == scanner.apply(event).hash
        assert client.board("t") == scanner.board()
        assert client.reference("t").match and next(client.follow("t")).version == 2
        assert client.samples("t", "loss") == scanner.samples("loss")
        tickets = [{"legs": ["lost", {"of": "clock", "over": 1.25}]}]
        assert client.tickets(tickets, board="t") == scanner.tickets(tickets)
        asked = {"of": [["loss", "clock"]], "given": ["up"], "quantiles": [0.9]}
        found = client.distributions("t", **asked).distributions
        assert found == scanner.distributions(**asked).distributions
        with pytest.raises(BadInput, match="needs moves"):
            client.anchor("t", [{"leg": "up"}])

        async def put_again():
            async with AsyncClient(server.url) as other:
                return await other.put("u", table_board(pd.DataFrame(columns())))

        assert asyncio.run(put_again()).paths == 333
        uploaded = client.upload(columns())
        assert client.uploaded(uploaded.id).columns == uploaded.columns == list(columns())


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_paths_that_are_uploaded_again_give_the_same_hashes(local, form):
    moves = [*dice()["moves"], {"phase": "roll", "weight": 1, "next": "roll", "time": 0.123}]
    conditions = [*dice()["conditions"], {"id": "slow", "of": "clock", "over": 0.246}]
    with local.serve() as server:
        first = server.put(f"{DICE}?masks=true", json=dice(moves=moves, conditions=conditions))
        paths = server.get(f"{DICE}/samples?format={form}").raise_for_status().content
        board = {"samples": server.post(UPLOAD, content=paths).json()["id"]}
        again = server.put(f"{BOARD}?masks=true", json=board | {"conditions": conditions})
        assert anywhere(again) == anywhere(first) | {"board": "tosses"}
        refusal(server.get(f"{DICE}/samples?measure=ann"), 422, "bad-input", "'ann.n'")
        refusal(server.get(f"{DICE}/samples?format=xls"), 422, "bad-input", "parquet")
        assert server.metric("queue_depth", queue="tables") == 0


def test_a_name_stays_text_in_a_csv(local):
    with local.serve() as server, Client(server.url) as client:
        conditions = [{"id": "a", "of": "=1+1", "min": 0}]
        client.put("tosses", {"samples": {"=1+1": [-1]}, "conditions": conditions})
        text = server.get(f"{BOARD}/samples?format=csv").content
        assert client.upload(text).id == client.board("tosses")["samples"]
    assert pd.read_csv(io.BytesIO(text)).to_dict("list") == {"'=1+1": [-1]}


def test_refusals_store_nothing(local, monkeypatch):
    keys = {"write_keys": ("w",), "read_keys": ("r",)}
    with local.serve(samples_mib=1, **keys) as server:
        read_only = {"authorization": "Bearer r"}
        refusal(server.post(UPLOAD, content=TOSSES, headers=read_only), 403, "forbidden")
        server.headers["authorization"] = "Bearer w"
        refusal(server.post(UPLOAD, content=b"a\n1\ninf\n"), 422, "bad-input", "row 2 of 'a'")
        refusal(server.post(UPLOAD), 422, "bad-input", "empty")
        large = b"a\n" + b"1\n" * 2**18
        refusal(server.post(UPLOAD, content=large), 422, "over-budget", "--samples-mib")
        (file := local.data / "t.csv").write_bytes(TOSSES)
        for named, words in ((str(file), "opens no path"), ("a" * 64, "POST it")):
            board = {"samples": named, "conditions": TOSS_CONDITIONS}
            refusal(server.put(BOARD, json=board), 422, "bad-input", words)
        refusal(server.get(f"{UPLOAD}/{'a' * 64}"), 404, "not-found")
        monkeypatch.setattr(routes, "MAX_UPLOAD_BYTES", 20)
        for body in (TOSSES, iter([TOSSES[:9], TOSSES[9:]])):
            refusal(server.post(UPLOAD, content=body), 413, "too-large")
        assert server.get("/v1/boards").json() == {"boards": []}
    assert not list(local.data.glob("samples/*"))


def test_an_upload_may_pass_the_limit_of_other_bodies(local):
    with local.serve() as server:
        rows = b"a,note\n" + b"1,%s\n" % (b"x" * 1021) * 17_000
        assert server.post(UPLOAD, content=rows).json()["paths"] == 17_000


def test_a_table_outlives_its_server(place):
    with place.serve() as server:
        put_tosses(server)
        last = anywhere(server.post(f"{BOARD}/events", json=MOVED))
    with place.serve() as server:
        assert anywhere(server.get(f"{BOARD}/ranking")) == last
    assert place.run("replay", "tosses", "--all").count(" matches\n") == 2


@pytest.mark.slow
def test_a_board_file_is_uploaded_at_the_start_and_survives_a_kill(tmp_path):
    (tmp_path / "t.csv").write_bytes(TOSSES)
    board = tmp_path / "tosses.json"
    board.write_text(json.dumps({"samples": "t.csv", "conditions": TOSS_CONDITIONS}))
    with LiveServer(tmp_path / "data", str(board)) as server:
        last = Client(server.url).apply("tosses", MOVED)
        server.kill()
    (tmp_path / "t.csv").unlink()
    with LiveServer(tmp_path / "data") as server:
        assert Client(server.url).ranking("tosses") == last


def test_a_table_reaches_another_replica(shared):
    many = pd.DataFrame(columns(50_000)).to_parquet()
    with shared.serve() as one, shared.serve() as other:
        board = table_board(Client(one.url).upload(many).id)
        stored = anywhere(other.put(BOARD, json=board))
        assert anywhere(one.get(f"{BOARD}/ranking")) == stored


def test_a_damaged_table_stops_only_its_board_and_can_be_uploaded_again(local):
    with local.serve() as server:
        file = local.data / "samples" / f"{put_tosses(server)}.table"
        server.put(DICE, json=dice())
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    with local.serve() as server:
        refusal(server.get(f"{BOARD}/ranking"), 503, "store", "upload it again")
        assert server.get(f"{DICE}/ranking").is_success
        server.post(UPLOAD, content=TOSSES)
        assert server.get(f"{BOARD}/ranking").is_success


@pytest.mark.parametrize("remedy", ["put", "delete"])
def test_a_board_whose_table_is_lost_can_be_replaced_or_deleted(local, tmp_path, remedy):
    with local.serve() as server:
        file = local.data / "samples" / f"{put_tosses(server)}.table"
        server.put(DICE, json=dice())
    file.unlink()
    assert "of tosses is missing" in local.run("export", tmp_path / "out", fails=True)
    with local.serve() as server:
        tickets = [{"legs": ["high"]}, {"legs": [{"board": "tosses", "condition": "ann"}]}]
        good, bad = server.post("/v1/tickets", json={"board": "dice", "tickets": tickets}).json()[
            "results"
        ]
        assert good["price"] and "missing" in bad["error"]["detail"]
        assert server.delete(BOARD, headers={"if-match": '"7"'}).status_code == 412
        refusal(server.get(f"{BOARD}/ranking"), 503, "store", "missing")
        if remedy == "delete":
            assert server.delete(BOARD).status_code == 204
            refusal(server.get(f"{BOARD}/ranking"), 404, "not-found")
        assert server.put(BOARD, json=dice()).json()["version"] == 2
        assert server.post(f"{BOARD}/events", json={}).json()["version"] == 3


def test_a_table_lasts_for_a_day_and_while_a_retained_version_uses_it(place, monkeypatch):
    def left_after(seconds):
        clock[0] += seconds
        runtime = server.service.runtime
        asyncio.run_coroutine_threadsafe(runtime.tables.sweep(), server.loop).result()
        loads = (runtime.store.shelf.load(table) for table in ids)
        found = (asyncio.run_coroutine_threadsafe(load, server.loop).result() for load in loads)
        return [data is not None for data in found]

    clock = [time.time()]
    monkeypatch.setattr(table_notes, "time", type("Time", (), {"time": lambda: clock[0]}))
    with place.serve(retain=3) as server:
        unused = server.post(UPLOAD, content=TOSSES + b"9,9,9\n").json()["id"]
        ids = [unused, put_tosses(server), put_tosses(server, TOSSES + b"1,1,1\n")]
        assert left_after(table_notes.DAY_S - 60) == [True, True, True]
        assert left_after(120) == [False, True, True]
        for _ in range(6):
            server.put(BOARD, json=server.get(BOARD).json()).raise_for_status()
        assert left_after(0) == [False, False, True]
        server.delete(BOARD)
        assert left_after(0) == [False, False, False]
        board = {"samples": ids[2], "conditions": TOSS_CONDITIONS}
        assert "no table" in server.put(BOARD, json=board).json()["detail"]


def test_a_table_that_is_taken_up_during_a_sweep_stays(local, monkeypatch):
    async def add_note(note):
        if ".dropping." in note:
            await tables_.use(table, "late", 1)
        await real(note)

    with local.serve() as server:
        table = server.post(UPLOAD, content=TOSSES).json()["id"]
        tables_, real = server.service.runtime.tables, server.store.shelf.add_note
        monkeypatch.setattr(server.store.shelf, "add_note", add_note)
        monkeypatch.setattr(table_notes, "DAY_S", 0)
        asyncio.run_coroutine_threadsafe(tables_.sweep(), server.loop).result()
        assert server.get(f"{UPLOAD}/{table}").is_success


def test_old_versions_can_be_dropped_to_make_room(place, tmp_path):
    def board(day):
        samples = {"loss": np.arange(100_000) % 7 + day}
        return {"samples": samples, "conditions": [{"id": "hit", "of": "loss", "min": 5}]}

    with place.serve(samples_mib=1) as server, Client(server.url) as client:
        client.put("daily", board(1))
        first_table = client.board("daily")["samples"]
        client.apply("daily", MOVED | {"id": "early"})
        client.put("daily", board(2))
        last = client.apply("daily", MOVED | {"id": "late"})
        with pytest.raises(OverBudget, match="DELETE /v1/boards/daily/history"):
            client.put("daily", board(3))
        with pytest.raises(BadInput, match="latest version is 4"):
            client.drop_history("daily", before=5)
        assert client.drop_history("daily", before=2).oldest == 1
        assert client.uploaded(first_table).paths == 100_000
        assert client.drop_history("daily").oldest == 3
        assert [entry.version for entry in client.iter_history("daily")] == [3, 4]
        for gone in (lambda: client.uploaded(first_table), lambda: client.drop_history("other")):
            with pytest.raises(NotFound):
                gone()
    place.run("export", tmp_path / "out")
    moved = Place(tmp_path / "moved", None, place._cpu)
    moved.run("import", tmp_path / "out")
    for each in (place, moved):
        with each.serve(samples_mib=1) as server, Client(server.url) as client:
            assert client.apply("daily", MOVED | {"id": "late"}).hash == last.hash
            with pytest.raises(Conflict, match="version 2, which has been dropped"):
                client.apply("daily", MOVED | {"id": "early"})
            assert client.put("daily", board(3)).version == 5


@pytest.mark.parametrize(("form", "read"), [("parquet", pd.read_parquet), ("csv", pd.read_csv)])
def test_a_download_is_written_in_pieces(local, cpu_engine, monkeypatch, form, read):
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 800)
    monkeypatch.setattr(writing, "_LEAST_PARQUET_ROWS", 1)
    maybe = [{"value": 1, "chance": 0.75}, {"value": "out", "chance": 0.25}]
    board = table_board() | {"inputs": [{"id": "ann", "value": maybe}]}
    with local.serve() as server, Client(server.url) as client:
        client.put("tosses", board)
        reply = server.get(f"{BOARD}/samples?format={form}")
    assert reply.headers["transfer-encoding"] == "chunked"
    found = read(io.BytesIO(reply.content))
    assert found.weight.tolist() == [0.75] * 333 + [0.25] * 333
    assert found.loss.tolist() == columns()["loss"].tolist() * 2
    whole = Scanner(board, engine=cpu_engine).samples().to_pandas()
    pd.testing.assert_frame_equal(found, whole, check_dtype=False)


def test_a_table_too_large_for_the_memory_limit_is_refused_before_it_is_built(local, monkeypatch):
    monkeypatch.setattr(reading, "keep", None)
    flags_only = pd.DataFrame(np.zeros((2**20, 17), bool)).rename(columns=str).to_parquet()
    with local.serve(host_memory_mib=64) as server:
        refusal(server.post(UPLOAD, content=flags_only), 422, "over-budget", "--host-memory-mib")


def test_tables_travel_in_an_export(place, tmp_path):
    assert place.run("import", EXPORT_2) == "imported tosses: up to version 3\n"
    assert replayed_hits(place.run("replay", "tosses", "--all", "--json")) == [2, 3, 1]
    place.run("export", tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == EXPORT_2.read_bytes()


@pytest.mark.parametrize("harm", ["changed", "left out"])
def test_an_export_with_a_bad_table_imports_nothing(local, tmp_path, harm):
    lines = EXPORT_2.read_bytes().splitlines(keepends=True)
    lines[1:3] = [lines[1], lines[2].replace(b"AAA", b"AAB", 1)] if harm == "changed" else []
    (tmp_path / "bad").write_bytes(b"".join(lines))
    assert "table" in local.run("import", tmp_path / "bad", fails=True)
    assert not (local.data / "jointrank.db").exists()

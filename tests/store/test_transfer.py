"""Export and import, within and between the two stores."""

import asyncio
import gzip
import lzma
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from support.nats_cluster import flags, shared_node
from support.old_hashes import DICE_HITS, replayed_hits
from support.service_rig import DICE, Rig, dice, eventually, refusal

from jointrank import BadInput, Conflict
from jointrank.service.cli import main
from jointrank.service.settings import NatsSettings
from jointrank.service.store import Entry, Snapshot
from jointrank.service.store.base import Piece
from jointrank.service.store.opening import open_store

# Written by release 0.1.0. Never regenerate it: a later format adds a file of its own.
EXPORT_1 = Path(__file__).with_name("export-1.jsonl")
KINDS = ("sqlite", "jetstream")


class Place(NamedTuple):
    data: Path
    nats: NatsSettings | None

    def run(self, *arguments, fails=False):
        where = ["--data", self.data, *(flags(self.nats) if self.nats else ())]
        result = CliRunner().invoke(
            main, list(map(str, [*arguments, *where])), catch_exceptions=False
        )
        assert result.exit_code == fails, result.output
        return result.output

    def open(self, **options):
        return open_store(self.data, self.nats, **options)

    def heads(self):
        async def heads():
            async with await self.open() as store:
                return await store.heads()

        return asyncio.run(heads())


@pytest.fixture
def place(request, tmp_path_factory):
    def place(kind):
        nats = shared_node(request).settings() if kind == "jetstream" else None
        return Place(tmp_path_factory.mktemp("data"), nats)

    return place


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_format_still_imports(place, kind, tmp_path):
    target = place(kind)
    assert target.run("import", EXPORT_1).splitlines() == [
        "imported dice: up to version 6",
        "imported gone: deleted after version 1",
    ]
    assert replayed_hits(target.run("replay", "dice", "--all", "--json")) == DICE_HITS
    target.run("export", tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == EXPORT_1.read_bytes()


def test_what_the_first_arithmetic_took_still_opens_and_changes(place, cpu_engine):
    """It has a clock without time, a time too fine to keep, and a table that was rounded."""
    target, timeless = place("sqlite"), "/v1/boards/timeless"
    target.run("import", EXPORT_1.with_name("arithmetic-1.jsonl"))
    with Rig(target.data, cpu_engine) as server:
        for board in (timeless, "/v1/boards/fine", "/v1/boards/rounded"):
            assert server.post(f"{board}/events", json={}).is_success
            assert server.put(board, content=server.get(board).content).is_success
        assert server.post(
            f"{timeless}/events", json={"start": {"level": 1, "clock": 89}}
        ).is_success
        refusal(server.post(f"{timeless}/events", json={"start": {"clock": 88}}), 422, "bad-input")
        refusal(server.put(DICE, content=server.get(timeless).content), 422, "bad-input", "clock")
        history = server.get(f"{timeless}/history").json()["events"]
        assert [each["arithmetic"] for each in history] == [1, 1, 2, 2, 2]
        assert history[-1]["hash"] == server.get(f"{timeless}/ranking").json()["hash"]

        assert server.get("/v1/boards/rounded").json()["samples"].startswith("a0c5315dbfadd4d5")
        assert [r["hits"] for r in server.get("/v1/boards/rounded/ranking").json()["results"]] == [
            2,
            2,
        ]
        table = server.get("/v1/boards/rounded/samples?format=csv").text.split()
        assert table[1:] == ["3000000000000,0.333333", "0,1", "2000000000000,0"]
    verdicts = target.run("replay", "timeless", "--all").splitlines()
    assert [line.split()[3] for line in verdicts] == ["cannot"] * 2 + ["matches"] * 3


@pytest.mark.parametrize("kinds", [KINDS, KINDS[::-1]], ids="-to-".join)
def test_a_running_server_moves_with_its_versions_ids_and_history(
    place, kinds, tmp_path, cpu_engine
):
    def seen(server):
        paths = ("/v1/boards", DICE, f"{DICE}/ranking", f"{DICE}/history")
        repeat = server.post(f"{DICE}/events", content='{"id": "é"}'.encode("utf-16"))
        assert repeat.json()["version"] == 2
        return [repeat.content, *(server.get(path).content for path in paths)]

    def versions():
        return [entry["version"] for entry in server.get(f"{DICE}/history").json()["events"]]

    source, target = map(place, kinds)
    with Rig(
        source.data, cpu_engine, None, lambda: source.open(retain=3), snapshot_every=4
    ) as server:
        server.put("/v1/boards/gone", json=dice())
        server.delete("/v1/boards/gone")
        server.put(DICE, json=dice(description="x" * 100_000))
        server.post(f"{DICE}/events", content='{"id": "é"}'.encode("utf-16"))
        for value in range(15):
            server.post(f"{DICE}/events?top=2", json={"inputs": {"bob": value}})
        eventually(lambda: versions() == [1, 2, 3, 4, *range(13, 18)])
        before = seen(server)
        source.run("export", tmp_path / "boards.gz")
    target.run("import", tmp_path / "boards.gz")
    with Rig(target.data, cpu_engine, None, target.open) as server:
        assert seen(server) == before
        assert server.post(f"{DICE}/events", json={}).json()["version"] == 18
        assert server.put("/v1/boards/gone", json=dice()).json()["version"] == 2


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_overwritten(place, kind, tmp_path):
    target = place(kind)
    target.run("import", EXPORT_1, "--board", "gone")
    assert "gone is or was a board" in target.run("import", EXPORT_1, fails=True)
    assert target.heads() == {"gone": (1, False)}
    assert "skipped gone" in target.run("import", EXPORT_1, "--skip-existing")
    assert target.heads() == {"gone": (1, False), "dice": (6, True)}
    (file := tmp_path / "mine").write_text("mine")
    assert "--force" in target.run("export", file, fails=True)
    assert "did you mean 'dice'" in target.run(
        "export", file, "--force", "--board", "dic", fails=True
    )
    assert "cannot write" in target.run("export", tmp_path / "no" / "folder", fails=True)
    assert file.read_text() == "mine" and list(tmp_path.iterdir()) == [file]


def without_line(number):
    return lambda data: b"".join(
        line for n, line in enumerate(data.splitlines(True)) if n != number
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "not an export"),
        (lambda data: b'{"steps": 3}', "not an export"),
        (lambda data: data.replace(b'"format":1', b'"format":3', 1), "upgrade"),
        (lambda data: data.replace(b"ann", b"amy", 1), "checksum"),
        (lambda data: data.replace(b'"board":"gone"', b'"board":"a.*"'), "line 10 (board"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data + data, "more follows"),
        (lambda data: gzip.compress(data)[:-20], "cannot read"),
        (lambda data: lzma.compress(data)[:-20], "cannot read"),
        (without_line(3), "version 3 has no snapshot"),
        (without_line(11), "cut short"),
    ],
)
def test_a_spoilt_file_imports_nothing(place, tmp_path, spoil, words):
    (file := tmp_path / "spoilt").write_bytes(spoil(EXPORT_1.read_bytes()))
    target = place("sqlite")
    assert words in target.run("import", file, fails=True)
    assert target.heads() == {}


@pytest.mark.parametrize(("name", "pack"), [("saved", lzma.compress), ("saved.gz", bytes)])
def test_the_content_says_how_a_file_is_compressed(place, tmp_path, name, pack):
    (file := tmp_path / name).write_bytes(pack(EXPORT_1.read_bytes()))
    assert "dice: up to version 6" in place("sqlite").run("import", file)


def test_a_file_saved_on_windows(place, tmp_path):
    (file := tmp_path / "saved").write_bytes(
        b"\xef\xbb\xbf" + EXPORT_1.read_bytes().replace(b"\n", b"\r\n")
    )
    assert "dice: up to version 6" in place("sqlite").run("import", file)


@pytest.mark.anyio
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("then", ["import", "put"])
async def test_an_import_that_is_cut_short_leaves_nothing(place, kind, then):
    def pieces(first, last, error=None):
        yield Piece(Entry(first, 0, "put", b""), Snapshot(first, b"{}", []))
        yield from (Piece(Entry(v, 0, "event", b"{}"), None) for v in range(first + 1, last + 1))
        if error:
            raise error

    async with await place(kind).open() as store:
        with pytest.raises(BadInput):
            await store.restore("b", 9, pieces(1, 5, BadInput()))
        position, *rest = await store.read("b")
        assert rest == [0, False, None, [], 0] and await store.heads() == {}
        assert await store.history("b", 0, 10) == [] and not await store.read_version("b", 2)
        if then == "put":
            await store.put("b", position, *next(pieces(1, 1)))
        else:
            await store.restore("b", 4, pieces(3, 4))
        versions = [entry.version for entry in await store.history("b", 0, 10)]
        assert versions == ([1] if then == "put" else [3, 4])
        with pytest.raises(Conflict):
            await store.restore("b", 9, pieces(9, 9))

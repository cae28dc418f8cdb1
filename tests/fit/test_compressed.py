"""Every reader takes every compression, and goes by the content."""

import bz2
import gzip
import io
import lzma
import os

import pytest
from click.testing import CliRunner
from xopen import xopen

from jointrank.service.cli import main

LOGS = {
    "csv": "case,activity,resource,timestamp\n"
    "A,Open,Zoë,2024-03-01 09:00\nA,Close,Ann,2024-03-01 11:00\n",
    "jsonl": '{"run":1,"phase":"up","by":"Zoë","time":2,"next":"up"}\n'
    '{"run":1,"phase":"up","by":"Ann","time":1,"next":null}\n',
}


def zstandard(data):
    with xopen(packed := io.BytesIO(), "wb", threads=0, format="zst") as file:
        file.write(data)
    return packed.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard}


@pytest.fixture(params=LOGS)
def kind(request):
    return request.param


@pytest.fixture
def log(kind):
    return LOGS[kind].encode()


@pytest.fixture
def fit(tmp_path):
    def fit(name, data=None, status=0):
        if data is not None:
            (tmp_path / name).write_bytes(data)
        words = ["fit", str(tmp_path / name), "--engine", "cpu", "--no-effects"]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return fit


@pytest.fixture
def board(fit, kind, log):
    board = fit(f"log.{kind}", log)
    assert '"Zoë"' in board
    return board


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_log_gives_the_same_board_under_any_name(fit, kind, log, board, suffix):
    pack = PACKERS[suffix]
    for name in (f"log.{kind}.{suffix}", f"LOG.{suffix.upper()}", f"log.{kind}", "log", "log.gz"):
        assert fit(name, pack(log)) == board
    assert fit(f"unpacked.{kind}.{suffix}", log) == board
    assert fit("joined", pack(log[:50]) + pack(log[50:])) == board


@pytest.mark.parametrize("level", range(1, 10))
def test_every_level_of_bzip2(fit, kind, log, board, level):
    assert fit(f"log.{kind}.bz2", bz2.compress(log, level)) == board


def test_gzip_padded_to_a_block(fit, log, board):
    assert fit("log.gz", gzip.compress(log).ljust(512, b"\0")) == board


@pytest.mark.parametrize("suffix", PACKERS)
def test_damage_is_an_error(fit, kind, log, suffix):
    data = PACKERS[suffix](log)
    cause = {"csv": "cannot unpack it", "jsonl": "the compressed data is damaged"}[kind]
    for damaged in (data[:8], data[:40], data[:-2], data[:10] + b"\xff" * 30 + data[40:]):
        assert cause in fit(f"log.{kind}.{suffix}", damaged, status=1)
        assert "cannot unpack it" in fit("log", damaged, status=1)


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
def test_a_pipe(fit, kind, log, board, pack, tmp_path):
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(pack(log))
        (tmp_path / f"pipe.{kind}").symlink_to(f"/dev/fd/{reading}")
        assert fit(f"pipe.{kind}") == board

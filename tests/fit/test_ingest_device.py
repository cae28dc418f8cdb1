"""The device against the host parser, on seeded lines and mutations of them."""

import datetime
import json
import random

import numpy as np
import pytest
from emulator import EmulatedDevice

from jointrank.errors import BadInput
from jointrank.fit.jsonl import DeviceReader, HostReader
from jointrank.fit.readers.jsonl_file import LogFile
from jointrank.fit.readers.jsonl_lines import LineParser
from jointrank.fit.totals import TotalsBuilder
from jointrank.gpu.fit.ingest import DeviceIngest

NAMES = ["a", "ab", "abcd", "abcde", "Jokić", "名前", "😀", 'q"\\/\n', "out", "7", "x" * 128]
SPLICES = [
    *(
        bytes([byte])
        for byte in b'"\\{}[]:,.-+eE0159 \t\rTZtimu\x00\x1f\x7f\x80\xbf\xc0\xc3\xed\xff'
    ),
    *(b"\\u0061", b"\\ud83d", b"\\ude00", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe0\x80\x80"),
    *(b"null", b"true", b"false", b"[]", b"{}", b"00005", b"9" * 20, b"e99", b"e400", b".0"),
    *(b'"%s":1,' % key for key in b"time weight shift Shift credit at input by tmie bY".split()),
]


def extra(rng, depth=0):
    if depth < 3 and rng.random() < 0.3:
        items = [extra(rng, depth + 1) for _ in range(rng.randrange(3))]
        return rng.choice([items, dict(zip(["time", "credit"], items, strict=False))])
    return rng.choice([None, True, False, 0, -12, 1.5e-30, 0.25, "", *NAMES[:8]])


def moment(rng):
    when = datetime.datetime(2023, 12, 1) + datetime.timedelta(seconds=rng.random() * 10**7)
    zone = rng.choice(["", "Z", "+05:30", "-08:00"])
    text = when.isoformat(rng.choice("T "), rng.choice(["seconds", "milliseconds"])) + zone
    return rng.choice([text, text[:10], round(when.timestamp(), rng.randrange(4))])


def valid_line(rng):
    if rng.random() < 0.15:
        value = rng.choice(["out", 0, 1, 0.25, 100])
        line = {"input": rng.choice(NAMES), "value": value, "at": moment(rng)}
    else:
        optional = {
            "by": rng.choice(NAMES),
            "time": rng.choice([0, 12, 10**6, round(rng.random() * 50, 4), 0.1 + 0.2, 0.0625]),
            "shift": rng.choice([-10_000, -1, 2.0, 10_000]),
            "credit": {
                name: rng.choice([0, 1, 10**6])
                for name in rng.sample(NAMES, rng.choice([0, 1, 1, 2, 8]))
            },
        }
        line = {key: value for key, value in optional.items() if rng.random() < 0.6}
        line |= {"run": rng.choice([0, 7, "7", *NAMES]), "phase": rng.choice(NAMES[:5])}
        line |= {"next": rng.choice([None, "a"]), "retire": "by" in line and rng.random() < 0.2}
    line |= {key: extra(rng) for key in rng.sample(["", "team", "text", "description", "id"], 2)}
    members = rng.sample(list(line.items()), len(line))
    separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    text = json.dumps(dict(members), ensure_ascii=rng.random() < 0.5, separators=separators)
    return text.encode()


def mutated(rng):
    line = valid_line(rng)
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(line) + 1)
        splice = rng.choice([b"", *SPLICES, line[at + 1 : at + 2] + line[at : at + 1]])
        line = line[:at] + splice + line[at + rng.randrange(3) :]
    return line


def is_valid(line):
    try:
        LineParser(TotalsBuilder()).add_lines([(1, line)])
    except BadInput:
        return False
    return True


def seeded(make, seed, count):
    rng = random.Random(seed)
    return [make(rng) for _ in range(count)]


@pytest.fixture
def compare(tmp_path):
    """Check that a reader agrees with the host, and say how many lines it left to the host."""

    def read(reader):
        with (tmp_path / "log").open("rb") as file:
            return reader.read(LogFile(file, None)).to_bytes()

    def check(lines, reader):
        (tmp_path / "log").write_bytes(b"\n".join(lines))
        assert read(reader) == read(HostReader())
        return reader.lines_on_host

    return check


def accepted(device, lines):
    """The device's totals of these lines, and those of them that it did not defer."""
    text = np.frombuffer(b"\n".join(lines) + b"\n", np.uint8)
    ingest = DeviceIngest(device, len(text))
    ingest.append(text)
    batch = ingest.total()
    deferred = dict(ingest.fetch(batch.deferred))
    assert all(lines[number] == line for number, line in deferred.items())
    return batch, [line for number, line in enumerate(lines) if number not in deferred]


def test_ordinary_lines_never_reach_the_host(device, compare):
    assert compare(seeded(valid_line, 1, 4000), DeviceReader(device, 2**21)) == 0


@pytest.mark.parametrize("order", ["reverse", "shuffled"])
def test_the_order_of_threads_does_not_matter(compare, order):
    assert (
        compare(seeded(valid_line, 2, 1500), DeviceReader(EmulatedDevice(order=order), 2**20)) == 0
    )


@pytest.mark.parametrize("seed", range(3))
def test_mutated_lines_are_read_alike_or_left_to_the_host(device, compare, seed):
    lines = seeded(mutated, seed, 8000)
    _, taken = accepted(device, lines)
    assert [line for line in taken if not is_valid(line)] == []
    valid = list(filter(is_valid, lines))
    on_host = compare(valid, DeviceReader(device, 2**22))
    assert 0 < on_host < len(valid) / 5 < len(lines) / 10


def test_times_round_as_on_the_host(device, compare):
    rng = random.Random(3)
    halves = [
        f"{rng.randrange(10 ** rng.randrange(7))}.{rng.randrange(1000):03}" for _ in range(500)
    ]
    tails = [
        "",
        "5",
        "49",
        "50000000000000001",
        "4999999999999999",
        "5000001",
        "123456789012345678",
    ]
    times = [half + tail for half in halves for tail in tails]
    lines = [
        b'{"run":%d,"phase":"p","next":null,"time":%s}' % (run, time.encode())
        for run, time in enumerate(times)
    ]
    assert compare(lines, DeviceReader(device, 2**20)) <= 1500


def test_short_times_are_kept_as_on_the_host(device, compare):
    rng = random.Random(4)
    short = [round(0.008 + rng.random() ** 3, rng.randrange(3, 13)) for _ in range(500)]
    times = [*short, 0.001, 0.007, 1 / 3, 1.0234, 1.0236, 0.0004, 0.0071, 1 / 360]
    lines = [b'{"run":1,"phase":"p","next":null,"time":%r}' % time for time in times]
    assert 3 <= compare(lines, DeviceReader(device, 2**20)) < 40


def test_moments_are_those_of_the_host(device):
    days = [datetime.date(1971, 1, 1) + datetime.timedelta(41 * step) for step in range(1500)]
    texts = [f"{day}T23:59:58.25-01:30" for day in [*days, "2000-02-29", "2100-02-28"]]
    lines = [json.dumps({"input": at, "value": 1, "at": at}).encode() for at in texts]
    batch, _ = accepted(device, lines)
    expected = {at: datetime.datetime.fromisoformat(at).timestamp() * 10**6 for at in texts}
    assert {name: at for _, name, _, at in batch.statuses} == expected


def test_near_misses_are_the_same_as_on_the_host(device):
    rng, keys = random.Random(4), set()
    for field in ["by", "time", "shift", "credit", "retire"] * 300:
        for _ in range(rng.randrange(1, 3)):
            at = rng.randrange(len(field) + 1)
            splice = rng.choice(
                ["", *"eitT_ é", field[at : at + 2][::-1], field[at : at + 1].upper()]
            )
            field = field[:at] + splice + field[at + rng.randrange(3) :]
        keys.add(field)
    lines = [f'{{"run":1,"phase":"p","next":null,"{key}":null}}'.encode() for key in sorted(keys)]
    _, taken = accepted(device, lines)
    assert taken == list(filter(is_valid, lines))
    assert 100 < len(taken) < len(lines) - 100


def test_names_with_the_same_hash_stay_apart(device, compare):
    runs = (b"izfozhrr", b"knmkuwwv")  # found by search: the same tag, and the same slot of 1,024
    lines = [b'{"run":"%s","phase":"p","next":null}' % run for run in runs]
    assert compare(lines, DeviceReader(device, 1000, slots=1024)) == 0


def test_a_file_streams_through_small_buffers(device, compare):
    lines = seeded(valid_line, 5, 2000)
    assert compare(lines, DeviceReader(device, batch_bytes=70_000, piece_bytes=9_001)) == 0


def test_a_piece_larger_than_the_batch_goes_to_the_host(device, compare):
    assert compare(seeded(valid_line, 6, 50), DeviceReader(device, batch_bytes=100)) == 50


@pytest.mark.parametrize(("slots", "least", "most"), [(1024, 1, 999), (16, 1000, 1000)])
def test_full_tables_lose_nothing(device, compare, slots, least, most):
    lines = seeded(valid_line, 7, 1000)
    assert least <= compare(lines, DeviceReader(device, 2**20, slots=slots)) <= most


@pytest.mark.parametrize("end", [32_766, 32_767, 32_768, 36_862, 36_863, 36_864, 200_000])
def test_lines_may_end_anywhere_around_a_tile(device, compare, end):
    opening = b'{"run":1,"phase":"p","next":null,"padding":"'
    long = opening + b"x" * (end - len(opening) - 2) + b'"}'
    for lines in ([long, b""], [long, *seeded(valid_line, 8, 3), *[b""] * 40_000, opening + b'"}']):
        assert compare(lines, DeviceReader(device, 2**19)) == (end >= 36_863)


def test_the_comparison_notices_a_single_changed_digit(device, compare):
    class Careless(DeviceReader):
        def _add(self, piece):
            piece[piece == ord("4")] = ord("5")
            super()._add(piece)

    with pytest.raises(AssertionError):
        compare([b'{"run":1,"phase":"p","next":null,"time":1.004}'], Careless(device, 1000))

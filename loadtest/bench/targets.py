"""The speed and memory targets, and how a report stands against each."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jointrank.loadtest.bench.lone import TITLES as LONE
from jointrank.loadtest.bench.requests import TITLES as REQUESTS
from jointrank.loadtest.bench.session import reasons
from jointrank.loadtest.bench.tickets import TITLES as TICKETS
from jointrank.loadtest.timing import Figures
from jointrank.loadtest.workloads import WORKLOADS

MEGABYTE = 1e6
TABLE_ROWS = 67_200

_TICKET_LIMITS_US = {
    "one": 200,
    "first": 600,
    "thousand": 8000,
    "deep": 30_000,
    "deep-again": 2000,
    "line": 400,
    "scale": 400,
    "reshape": 5000,
}

Verdict = Literal["met", "missed", "failed", "not measured", "not judged"]


class Target(NamedTuple):
    """`read` takes the figure from the part of the report at `place`."""

    work: str
    place: str
    read: Callable[[Figures], float]
    limit: float
    unit: str = "µs"
    at_least: bool = False


class Standing(NamedTuple):
    target: Target
    value: float | None
    verdict: Verdict


def part(figures: Figures, place: str) -> Any:
    """The part at a place such as `rows/servers`, or an empty one."""
    for name in place.split("/"):
        figures = figures.get(name, {})
    return figures


def _median(timed: Figures) -> float:
    return float(timed["p50_us"])


def _tail(timed: Figures) -> float:
    return float(timed["p99_us"])


def _row(name: str, limit_us: float) -> Target:
    return Target(WORKLOADS[name].title, f"rows/{name}", _median, limit_us)


def _request(name: str, limit_us: float) -> Target:
    return Target(f"over HTTP, {REQUESTS[name]}", f"requests/{name}", _median, limit_us)


def _uneven_share(rows: Figures) -> float:
    return _median(rows["uneven"]) / _median(rows["full-length"])


def _worst_choice(rows: Figures) -> float:
    return float(max(row["ratio_to_best"] for row in rows.values() if "ratio_to_best" in row))


def _lead_over_peers(size: str) -> Callable[[Figures], float]:
    def read(section: Figures) -> float:
        timed = (part(peer, size) for peer in section["peers"].values())
        fastest = min(_median(one) for one in timed if "p50_us" in one)
        return fastest / _median(section["jointrank"][size])

    return read


TARGETS = (
    *(
        Target(f"a lone event {LONE[name]}{suffix}", f"lone/{name}", read, limit_us)
        for name in ("http", "http-rare")
        for suffix, read, limit_us in (("", _median, 300), (", p99", _tail, 700))
    ),
    *(
        Target(f"a lone event {LONE[name]}", f"lone/{name}", _median, 90)
        for name in ("process", "process-rare")
    ),
    _row("servers", 55),
    Target("the same, p99", "rows/servers", _tail, 100),
    Target("the same over loopback HTTP, one connection", "http/one", _median, 140),
    Target("the same over loopback HTTP, p99", "http/one", _tail, 400),
    Target(
        "one process, 16 connections",
        "http/sixteen",
        lambda load: load["events_per_s"],
        5000,
        "events/s",
        at_least=True,
    ),
    _row("top100", 200),
    _row("scenarios", 150),
    _row("combinations", 140),
    _row("million", 700),
    _row("basketball", 120),
    _request("what-if", 300),
    _request("odds", 200),
    _request("query", 150),
    _request("large-query", 3000),
    _request("client", 700),
    Target(f"the slowest of {REQUESTS['first']}", "requests/first", lambda m: m["max_us"], 2000),
    *(
        Target(f"over HTTP, {TICKETS[name]}", f"tickets/gpu/{name}", _median, limit_us)
        for name, limit_us in _TICKET_LIMITS_US.items()
    ),
    Target(
        "delay that deepening adds to an event, p99",
        "tickets/gpu",
        lambda rows: _tail(rows["beside"]) - _tail(rows["alone"]),
        100,
    ),
    Target("anchoring 30 lines", "anchoring/gpu", _median, 15_000),
    Target("the same, mean miss", "anchoring/gpu", lambda m: m["mean_miss"], 0.5, "points"),
    Target("the same, worst miss", "anchoring/gpu", lambda m: m["worst_miss"], 2, "points"),
    Target("the same on two cores", "anchoring/cpu", _median, 5_000_000),
    Target("1.3 million slots on a table of 100,000 rows", "samples/rank", _median, 5000),
    Target("a moved line on a table, over HTTP", "samples/line", _median, 200),
    Target("upload of 100 million cells", "samples/upload/parquet", _median, 5_000_000),
    Target("its memory, in tables", "samples/upload/parquet", lambda m: m["memory"], 2, "x"),
    _row("subsets", 100),
    Target("paths with 22% of steps live, over full-length ones", "rows", _uneven_share, 0.33, "x"),
    Target("automatic kernel over the best forced one, worst row", "rows", _worst_choice, 1.1, "x"),
    _row("cascade", 1500),
    _row("large-cascade", 25_000),
    Target(
        "distributions, device time beyond the simulation",
        "rows/distributions",
        lambda row: row["device"]["stages_us"]["tabulate"],
        100,
    ),
    Target(
        "the size of that table",
        "rows/distributions",
        lambda row: row["table_rows"],
        TABLE_ROWS,
        "rows",
        at_least=True,
    ),
    Target(
        "delay that precompute adds to a live event, p99",
        "precompute",
        lambda section: _tail(section["live_on"]) - _tail(section["live_off"]),
        100,
    ),
    Target(
        "lead over the fastest peer, 10,000 paths", "peers", _lead_over_peers("small"), 3, "x", True
    ),
    Target(
        "lead over the fastest peer, 1,000,000 paths",
        "peers",
        _lead_over_peers("large"),
        1,
        "x",
        True,
    ),
    Target(
        "lead of the CPU engine over NumPy, two cores",
        "cpu",
        lambda section: _median(section["numpy"]["small"]) / _median(section["engine"]["small"]),
        20,
        "x",
        at_least=True,
    ),
    Target(
        "GPU memory of a `servers` board", "memory", lambda m: m["board_bytes"] / MEGABYTE, 64, "MB"
    ),
    Target("device memory growth", "memory", lambda m: m["growth"]["device_bytes"], 0, "bytes"),
    Target("host memory growth", "memory", lambda m: m["growth"]["host_bytes"], 0, "bytes"),
    Target("ingest of 115,000 lines, device time", "fit/ingest", lambda m: m["device_us"], 600),
    Target(
        "the same end to end, lead over an orjson loop",
        "fit/ingest",
        lambda m: m["lead_over_orjson"],
        10,
        "x",
        at_least=True,
    ),
    Target("effect tests, device time", "fit/effects", lambda m: m["device_us"], 1000),
)


def is_full_size(report: Figures) -> bool:
    """The targets are for a GPU and the boards as they are defined."""
    return bool(report["engine"] == "gpu" and not report["settings"]["max_paths"])


def standings(report: Figures) -> list[Standing]:
    return [_standing(report, target) for target in TARGETS]


def _standing(report: Figures, target: Target) -> Standing:
    figures = part(report["sections"], target.place)
    try:
        value = float(target.read(figures))
    except (KeyError, ValueError):
        section = part(report["sections"], target.place.partition("/")[0])
        failed = "failed" in section or reasons(figures, "failed")
        return Standing(target, None, "failed" if failed else "not measured")
    if not is_full_size(report):
        return Standing(target, value, "not judged")
    met = value >= target.limit if target.at_least else value <= target.limit
    return Standing(target, value, "met" if met else "missed")

"""Counts and timings, cheap enough to take on every event and rendered only when scraped.

No label holds anything that a caller chose.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from time import perf_counter

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from jointrank import errors

STAGES = ("parse", "prepare", "device", "describe", "store")
PARSE, PREPARE, DEVICE, DESCRIBE, STORE = range(len(STAGES))

_BOUNDS_US = (10, 20, 35, 50, 75, 100, 150, 200, 300, 400, 600, 1000, 2500, 5000)
_BOUNDS_MS = (10, 25, 50, 100, 250, 500, 1000, 2500, 10_000)
_BOUNDS_S = (*(bound / 1e6 for bound in _BOUNDS_US), *(bound / 1e3 for bound in _BOUNDS_MS))
_SERVER_TIMING = ", ".join(f"{stage};dur=%.3f" for stage in STAGES).encode()
_SLUGS = {
    kind.slug
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.JointrankError)
}


class Stopwatch:
    """One request's time, stage by stage."""

    __slots__ = ("began", "hit", "last", "spent")

    def __init__(self) -> None:
        self.began = self.last = perf_counter()
        self.spent = [0.0] * len(STAGES)
        self.hit = False  # the answer was computed ahead

    def lap(self, stage: int) -> None:
        """Add the time since the last lap to `stage`."""
        now = perf_counter()
        self.spent[stage] += now - self.last
        self.last = now

    def server_timing(self) -> bytes:
        """Return the value of a `Server-Timing` header."""
        a, b, c, d, e = self.spent
        return _SERVER_TIMING % (a * 1e3, b * 1e3, c * 1e3, d * 1e3, e * 1e3)


class Histogram:
    """Counts durations in buckets. It takes no lock, so only the event loop may add to it."""

    __slots__ = ("counts", "total_s")

    def __init__(self) -> None:
        self.counts = [0] * (len(_BOUNDS_S) + 1)
        self.total_s = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS_S, seconds)] += 1
        self.total_s += seconds


class Metrics:
    """The counters and histograms of one service."""

    def __init__(self) -> None:
        self.requests: defaultdict[str, Histogram] = defaultdict(Histogram, events=Histogram())
        self.stages = [Histogram() for _ in STAGES]
        self.errors = Counter(dict.fromkeys(_SLUGS, 0))
        self.events = 0
        self.mismatches = 0
        self.cross_checks = 0
        self.device_faults = 0
        self.precompute_hits = 0
        self.precompute_scans = 0
        self.rehearsals = 0
        self.rehearsal_device_seconds = 0.0

    def record(self, route: str, watch: Stopwatch) -> None:
        """Count a request that has been answered."""
        self.requests[route].observe(perf_counter() - watch.began)
        for stage, seconds in enumerate(watch.spent):
            if seconds:
                self.stages[stage].observe(seconds)

    def collect(self) -> Iterator[Metric]:
        yield _histograms("request", "Time to answer a request", "route", self.requests)
        stages = dict(zip(STAGES, self.stages, strict=True))
        yield _histograms("stage", "Time in each stage of a request", "stage", stages)
        for name, meaning in (
            ("events", "Events applied"),
            ("mismatches", "Answers on which the engines disagreed"),
            ("cross_checks", "GPU answers recomputed on the CPU in the background"),
            ("device_faults", "CUDA errors, hung launches and mismatches that retired the GPU"),
            ("precompute_hits", "Events answered without simulating"),
            ("precompute_scans", "Follow-ups scanned ahead"),
            ("rehearsals", "Made-up events answered to keep the host warm"),
            ("rehearsal_device_seconds", "Time spent launching and waiting for their scans"),
        ):
            yield CounterMetricFamily(f"jointrank_{name}", meaning, getattr(self, name))
        failed = CounterMetricFamily("jointrank_errors", "Error replies", labels=["type"])
        for slug, count in sorted(self.errors.items()):
            failed.add_metric([slug], count)
        yield failed


def _histograms(name: str, meaning: str, label: str, series: Mapping[str, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"jointrank_{name}_seconds", meaning, labels=[label])
    bounds = [*map(floatToGoString, _BOUNDS_S), "+Inf"]
    for value, histogram in list(series.items()):
        buckets = list(zip(bounds, accumulate(list(histogram.counts)), strict=True))
        family.add_metric([value], buckets, histogram.total_s)
    return family

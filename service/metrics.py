"""Counts and timings, cheap enough to take on every event and rendered only when scraped.

No label holds anything that a caller chose.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
_MOST_UNCOUNTED = 128 * len(STAGES)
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
    """Counts the durations up to each bound. The last count is that of all the durations."""

    def __init__(self) -> None:
        self.counts = [0] * (len(_BOUNDS_S) + 1)
        self.total_s = 0.0

    def add(self, durations: Iterable[float]) -> None:
        if rising := sorted(durations):
            added = [*(bisect_right(rising, bound) for bound in _BOUNDS_S), len(rising)]
            self.counts = [old + new for old, new in zip(self.counts, added, strict=True)]
            self.total_s += sum(rising)


class Metrics:
    """The counters and histograms of one service. Only the event loop may use the histograms."""

    def __init__(self) -> None:
        self._requests: defaultdict[str, Histogram] = defaultdict(Histogram, events=Histogram())
        self._stages = [Histogram() for _ in STAGES]
        self._uncounted_requests = defaultdict[str, list[float]](list)  # durations, by route
        self._uncounted_stages: list[float] = []  # each request's time in each stage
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
        """Note a request that has been answered. Counting many at once is several times quicker."""
        self._uncounted_requests[route].append(perf_counter() - watch.began)
        self._uncounted_stages += watch.spent
        if len(self._uncounted_stages) >= _MOST_UNCOUNTED:
            self._count()

    def seconds_in(self, stage: int) -> float:
        """Return the time that all requests so far have spent in one stage."""
        return self._stages[stage].total_s + sum(self._uncounted_stages[stage :: len(STAGES)])

    def _count(self) -> None:
        while self._uncounted_requests:
            route, durations = self._uncounted_requests.popitem()
            self._requests[route].add(durations)
        for stage, histogram in enumerate(self._stages):
            histogram.add(filter(None, self._uncounted_stages[stage :: len(STAGES)]))
        self._uncounted_stages.clear()

    def collect(self) -> Iterator[Metric]:
        self._count()
        yield _histograms("request", "Time to answer a request", "route", self._requests)
        stages = dict(zip(STAGES, self._stages, strict=True))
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
    for value, histogram in series.items():
        buckets = list(zip(bounds, histogram.counts, strict=True))
        family.add_metric([value], buckets, histogram.total_s)
    return family

"""The models' section of a report, as Markdown tables."""

import math
from statistics import geometric_mean

from jointrank.loadtest.bench.markdown import NOTHING, median, number, table, timed_parts
from jointrank.loadtest.bench.models.plain import MODELS
from jointrank.loadtest.bench.session import part
from jointrank.loadtest.timing import Figures


def _times(ratio: float) -> str:
    return f"{number(round(ratio, 2))} x" + (" **peer wins**" if ratio < 1 else "")


def _title(key: str, ours: Figures) -> list[str]:
    return [MODELS[key.partition("_")[0]].title, f"{ours['paths']:,}"]


def _fastest(section: Figures, key: str, *peers: str) -> Figures:
    """Return the quickest of some peers' figures for a case, or why there are none."""
    found: list[Figures] = [part(section, f"{peer}/{key}") or part(section, peer) for peer in peers]
    return min(found, key=lambda one: one.get("p50_us", math.inf))


def gpu_table(report: Figures) -> str:
    """Compare the peers' simulation with ours alone, and with our whole scan, which also ranks."""
    section, rows = part(report, "sections/models/gpu"), []
    ratios: tuple[list[float], list[float]] = ([], [])
    for key, scan in timed_parts(part(section, "jointrank")).items():
        peers = _fastest(section, key, "numba-cuda"), _fastest(section, key, "jax", "jax-rbg")
        times, cells = [peer["p50_us"] for peer in peers if "p50_us" in peer], []
        for ours, found in zip((part(scan, "simulation"), scan), ratios, strict=True):
            is_timed = bool(times) and "p50_us" in ours
            found += [min(times) / ours["p50_us"]] if is_timed else []
            cells += [median(ours), _times(found[-1]) if is_timed else NOTHING]
        rows.append([*_title(key, scan), *map(median, peers), *cells])
    if any(ratios):
        alone, whole = (_times(geometric_mean(each)) if each else NOTHING for each in ratios)
        rows.append(["geometric mean", "", "", "", "", alone, "", whole])
    columns = ("jointrank µs", "The faster peer over it", "With its ranking µs", "Over that")
    return table(("Model", "Paths", "Numba CUDA µs", "JAX µs", *columns), rows)


def cpu_table(report: Figures) -> str:
    section = part(report, "sections/models/cpu")
    peers = {"numpy": "NumPy", "python": "Python", "loops": "Plain loops"}

    def cells(peer: Figures, ours: Figures) -> list[str]:
        if "p50_us" not in peer:
            return [median(peer), NOTHING]
        time_us = peer["p50_us"] * ours["paths"] / peer["paths"]
        return [number(round(time_us)), _times(time_us / ours["p50_us"])]

    rows = (
        [
            *_title(key, ours),
            median(ours),
            *(cell for peer in peers for cell in cells(_fastest(section, key, peer), ours)),
        ]
        for key, ours in timed_parts(part(section, "jointrank")).items()
    )
    columns = (column for title in peers.values() for column in (f"{title} µs", "Over the engine"))
    return table(("On two cores", "Paths", "CPU engine µs", *columns), rows)


def events_table(report: Figures) -> str:
    titles = {
        "event": "a whole event in process: 100 loans, all pairs ranked",
        "first/gpu": "from a new 50-line model to its first answer, on the GPU",
        "first/cpu": "from a new 50-line model to its first answer, on the CPU engine",
    }
    timed = timed_parts({place: part(report, f"sections/models/{place}") for place in titles})
    rows = (
        (titles[place], number(one["repeats"]), median(one), number(one["p99_us"]))
        for place, one in timed.items()
    )
    return table(("A model of 10,000 paths", "Repeats", "p50 µs", "p99 µs"), rows)

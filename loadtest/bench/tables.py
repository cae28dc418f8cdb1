"""A report as Markdown tables, for the terminal and for the performance page."""

import itertools
from collections.abc import Callable, Iterable

from jointrank.loadtest.bench import known, lone, requests, samples, tickets, traffic
from jointrank.loadtest.bench.markdown import NOTHING, median, number, table, timed_parts
from jointrank.loadtest.bench.models import tables as models
from jointrank.loadtest.bench.session import part, reasons
from jointrank.loadtest.bench.staircase import TITLES as STEPS
from jointrank.loadtest.timing import PERCENTILES, Figures
from jointrank.loadtest.workloads import WORKLOADS


def _spread(timed: Figures) -> list[str]:
    return [number(timed[name]) for name in ("repeats", "p50_us", "p99_us")]


_SPREAD = ["Repeats", "p50 µs", "p99 µs"]


_RESULTS = {
    "rows/servers": "`servers`, back to back in process",
    "http/synced/one": "the same over loopback HTTP, synced to disk (the default)",
    "http/unsynced/one": "the same over loopback HTTP, with `--no-sync`",
    "lone/process": "`servers`, a lone event in process",
    "http/synced/lone": "the same over loopback HTTP, synced to disk (the default)",
    "http/unsynced/lone": "the same over loopback HTTP, with `--no-sync`",
    "http/synced/news": "one piece of news for twelve boards over HTTP, synced",
    "rows/basketball": "`basketball`, back to back in process",
    "requests/event": "the same over loopback HTTP, synced",
    "requests/query": "`basketball`, a quote of one combination over HTTP",
    "rows/million": "`servers` with 1,000,000 paths, in process",
}


def results_table(report: Figures) -> str:
    """The few times that the performance page and the README lead with."""
    found = timed_parts({place: part(report, f"sections/{place}") for place in _RESULTS})
    return table(
        (f"On {report['device']}", "p50 µs", "p99 µs"),
        ((_RESULTS[place], median(one), number(one["p99_us"])) for place, one in found.items()),
    )


def _wrapped(title: str, items: list[str], width: int) -> Iterable[tuple[str, str]]:
    lines = (", ".join(items[start : start + width]) for start in range(0, len(items), width))
    return itertools.zip_longest([title], lines, fillvalue="")


def machine_table(report: Figures) -> str:
    host, gpu = report["host"], report["gpu"]
    rows = [("Engine", f"{report['engine']}: {report['device']}")]
    if gpu:
        clocks = f"up to {gpu['max_clock_mhz']} MHz, memory {gpu['memory_clock_mhz']} MHz"
        rows.append(("GPU", f"{report['architecture']}, {clocks}, driver {gpu['driver']}"))
    versions = [" ".join(pair) for pair in host["versions"].items()]
    rows += [
        ("Host", f"{host['cpu']}, {host['cores']} cores, {host['system']}"),
        *_wrapped("Versions", versions, 3),
        *_wrapped("Sections", list(report["sections"]), 7),
        ("Kernel sources", f"`{report['kernel_hash'][:16]}`"),
        ("Date", report["date"][:10]),
    ]
    return table(("Measured on", ""), rows)


def rows_table(report: Figures) -> str:
    def stages(row: Figures) -> str:
        split = part(row, "device/stages_us").items()
        return ", ".join(f"{stage} {number(time_us)}" for stage, time_us in split) or NOTHING

    rows = timed_parts(part(report, "sections/rows"))
    return table(
        ("Work", *_SPREAD, "Device µs by stage"),
        ((WORKLOADS[name].title, *_spread(row), stages(row)) for name, row in rows.items()),
    )


def kernels_table(report: Figures) -> str:
    timed = timed_parts(part(report, "sections/rows"))
    rows = {name: row for name, row in timed.items() if "ratio_to_best" in row}
    kernels = list(dict.fromkeys(kernel for row in rows.values() for kernel in row["forced"]))
    return table(
        ("Work", "Chosen", "Automatic µs", *(f"`{kernel}` µs" for kernel in kernels), "Over best"),
        (
            (
                WORKLOADS[name].title,
                row["device"].get("kernel", NOTHING),
                median(row),
                *(median(row["forced"][kernel]) for kernel in kernels),
                f"{row['ratio_to_best']:.2f}",
            )
            for name, row in rows.items()
        ),
    )


def staircase_table(report: Figures) -> str:
    steps = timed_parts(part(report, "sections/staircase"))
    return table(
        ("Step", "Repeats", "Median µs"),
        ((STEPS[name], number(step["repeats"]), median(step)) for name, step in steps.items()),
    )


def _pace(load: Figures) -> str:
    pace = f"{number(load['rate'])} a second" if load["rate"] else "closed loop"
    return f"{load['connections']}, {pace}"


def http_table(report: Figures) -> str:
    def cells(one: Figures) -> list[str]:
        return [median(one), number(one["p99_us"]) if "p99_us" in one else NOTHING]

    http = part(report, "sections/http")
    rows = (
        (
            title,
            *cells(part(http, f"synced/{name}")),
            *cells(part(http, f"unsynced/{name}")),
            median(part(http, f"disk/{name}")),
        )
        for name, title in traffic.TITLES.items()
        if part(http, f"synced/{name}")
    )
    columns = ("Synced p50 µs", "p99 µs", "`--no-sync` p50 µs", "p99 µs", "The disk alone µs")
    return table(("On `servers`", *columns), rows)


def feeds_table(report: Figures) -> str:
    def loads(name: str) -> list[Figures]:
        return [part(report, f"sections/http/{mode}/{name}") for mode in traffic.MODES]

    rows = (
        (traffic.TITLES[name], *(f"{load['events_per_s']:,.0f}" for load in loads(name)))
        for name in ("one", "twelve", "sixteen")
        if all("events_per_s" in load for load in loads(name))
    )
    return table(("Events a second", "Synced", "`--no-sync`"), rows)


def lone_table(report: Figures) -> str:
    timed = timed_parts(part(report, "sections/lone"))
    rows = ((lone.TITLES[name], *_spread(one)) for name, one in timed.items())
    return table(("A lone event on `servers`", *_SPREAD), rows)


def rehearsal_table(report: Figures) -> str:
    often = {"over HTTP and synced, about 10 ms apart": part(report, "sections/http/synced/lone")}
    others = {
        lone.TITLES[name]: one for name, one in timed_parts(part(report, "sections/lone")).items()
    }
    return table(
        ("While events come", "Rehearsals/s", "Server's CPU, cores", "Waiting for their scans"),
        (
            (
                title,
                number(one["rehearsals_per_s"]),
                number(one["server_cores"]),
                f"{one['rehearsal_device_share']:.1%}",
            )
            for title, one in (often | others).items()
            if "server_cores" in one
        ),
    )


def requests_table(report: Figures) -> str:
    def title(name: str, one: Figures) -> str:
        passed = f", of which it overtook {one['overtaken']:,}" if "overtaken" in one else ""
        return requests.TITLES[name] + passed

    timed = timed_parts(part(report, "sections/requests"))
    rows = ((title(name, one), *_spread(one)) for name, one in timed.items())
    return table(("On `basketball`", *_SPREAD), rows)


def tickets_table(report: Figures) -> str:
    def cells(one: Figures) -> list[str]:
        return [f"{one[key]:,.0f}" if key in one else "-" for key in ("p50_us", "p99_us")]

    engines = {
        name: timed_parts(part(report, f"sections/tickets/{name}")) for name in ("gpu", "cpu")
    }
    either = engines["cpu"] | engines["gpu"]
    rows = (
        (
            title + (f" ({either[name]['paths']:,} paths)" if name == "deep" else ""),
            *(cell for timed in engines.values() for cell in cells(timed.get(name, {}))),
        )
        for name, title in tickets.TITLES.items()
        if name in either
    )
    return table(("On `basketball`", "GPU p50 µs", "p99 µs", "CPU p50 µs", "p99 µs"), rows)


def anchoring_table(report: Figures) -> str:
    titles = {"gpu": "GPU", "cpu": "CPU, two threads"}
    titles |= {f"{name}_inputs": f"{title}: 30 inputs of a model" for name, title in titles.items()}
    rows = (
        (
            titles[name],
            one["repeats"],
            f"{one['p50_us'] / 1e3:,.1f}",
            one["mean_miss"],
            one["worst_miss"],
        )
        for name, one in timed_parts(part(report, "sections/anchoring")).items()
    )
    return table(("Engine", "Repeats", "p50 ms", "Mean miss", "Worst miss"), rows)


def samples_table(report: Figures) -> str:
    timed = timed_parts(part(report, "sections/samples"))
    rows = (
        (title, timed[name]["repeats"], number(timed[name]["p50_us"] / 1e3))
        for name, title in samples.TITLES.items()
        if name in timed
    )
    return table(("100,000 rows", "Repeats", "p50 ms"), rows)


def uploads_table(report: Figures) -> str:
    rows = (
        (
            samples.FORMATS[form],
            *map(number, (each["bytes"] / 1e6, each["p50_us"] / 1e6, each["memory"])),
        )
        for form, each in timed_parts(part(report, "sections/samples/upload")).items()
    )
    return table(("Upload", "MB", "Seconds", "Memory, in tables"), rows)


def known_table(report: Figures) -> str:
    gpu, cpu = (part(report, f"sections/known/{name}") for name in ("gpu", "cpu"))
    rows = (
        (title, median(part(gpu, name)), median(part(cpu, name)))
        for name, title in known.TITLES.items()
        if name in cpu
    )
    return table(("An event on 100,000 rows and 3,276 slots", "GPU p50 µs", "CPU p50 µs"), rows)


def precompute_table(report: Figures) -> str:
    titles = {
        "misses": "an input out, precompute off",
        "hits": "an input out that was computed ahead (a hit, not a scan)",
        "live_off": "any other event, precompute off",
        "live_on": "any other event, precompute on",
    }
    timed = timed_parts(part(report, "sections/precompute"))
    return table(("Event", *_SPREAD), ((titles[name], *_spread(timed[name])) for name in timed))


def case_title(size: str, ours: Figures) -> str:
    return size if size in WORKLOADS else f"{ours['paths']:,} paths"


def peers_table(report: Figures) -> str:
    ours = timed_parts(part(report, "sections/peers/jointrank"))

    def cells(peer: Figures, size: str) -> tuple[str, str]:
        timed = peer.get(size, peer)
        if "p50_us" not in timed:
            return median(timed), NOTHING
        ratio = timed["p50_us"] / ours[size]["p50_us"]
        verdict = f"{number(round(ratio, 2))} x" + (" **peer wins**" if ratio < 1 else "")
        return f"{median(timed)} ({timed['repeats']:,} runs)", verdict

    def label(name: str, peer: Figures) -> str:
        return ", ".join(" ".join(pair) for pair in peer.get("versions", {}).items()) or name

    if not ours:
        return ""
    titles = ((f"{case_title(size, one)}, µs", "Over jointrank") for size, one in ours.items())
    rows = [["jointrank, the whole scan", *(c for o in ours.values() for c in (median(o), ""))]]
    for name, peer in part(report, "sections/peers/peers").items():
        rows.append([label(name, peer), *(cell for size in ours for cell in cells(peer, size))])
    return table(("Implementation", *(title for pair in titles for title in pair)), rows)


def cpu_table(report: Figures) -> str:
    titles = {"engine": "the CPU engine, the whole scan", "numpy": "NumPy, as far as the masks"}
    timed = timed_parts({name: part(report, f"sections/cpu/{name}/small") for name in titles})
    return table(
        ("`servers` on two cores", "Repeats", "Median µs"),
        ((titles[name], one["repeats"], median(one)) for name, one in timed.items()),
    )


def fit_table(report: Figures) -> str:
    ingest, effects = part(report, "sections/fit/ingest"), part(report, "sections/fit/effects")
    if not ingest:
        return ""
    log = f"Ingest of {ingest['lines']:,} lines, {ingest['bytes'] / 1e6:.1f} MB"
    tasks = f"{effects['tasks']:,} effect tests, {effects['queued_by_device']:,} device-queued"
    rows = [
        (log, "device time", ingest["device_us"] / 1e3),
        ("", "upload", ingest["upload_ms"]),
        ("", "end to end, from the file", ingest["end_to_end_ms"]),
        ("", "an orjson loop", ingest["orjson_loop_ms"]),
        ("", "PyArrow on all cores, without credits or statuses", ingest["pyarrow_ms"]),
        (tasks, "device time", effects["device_us"] / 1e3),
        ("", "with copies", effects["with_copies_ms"]),
        ("", "the CPU", effects["cpu_ms"]),
    ]
    return table(
        ("Work", "Part or peer", "Median ms"),
        ((work, how, number(time_ms)) for work, how, time_ms in rows if time_ms is not None),
    )


def gaps_table(report: Figures) -> str:
    return table(
        ("Part", "Status", "Reason"),
        (
            (place.removeprefix("sections/"), status, reason[:300])
            for kind, status in (("failed", "**failed**"), ("skipped", "skipped"))
            for place, reason in reasons(report, kind).items()
        ),
    )


TABLES: dict[str, Callable[[Figures], str]] = {
    "machine": machine_table,
    "rows": rows_table,
    "kernels": kernels_table,
    "staircase": staircase_table,
    "http": http_table,
    "feeds": feeds_table,
    "lone": lone_table,
    "rehearsal": rehearsal_table,
    "requests": requests_table,
    "tickets": tickets_table,
    "anchoring": anchoring_table,
    "samples": samples_table,
    "uploads": uploads_table,
    "known": known_table,
    "precompute": precompute_table,
    "peers": peers_table,
    "cpu": cpu_table,
    "models": models.gpu_table,
    "models_cpu": models.cpu_table,
    "models_events": models.events_table,
    "fit": fit_table,
    "gaps": gaps_table,
}


def load_table(report: Figures) -> str:
    """What `jointrank loadtest` found."""
    agreed = report["checked"] - len(report["mismatches"])
    rows = [
        ("connections", _pace(report)),
        ("answered", f"{report['repeats']:,}, {number(report['events_per_s'])} a second"),
        ("failed", f"{sum(report['failures'].values()):,}"),
        *((name[:-3], f"{number(report[name])} µs") for name in (*PERCENTILES, "max_us")),
        *(
            (f"server's {name}, p50", f"{number(us)} µs")
            for name, us in report["server_us"].items()
        ),
        ("generator's floor, p50", f"{number(report['floor_us'])} µs"),
        ("equal to /reference", f"{agreed} of {report['checked']}"),
    ]
    return table(("Load test", ""), rows)


def summary(report: Figures) -> str:
    return "\n\n".join(filter(None, (render(report) for render in TABLES.values())))

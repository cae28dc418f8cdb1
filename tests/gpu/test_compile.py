"""Every kernel compiles for every GPU that we name, with no new spill. This needs no GPU."""

import re
from importlib import resources

import pytest

from jointrank.gpu.runtime import sources

pytestmark = pytest.mark.slow

ARCHITECTURES = ["sm_80", "sm_90", "sm_100", "sm_103", "sm_120"]
RULES = ["HORIZON", "ENDS", "THINS", "RETIRES", "CLOCKED", "WIDE", "SUMS", "FINALS"]
LEAN = dict.fromkeys(RULES, 0) | {"ROWS": 1, "CREDITS": 1, "QUICK": 1, "TEAM": 32, "TALLIED": 0}
LEAN |= {"TABLES_SHARED": 1, "COLUMNS_SHARED": 1, "COPIES": 8, "MAPPED": 2, "LIGHT": 1, "COUNTS": 1}
LEAN |= {"RELAY_THREADS": 512}
FULL = dict.fromkeys(RULES, 1) | {"SUMS": 2, "ROWS": 8, "CREDITS": 8, "QUICK": 0, "TEAM": 4}
FULL |= {"TABLES_SHARED": 0, "COLUMNS_SHARED": 0, "COPIES": 1, "MAPPED": 0, "LIGHT": 0, "COUNTS": 0}
FULL |= {"TALLIED": 1, "RELAY_THREADS": 1024}
VARIANTS = {"lean": LEAN, "full": FULL}
KERNELS = resources.files("jointrank.gpu") / "kernels"
FILES = [name for name in sources.kernel_files() if name.endswith(".cu")]
REPORT = ("--ptxas-options=-v", "--no-cache")  # a hit in NVRTC's own cache would skip ptxas

# The most bytes that a thread spills, under NVRTC 12.9, 13.0 and 13.5. Nothing else may spill.
LEAN_SPILLS = {
    "price/fold.cu": {"sm_100": 104, "sm_103": 104, "sm_120": 16},
    "price/tally.cu": {"sm_80": 16, "sm_90": 60},
    "price/weigh.cu": {"sm_80": 12, "sm_90": 16},
    "price/query.cu": {"sm_100": 12, "sm_103": 12, "sm_120": 8},
    "simulate/general.cu": {"sm_90": 8, "sm_100": 20, "sm_103": 20, "sm_120": 16},
    "price/tabulate.cu": {"sm_80": 64, "sm_90": 56, "sm_100": 8, "sm_103": 8},
}
FULL_SPILLS = LEAN_SPILLS | {
    "simulate/lanes.cu": {"sm_90": 68, "sm_100": 204, "sm_103": 204, "sm_120": 220},
    "simulate/relay.cu": {"sm_100": 176, "sm_103": 176, "sm_120": 172},
}
KNOWN_SPILLS = {"lean": LEAN_SPILLS, "full": FULL_SPILLS}

# A block of 1,024 threads leaves each 64 registers.
SPILLING = """
struct Job { volatile unsigned* words; };
extern "C" __global__ void __launch_bounds__(1024) hoard(const __grid_constant__ Job job) {
    unsigned held[100];
#pragma unroll
    for (int at = 0; at < 100; ++at) held[at] = job.words[at];
#pragma unroll
    for (int at = 0; at < 100; ++at) job.words[at] = held[99 - at];
}
"""

pytest.importorskip("cupy", reason="NVRTC comes with the cuda12 or cuda13 extra")


def compile_and_check(file, variant, architecture):
    source = sources.source(file)
    kernels = re.findall(r"(\w+)\(const __grid_constant__", source)
    assert kernels
    # A file that reads none of the defines is compiled once, and its second variant is cached.
    read = set(re.findall(r"\w+", re.sub("//.*", "", source)))
    read -= set(re.findall(r"#define (\w+) ", source))
    used = {name: value for name, value in VARIANTS[variant].items() if name in read}
    cubin, log = sources.compile_file(file, used, architecture, REPORT)
    assert all(f".text.{name}\0".encode() in cubin for name in kernels)
    spills = dict(re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", log))
    assert spills.keys() >= set(kernels), log
    spilled = sum(map(int, spills.values()))
    allowed = KNOWN_SPILLS[variant].get(file, {}).get(architecture, 0)
    assert spilled <= allowed, f"{variant} {file} spills {spilled} bytes on {architecture}"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_compiles_with_no_new_spill(file, architecture):
    for variant in VARIANTS:
        compile_and_check(file, variant, architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_planted_spill_is_caught(architecture, monkeypatch):
    monkeypatch.setattr(sources, "source", lambda file: SPILLING)
    with pytest.raises(AssertionError, match=r"planted.cu spills \d+ bytes"):
        compile_and_check("planted.cu", "lean", architecture)


def test_a_damaged_cache_entry_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "cache_folder", lambda kind: tmp_path)
    compiled = sources.compile_file("price/slots.cu", {}, "sm_90", REPORT)
    assert sources.compile_file("price/slots.cu", {}, "sm_90", REPORT) == compiled
    (entry,) = tmp_path.glob("*/*")
    assert entry.name.startswith("price-slots.cu-sm_90-")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert sources.compile_file("price/slots.cu", {}, "sm_90", REPORT).cubin == compiled.cubin


@pytest.mark.parametrize(
    ("file", "missing", "culprit"),
    [("price/fold.cu", "TEAM", "price/fold.cu"), ("simulate/warp.cu", "ENDS", "simulate/walk.cuh")],
)
def test_a_compile_error_names_its_file_and_line(file, missing, culprit):
    lines = enumerate((KERNELS / culprit).read_text().split("\n"), 1)
    number = next(number for number, line in lines if missing in line.partition("//")[0])
    defines = {name: value for name, value in LEAN.items() if name != missing}
    with pytest.raises(RuntimeError, match=rf"{culprit}\({number}\): error.*{missing}.* undefined"):
        sources.compile_file(file, defines, "sm_90")


@pytest.mark.parametrize("file", FILES)
def test_a_pasted_line_keeps_its_file_and_number(file):
    lines = number = None
    for line in sources.source(file).split("\n"):
        if marker := re.fullmatch(r'#line (\d+) "(.+)"', line):
            number, lines = int(marker[1]), (KERNELS / marker[2]).read_text().split("\n")
        else:
            assert line == re.sub(r"^#include .*", "", lines[number - 1])
            number += 1

"""NVRTC accepts every kernel for every GPU that we name. This needs no GPU."""

import re
from importlib import resources

import pytest

from jointrank.gpu.runtime import sources

ARCHITECTURES = ["sm_90", "sm_100", "sm_103", "sm_120"]
RULES = ["HORIZON", "ENDS", "THINS", "RETIRES", "CLOCKED", "WIDE", "SUMS", "FINALS"]
LEAN = dict.fromkeys(RULES, 0) | {"ROWS": 1, "CREDITS": 1, "QUICK": 1, "TEAM": 32}
LEAN |= {"TABLES_SHARED": 1, "COLUMNS_SHARED": 1, "COPIES": 8, "MAPPED": 2, "LIGHT": 1}
FULL = dict.fromkeys(RULES, 1) | {"ROWS": 8, "CREDITS": 8, "QUICK": 0, "TEAM": 4}
FULL |= {"TABLES_SHARED": 0, "COLUMNS_SHARED": 0, "COPIES": 1, "MAPPED": 0, "LIGHT": 0}
KERNELS = resources.files("jointrank.gpu") / "kernels"
FILES = [name for name in sources.kernel_files() if name.endswith(".cu")]

pytest.importorskip("cupy", reason="NVRTC comes with the cuda12 or cuda13 extra")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_compiles(file, architecture):
    source = sources.source(file)
    kernels = re.findall(r"(\w+)\(const __grid_constant__", source)
    assert kernels
    for defines in (LEAN, FULL):
        used = {name: value for name, value in defines.items() if re.search(rf"\b{name}\b", source)}
        cubin = sources.compile_cubin(file, used, architecture)
        assert all(f".text.{name}\0".encode() in cubin for name in kernels)


def test_a_damaged_cache_entry_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "cache_folder", lambda kind: tmp_path)
    cubin = sources.compile_cubin("price/slots.cu", {}, "sm_90")
    (entry,) = tmp_path.iterdir()
    assert entry.name.startswith("price-slots.cu-sm_90-")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert sources.compile_cubin("price/slots.cu", {}, "sm_90") == cubin


@pytest.mark.parametrize(
    ("file", "missing", "culprit"),
    [("price/fold.cu", "TEAM", "price/fold.cu"), ("simulate/warp.cu", "ENDS", "simulate/walk.cuh")],
)
def test_a_compile_error_names_its_file_and_line(file, missing, culprit):
    lines = enumerate((KERNELS / culprit).read_text().split("\n"), 1)
    number = next(number for number, line in lines if missing in line.partition("//")[0])
    defines = {name: value for name, value in LEAN.items() if name != missing}
    with pytest.raises(RuntimeError, match=rf"{culprit}\({number}\): error.*{missing}.* undefined"):
        sources.compile_cubin(file, defines, "sm_90")


@pytest.mark.parametrize("file", FILES)
def test_a_pasted_line_keeps_its_file_and_number(file):
    lines = number = None
    for line in sources.source(file).split("\n"):
        if marker := re.fullmatch(r'#line (\d+) "(.+)"', line):
            number, lines = int(marker[1]), (KERNELS / marker[2]).read_text().split("\n")
        else:
            assert line == re.sub(r"^#include .*", "", lines[number - 1])
            number += 1

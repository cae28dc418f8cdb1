"""NVRTC accepts every kernel for every GPU that we name. This needs no GPU."""

import re

import pytest

from jointrank.gpu.runtime import sources

ARCHITECTURES = ["sm_90", "sm_100", "sm_103", "sm_120"]
RULES = ["HORIZON", "ENDS", "THINS", "RETIRES", "CLOCKED", "WIDE", "SUMS", "FINALS"]
LEAN = dict.fromkeys(RULES, 0) | {"ROWS": 1, "CREDITS": 1, "QUICK": 1, "TEAM": 32}
LEAN |= {"TABLES_SHARED": 1, "COLUMNS_SHARED": 1, "COPIES": 8, "MAPPED": 2, "LIGHT": 1}
FULL = dict.fromkeys(RULES, 1) | {"ROWS": 8, "CREDITS": 8, "QUICK": 0, "TEAM": 4}
FULL |= {"TABLES_SHARED": 0, "COLUMNS_SHARED": 0, "COPIES": 1, "MAPPED": 0, "LIGHT": 0}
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
    entry.write_bytes(entry.read_bytes()[:-100])
    assert sources.compile_cubin("price/slots.cu", {}, "sm_90") == cubin


def test_a_compile_error_shows_the_log():
    with pytest.raises(RuntimeError, match=r"TEAM.* is undefined"):
        sources.compile_cubin("price/fold.cu", {}, "sm_90")

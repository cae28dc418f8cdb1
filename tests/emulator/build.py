"""Compile the scheduler and kernel sources to shared libraries, once per content."""

import ctypes
import fcntl
import functools
import hashlib
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from jointrank.caches import cache_folder

HERE = Path(__file__).parent
PORTABLE = ("-DPORTABLE_FIBERS",)

_KERNEL = re.compile(r"__global__\b[^{};]*?(\w+)\s*\(\s*const\s+__grid_constant__")
_COMMON = (
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fno-strict-aliasing", "-fwrapv"),
    *(
        "-ffp-contract=off",
        "-fno-exceptions",
        "-fno-stack-protector",
        "-U_FORTIFY_SOURCE",
        f"-I{HERE}",
    ),
    *(("-mpopcnt", "-fcf-protection=none") if platform.machine() == "x86_64" else ()),
)
_FOR_KERNELS = (
    *("-fvisibility=hidden", "-fno-gnu-unique", "-fno-math-errno", "-fsigned-char", "-w"),
    *("-fsanitize=alignment", "-fno-sanitize-recover=all", "-nostdlib", "-Wl,-Bsymbolic"),
)


def _compiled(text, options):
    compiler = shutil.which("g++")
    if compiler is None:
        pytest.skip("the kernel emulator needs g++")
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    key = hashlib.sha256(repr((text, headers, _COMMON, options)).encode()).hexdigest()
    library = cache_folder("emulator") / f"{key}.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            source, partial = library.with_suffix(".cpp"), library.with_suffix(".partial")
            source.write_text(text)
            command = [compiler, *_COMMON, source, *options, "-o", partial]
            done = subprocess.run(command, capture_output=True, text=True, timeout=600)
            if done.returncode:
                raise RuntimeError(f"g++ failed:\n{done.stderr[:6000]}")
            partial.replace(library)
    return str(library)


@functools.cache
def runtime(options):
    library = ctypes.CDLL(_compiled((HERE / "runtime.cpp").read_text(), options))
    library.emulator_run.restype = ctypes.c_char_p
    return library


@functools.cache
def module(text, define_names, runtime_options):
    """The kernels of `text`, with each define as a global `int`."""
    lines = [
        '#include "cuda.h"',
        *(f"EMULATOR_DEFINE({name})" for name in define_names),
        text,
        *(f"EMULATOR_KERNEL({name})" for name in _KERNEL.findall(re.sub("//.*", "", text))),
    ]
    libraries = (runtime(runtime_options)._name, "-lgcc", "-lm", "-lc")
    quickly = ["-Og"] * ('#line 1 "model"' in text)  # a model takes longer to compile than to run
    return ctypes.CDLL(_compiled("\n".join(lines), (*_FOR_KERNELS, *quickly, *libraries)))

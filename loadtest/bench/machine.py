"""What the benchmark runs on, and whether anything else is using the GPU.

The GPU is read through nvidia-smi, which comes with the driver and opens no CUDA context.
"""

import contextlib
import csv
import os
import platform
import subprocess
import time
from importlib import metadata
from pathlib import Path

from jointrank.errors import Unavailable
from jointrank.loadtest.timing import Figures

BUSY_PERCENT = 5

_FIELDS = {
    "name": "name",
    "bus": "pci.bus_id",
    "driver": "driver_version",
    "memory_mib": "memory.total",
    "utilisation_percent": "utilization.gpu",
    "clock_mhz": "clocks.sm",
    "max_clock_mhz": "clocks.max.sm",
    "memory_clock_mhz": "clocks.mem",
    "power_limit_w": "power.limit",
    "temperature_c": "temperature.gpu",
}
_PACKAGES = (
    "jointrank",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-nvrtc-cu12",
    "numba",
    "numpy",
    "orjson",
    "pydantic",
    "uvicorn",
    "uvloop",
)
_LOOKS, _BETWEEN_LOOKS_S = 8, 0.4  # utilisation is an average over as much as the last second


def gpu_count() -> int:
    """The GPUs that CUDA sees. Counting them opens no context."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError, OSError):
        return 0


def only_gpu(index: int) -> dict[str, str]:
    """The environment in which another process sees our GPU number `index`, and no other."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[index] if visible else str(index)}


def read_gpu(index: int) -> Figures:
    """CUDA's GPU number `index` as nvidia-smi sees it now, with the count of its processes."""
    rows = _ask(f"--query-gpu={','.join(_FIELDS.values())}")
    gpus: list[Figures] = [dict(zip(_FIELDS, row, strict=True)) for row in rows]
    if len(gpus) > 1:  # CUDA may hide or renumber GPUs
        import cupy

        bus = cupy.cuda.runtime.deviceGetPCIBusId(index).upper()
        gpus = [gpu for gpu in gpus if gpu["bus"].upper().endswith(bus)]
    if not gpus:
        raise Unavailable(f"nvidia-smi does not list GPU {index}, so it may be busy")
    gpu = gpus[0]
    bus = gpu.pop("bus")
    users = _ask("--query-compute-apps=gpu_bus_id,pid")
    return gpu | {"processes": sum(user[0] == bus for user in users)}


def require_idle(index: int, own_processes: int = 0) -> Figures:
    """Read the GPU, and refuse it if others are at work on it.

    Processes are counted, not recognised: in a container nvidia-smi knows ours by another id.
    """
    for look in range(_LOOKS):
        time.sleep(_BETWEEN_LOOKS_S if look else 0)
        gpu = read_gpu(index)
        others, load = max(gpu["processes"] - own_processes, 0), gpu["utilisation_percent"]
        if not others and not (load.isdigit() and int(load) > BUSY_PERCENT):
            return gpu
    raise Unavailable(
        f"GPU {index} is busy (other processes: {others}; utilisation: {load}%), so its times "
        "would mislead; stop the other work or choose another GPU with --device"
    )


def describe_host() -> Figures:
    return {
        "cpu": _cpu_name(),
        "cores": len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "versions": {"python": platform.python_version(), **versions(*_PACKAGES)},
    }


def versions(*packages: str) -> dict[str, str]:
    """The versions of those that are installed."""
    found = {}
    for package in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _ask(query: str) -> list[list[str]]:
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    try:
        printed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(
            f"nvidia-smi cannot say whether the GPU is idle ({error}); put a working one on PATH"
        ) from None
    return [row for row in csv.reader(printed.stdout.splitlines(), skipinitialspace=True) if row]

"""Where compiled code is kept between runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_chosen: Path | None = None


def default_data_folder() -> Path:
    """`JOINTRANK_DATA`, or the user's data folder."""
    return Path(os.environ.get("JOINTRANK_DATA") or platformdirs.user_data_dir("jointrank"))


def use_data_folder(folder: Path) -> None:
    """Keep the caches under `folder`. Call this before an engine is chosen."""
    global _chosen
    _chosen = folder


def cache_folder(kind: str) -> Path:
    return (_chosen or default_data_folder()) / "cache" / kind


def jit(function: F, **options: bool) -> F:
    """Compile with Numba, to run without the GIL, and cache the code if a folder is writable."""
    import numba

    shared_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = shared_setting or str(cache_folder("numba"))
    try:
        return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(nogil=True, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = shared_setting


def inlined(function: F) -> F:
    """`jit` for a small function that compiled code calls."""
    return jit(function, forceinline=True)

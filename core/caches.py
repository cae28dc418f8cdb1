"""Where compiled code is kept between runs."""

import contextlib
import functools
import hashlib
import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_COMPILED_PACKAGES = ("jointrank", "jointrank.reference")

_chosen: Path | None = None


def default_data_folder() -> Path:
    """Return `JOINTRANK_DATA`, or else the user's data folder."""
    return Path(os.environ.get("JOINTRANK_DATA") or platformdirs.user_data_dir("jointrank"))


def use_data_folder(folder: Path) -> None:
    """Keep the caches under `folder`. Call this before an engine is chosen."""
    global _chosen
    _chosen = folder.absolute()


def cache_folder(kind: str) -> Path:
    return (_chosen or default_data_folder()) / "cache" / kind


@functools.cache
def folder_for(parent: Path, sources_hash: str) -> Path:
    """Return the folder in `parent` for code compiled from these sources, and remove all others."""
    folder = parent / sources_hash[:16]
    with contextlib.suppress(OSError):
        for old in set(parent.iterdir()) - {folder}:
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    return folder


@functools.cache
def _python_sources_hash() -> str:
    """Hash all the compiled packages, since Numba checks only a function's own file for changes."""
    digest = hashlib.sha256()
    for package in filter(None, map(find_spec, _COMPILED_PACKAGES)):
        for file in sorted(Path(str(package.origin)).parent.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def jit(function: F, **options: bool) -> F:
    """Compile with Numba, to run without the GIL, and cache the code if a folder is writable."""
    import numba

    shared_setting = numba.config.CACHE_DIR
    parent = Path(shared_setting, "jointrank") if shared_setting else cache_folder("numba")
    numba.config.CACHE_DIR = str(folder_for(parent, _python_sources_hash()))
    try:
        return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(nogil=True, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = shared_setting


def inlined(function: F) -> F:
    """Compile a small function with `jit`, to be inlined into the compiled code that calls it."""
    return jit(function, forceinline=True)

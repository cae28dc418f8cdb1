"""Where compiled code is kept between runs."""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_COMPILED_PACKAGES = ("jointrank", "jointrank.reference")
_FOLDERS_KEPT = 8

log = logging.getLogger("jointrank.compiling")

_chosen: Path | None = None
_compilations = 0


def default_data_folder() -> Path:
    """Return `JOINTRANK_DATA`, or else the user's data folder."""
    return Path(os.environ.get("JOINTRANK_DATA") or platformdirs.user_data_dir("jointrank"))


def use_data_folder(folder: Path) -> None:
    """Keep the caches under `folder`. Call this before an engine is chosen."""
    global _chosen
    _chosen = folder.absolute()


def data_folder() -> Path:
    """Return the folder under which this process keeps its caches."""
    return _chosen or default_data_folder()


def cache_folder(kind: str) -> Path:
    return data_folder() / "cache" / kind


@functools.cache
def folder_for(parent: Path, sources_hash: str) -> Path:
    """Return the folder in `parent` for code compiled from these sources.

    Other installations may share `parent`, so only the folders that were used longest ago go.
    """
    folder = parent / sources_hash[:16]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for old in sorted(parent.iterdir(), key=os.path.getmtime)[:-_FOLDERS_KEPT]:
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    return folder


def compilations() -> int:
    """Return how many of our functions Numba has begun to compile in this process."""
    return _compilations


@functools.cache
def _count_compilations() -> None:
    """Have Numba report what it compiles, and say why the first answer is slow."""
    from numba.core import event

    class Counter(event.Listener):  # type: ignore[misc]
        def on_start(self, begun: Any) -> None:
            global _compilations
            if begun.data["dispatcher"].__module__.startswith("jointrank."):
                _compilations += 1
                if _compilations == 1:
                    log.warning("Compiling code for this machine, which later runs will reuse.")

        def on_end(self, _ended: Any) -> None:
            pass

    event.register("numba:compile", Counter())


@functools.cache
def _python_sources_hash() -> str:
    """Hash all the compiled packages, since Numba checks only a function's own file for changes."""
    digest = hashlib.sha256()
    for package in filter(None, map(find_spec, _COMPILED_PACKAGES)):
        for file in sorted(Path(str(package.origin)).parent.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def numba_folder() -> Path:
    """Return the folder in which Numba keeps the code of this installation."""
    import numba

    shared_setting = numba.config.CACHE_DIR
    parent = Path(shared_setting, "jointrank") if shared_setting else cache_folder("numba")
    return folder_for(parent, _python_sources_hash())


def jit(function: F, **options: bool) -> F:
    """Compile with Numba, to run without the GIL, and cache the code if a folder is writable."""
    import numba

    _count_compilations()
    shared_setting, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(numba_folder())
    compiler = functools.partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return cast(F, compiler(cache=True, **options)(function))
    except RuntimeError:
        return cast(F, compiler(**options)(function))
    finally:
        numba.config.CACHE_DIR = shared_setting


def borrowing(function: F) -> F:
    """`jit` for a function that makes no array, and so need not count references to any."""
    return jit(function, _nrt=False)


def inlined(function: F) -> F:
    """Make a small function part of the compiled code that calls it."""
    from numba.extending import register_jitable

    return cast(F, register_jitable(forceinline=True, error_model="numpy")(function))

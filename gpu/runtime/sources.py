"""Read the kernel sources and compile them with NVRTC. None of this needs a GPU."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from jointrank.caches import cache_folder, folder_for

Defines = Mapping[str, int]

_FOLDER = resources.files("jointrank.gpu") / "kernels"
_INCLUDE = re.compile(r'#include "(.+)"')
_FIELD = re.compile(r"(?:const )?(\w+)(\*?) (\w+)(?:\[(\d+)\])?")
_SCALARS = {
    "u8": "u1",
    "i16": "i2",
    "u16": "u2",
    "i32": "i4",
    "u32": "u4",
    "i64": "i8",
    "u64": "u8",
    "f64": "f8",
}
_MODELS_CACHED = 512
_OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would round otherwise than a CPU


class Compiled(NamedTuple):
    cubin: bytes
    log: str


def kernel_files() -> list[str]:
    """Each as `folder/name`, which is also how one includes another."""
    files = (f"{folder.name}/{f.name}" for folder in _FOLDER.iterdir() for f in folder.iterdir())
    return sorted(name for name in files if name.endswith((".cu", ".cuh")))


@functools.cache
def sources_hash() -> str:
    """Names the exact kernels that a measurement was made with."""
    digest = hashlib.sha256()
    for name in kernel_files():
        digest.update(f"{name}\0{(_FOLDER / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()


@functools.cache
def source(file: str) -> str:
    """A kernel file with each of its headers pasted in, once. Every line keeps its own number."""
    included = {file}

    def expand(name: str) -> str:
        lines = [f'#line 1 "{name}"']
        for number, line in enumerate((_FOLDER / name).read_text("utf-8").split("\n"), 1):
            if (include := _INCLUDE.fullmatch(line)) is None:
                lines.append(line)
            elif include[1] in included:
                lines.append("")
            else:
                included.add(include[1])
                lines += [expand(include[1]), f'#line {number + 1} "{name}"']
        return "\n".join(lines)

    return expand(file)


@functools.cache
def struct_dtype(file: str, name: str) -> np.dtype[Any]:
    """The layout of a struct in `file`, so that the host never keeps a copy of it by hand.

    Each field is `type name;`, `type name[count];` or a pointer, which is an address here.
    """
    body = re.search(rf"^struct {name} {{\n(.*?)^}};", source(file), re.MULTILINE | re.DOTALL)
    if body is None:
        raise LookupError(f"{file} has no struct {name}")
    fields: list[tuple[str, Any, tuple[int, ...]]] = []
    for declaration in re.sub(r"//.*", "", body[1]).split(";")[:-1]:
        match = _FIELD.fullmatch(declaration.strip())
        if match is None:
            raise LookupError(f"{file}: cannot read {declaration.strip()!r} in struct {name}")
        kind, pointer, field, count = match.groups()
        dtype = "u8" if pointer else _SCALARS.get(kind) or struct_dtype(file, kind)
        fields.append((field, dtype, (int(count),) if count else ()))
    return np.dtype(fields, align=True)


def compile_file(
    file: str, defines: Defines, architecture: str, more_options: Sequence[str] = (), code: str = ""
) -> Compiled:
    """Machine code for an architecture such as `sm_90`, from the cache if it is there.

    `code` follows the file's own.
    """
    from cupy_backends.cuda.libs import nvrtc

    text = f"{source(file)}\n{code}"
    options = [
        *_OPTIONS,
        *more_options,
        *(["--minimal"] if code else []),  # which saves a model a tenth of a second
        f"--gpu-architecture={architecture}",
        *(f"-D{name}={int(value)}" for name, value in sorted(defines.items())),
    ]
    key = hashlib.sha256(repr((nvrtc.getVersion(), options, text)).encode()).hexdigest()
    folder = folder_for(cache_folder("kernels"), sources_hash())
    cached = folder / f"{file.replace('/', '-')}-{architecture}-{key}"
    with contextlib.suppress(OSError):
        stored = cached.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            stored_log, _, stored_cubin = stored[32:].partition(b"\0")
            return Compiled(stored_cubin, stored_log.decode())

    program = nvrtc.createProgram(text, file, [], [])
    try:
        nvrtc.compileProgram(program, options)
        cubin: bytes = nvrtc.getCUBIN(program)
        log: str = nvrtc.getProgramLog(program).rstrip("\0")
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"{file}: {error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)

    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cached.parent, delete=False) as partial:
            entry = log.encode() + b"\0" + cubin
            partial.write(hashlib.sha256(entry).digest() + entry)
        os.replace(partial.name, cached)
        alike = folder.glob(f"{file.replace('/', '-')}-*") if code else ()
        for old in sorted(alike, key=lambda path: path.stat().st_mtime)[:-_MODELS_CACHED]:
            old.unlink()
    return Compiled(cubin, log)

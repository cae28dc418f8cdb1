"""Compile a program for this processor, and run its paths without the GIL."""

import ctypes
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from jointrank.model.isolation import compiling
from jointrank.model.typed import STOPPED, Program, walk
from jointrank.reference.model.printer import JOB, LEAST_LANES, Printer
from jointrank.reference.model.products import with_products_rolled

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_KEY_GAINS = (0x9E3779B9, 0xBB67AE85)
_UNLIMITED = 2**62

_machines = weakref.WeakKeyDictionary[Program, "Machine"]()
_compiling = threading.Lock()


class Failed(Exception):
    """A path ended with a code that is not 0."""

    def __init__(self, path: int, code: int) -> None:
        self.path, self.code = path, code


def machine_for(program: Program) -> "Machine":
    """Return a program's code, which is compiled once."""
    if (found := _machines.get(program)) is None:
        with _compiling:
            found = _machines[program] = _machines.get(program) or Machine(program)
    return found


def _lanes_for(program: Program, features: Mapping[str, bool]) -> int:
    """Choose the lanes. More of them hide each step's latency, but are slower to compile."""
    size = sum(1 for _ in walk(program.body))
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx2") else 4
    return max(2 * lanes if size <= 500 else lanes if size <= 4000 else lanes // 2, LEAST_LANES)


def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )


def object_code(text: str) -> bytes:
    """Compile an LLVM module. The core is simplified already, so it needs only a few passes."""
    target, module = _target(), llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(2)))
    return bytes(target.emit_object(module))


class Machine:
    def __init__(self, program: Program, lanes: int | None = None) -> None:
        program = with_products_rolled(program)
        self.lanes = lanes or _lanes_for(program, llvm.get_host_cpu_features())
        printed = Printer(program, self.lanes)
        code = llvm.ObjectFileRef.from_data(compiling(object_code, printed.text))
        empty = llvm.parse_assembly("", llvm.create_context())
        self._code = llvm.create_mcjit_compiler(empty, _target())
        self._code.add_object_file(code)
        self._code.finalize_object()
        self._prepare, self._run = (
            _ENTRY(self._code.get_function_address(name)) for name in ("prepare", "run")
        )
        self._constants = np.frombuffer(program.constants + bytes(8), np.uint8)
        self._scratch_bytes, self._prepared_bytes = printed.scratch_bytes, program.prepared_bytes
        self._measures = len(program.measures)

    def prepared(self, inputs: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
        """Run the set-up for one scenario, and return its memory. If it fails, so does path 0."""
        memory = np.zeros(self._prepared_bytes // 8 + 1)
        memory[: len(inputs)] = inputs
        if code := self._call(self._prepare, range(1), prepared=memory, budget=new_budget())[0]:
            raise Failed(0, code)
        return memory

    def run(
        self,
        prepared: NDArray[np.float64],
        seed: int,
        paths: range,
        targets: NDArray[np.uintp],
        rows: NDArray[np.uintp],
        budget: NDArray[np.int64],
    ) -> None:
        """Write each measure's cells at its address in `targets`, unless that is 0.

        `rows` has the addresses of the table's columns. The work is taken from `budget`.
        """
        halves = np.array([seed % 2**32, seed >> 32])
        keys = (halves + np.arange(10)[:, None] * _KEY_GAINS).astype(np.uint32)
        fixed = {"prepared": prepared, "keys": keys, "rows": rows}
        code, done = self._call(self._run, paths, targets=targets, budget=budget, **fixed)
        if code == STOPPED:
            raise Failed(paths[0], code)
        nowhere = np.zeros(self._measures, np.uintp)
        for path in paths[done:][: self.lanes] if code else ():
            alone = range(path, path + 1)
            if code := self._call(self._run, alone, targets=nowhere, budget=new_budget(), **fixed)[
                0
            ]:
                raise Failed(path, code)

    def _call(self, entry: Any, paths: range, **arrays: NDArray[Any]) -> tuple[int, int]:
        scratch = np.empty(self._scratch_bytes + 64, np.uint8)
        job = np.zeros((), JOB)
        for name, array in arrays.items():
            job[name] = array.ctypes.data
        job["constants"] = self._constants.ctypes.data
        job["scratch"] = scratch.ctypes.data + -scratch.ctypes.data % 64
        job["first"], job["count"] = paths.start, len(paths)
        return entry(job.ctypes.data), int(job["done"])


def new_budget(operations: int = _UNLIMITED) -> NDArray[np.int64]:
    return np.array([operations], np.int64)

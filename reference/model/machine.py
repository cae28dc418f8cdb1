"""Compile a program for this processor, and run its paths without the GIL."""

import ctypes
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from jointrank.board.table import F8, I4, I8, Buffer
from jointrank.model.isolation import compiling
from jointrank.model.typed import STOPPED, Program, stored_type, walk
from jointrank.reference.model.printer import LEAST_LANES, Job, Printer
from jointrank.reference.model.products import with_products_rolled

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(Job))
_KEY_GAINS = np.arange(10)[:, None] * (0x9E3779B9, 0xBB67AE85)  # [round, half]
_CELL_TYPES = {"i32": I4, "i64": I8, "f64": F8}
_CACHE_LINE = 64
_SPARE_BYTES = 8  # after each piece of memory, since a truth is read as part of a word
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
    small = 1500 if features.get("avx512f") else 500  # masks in registers are quick to compile
    return max(2 * lanes if size <= small else lanes if size <= 4000 else lanes // 2, LEAST_LANES)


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
        self.prepare, self.run = (
            _ENTRY(self._code.get_function_address(name)) for name in ("prepare", "run")
        )
        self.constants = np.frombuffer(program.constants + bytes(_SPARE_BYTES), np.uint8)
        self.scratch_bytes, self.prepared_bytes = printed.scratch_bytes, program.prepared_bytes
        self.cell_types = np.array([_CELL_TYPES[stored_type(each)] for each in program.measures])


class Run:
    """One scenario, whose set-up has been done. If that fails, so does path 0.

    `rows` has the addresses of the table's columns, and `starts` the byte at which each measure's
    cells begin, or -1 if it is not wanted. The paths take their work from `budget`.
    """

    def __init__(
        self,
        machine: Machine,
        inputs: NDArray[np.float64],
        seed: int,
        rows: NDArray[np.uintp],
        starts: NDArray[np.int64],
        budget: NDArray[np.int64],
    ) -> None:
        prepared = np.zeros((machine.prepared_bytes + _SPARE_BYTES) // 8)
        prepared[: len(inputs)] = inputs
        keys = (_KEY_GAINS + (seed % 2**32, seed >> 32)).astype(np.uint32)
        arrays = {"constants": machine.constants, "prepared": prepared, "keys": keys}
        self._machine, self._arrays = machine, arrays | {"rows": rows, "starts": starts, "budget": budget}
        self._job = Job(**{name: each.ctypes.data for name, each in self._arrays.items()})
        if code := self._call(machine.prepare, range(1), 0, new_budget())[0]:
            raise Failed(0, code)

    def cells(self, paths: range, size: int) -> Buffer:
        """Run some paths, and return the `size` bytes among which their measures lie."""
        code, done, cells = self._call(self._machine.run, paths, size)
        if code == STOPPED:
            raise Failed(paths[0], code)
        for path in paths[done:][: self._machine.lanes] if code else ():
            if code := self._call(self._machine.run, range(path, path + 1), size, new_budget())[0]:
                raise Failed(path, code)
        return cells

    def _call(
        self, entry: Any, paths: range, size: int, budget: NDArray[np.int64] | None = None
    ) -> tuple[int, int, Buffer]:
        job, scratch_bytes = Job.from_buffer_copy(self._job), self._machine.scratch_bytes
        memory = np.empty(_CACHE_LINE + scratch_bytes + size + _SPARE_BYTES, np.uint8)
        address = memory.ctypes.data
        skipped = -address % _CACHE_LINE
        job.scratch, job.cells = address + skipped, address + skipped + scratch_bytes
        job.first, job.count = paths.start, len(paths)
        if budget is not None:
            job.budget = budget.ctypes.data
        return entry(job), job.done, memory[skipped + scratch_bytes :][:size]


def new_budget(operations: int = _UNLIMITED) -> NDArray[np.int64]:
    return np.array([operations], np.int64)

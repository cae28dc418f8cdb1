"""Compile a program for this processor."""

import ctypes
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from jointrank.board.table import F8, I4, I8
from jointrank.model.isolation import compiling
from jointrank.model.typed import Program, stored_type, walk
from jointrank.reference.model.printer import LEAST_LANES, SPARE_BYTES, Job, Printer
from jointrank.reference.model.products import with_products_rolled

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(Job))
_CELL_TYPES = {"i32": I4, "i64": I8, "f64": F8}
_MOST_WITH_SPLIT_MASKS = 400  # steps; a longer program is a little slower with them

_machines = weakref.WeakKeyDictionary[Program, "Machine"]()
_compiling = threading.Lock()


def machine_for(program: Program) -> "Machine":
    """Return a program's code, which is compiled once."""
    if (found := _machines.get(program)) is None:
        with _compiling:
            found = _machines[program] = _machines.get(program) or Machine(program)
    return found


def _lanes_for(size: int, features: Mapping[str, bool]) -> int:
    """Choose the lanes. More of them hide each step's latency, but are slower to compile."""
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx2") else 4
    small = 1500 if features.get("avx512f") else 500  # masks in registers are quick to compile
    return max(2 * lanes if size <= small else lanes if size <= 4000 else lanes // 2, LEAST_LANES)


def _target(splits_masks: bool = False) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    # With these instructions, LLVM joins the masks of two vectors only to split them again.
    without = ",-avx512bw" if splits_masks and features.get("avx512bw") else ""
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), features.flatten() + without, opt=2, jit=True
    )


def object_code(text: str, splits_masks: bool) -> bytes:
    """Compile an LLVM module. The core is simplified already, so it needs only a few passes."""
    target, module = _target(splits_masks), llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(2)))
    return bytes(target.emit_object(module))


class Machine:
    """`prepare` and `run` each take a `Job`, and release the GIL."""

    def __init__(self, program: Program, lanes: int | None = None) -> None:
        program = with_products_rolled(program)
        self.size = sum(1 for _ in walk(program.body))
        self.lanes = lanes or _lanes_for(self.size, llvm.get_host_cpu_features())
        printed = Printer(program, self.lanes)
        code = compiling(object_code, printed.text, self.size <= _MOST_WITH_SPLIT_MASKS)
        empty = llvm.parse_assembly("", llvm.create_context())
        self._code = llvm.create_mcjit_compiler(empty, _target())
        self._code.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._code.finalize_object()
        self.prepare, self.run = (
            _ENTRY(self._code.get_function_address(name)) for name in ("prepare", "run")
        )
        self.constants = np.frombuffer(program.constants + bytes(SPARE_BYTES), np.uint8)
        self.scratch_bytes, self.prepared_bytes = printed.scratch_bytes, program.prepared_bytes
        self.cell_types = np.array([_CELL_TYPES[stored_type(each)] for each in program.measures])

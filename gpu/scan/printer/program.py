"""Print a model's set-up and its path as the two functions that simulate/model.cuh declares."""

import weakref
from typing import NamedTuple

from jointrank.gpu.runtime.sources import Defines
from jointrank.gpu.scan.printer.path import STOCKS, Launching, PathFunction
from jointrank.gpu.scan.printer.steps import Function
from jointrank.model.typed import Program, Step, walk


class ModelCode(NamedTuple):
    text: str
    defines: Defines
    shared_bytes: int  # for each thread, like the next
    scratch_bytes: int


_printed = weakref.WeakKeyDictionary[Program, dict[Launching, ModelCode]]()


def code_of(program: Program, launching: Launching) -> ModelCode:
    """Return a program's CUDA code, which is printed once and then remembered."""
    printed = _printed.setdefault(program, {})
    if launching not in printed:
        names = {routine: f"routine{number}" for number, routine in enumerate(program.routines)}
        parts = [Function(program, names).of_routine(each) for each in program.routines]
        for stock in STOCKS:  # the arrays take the shared memory that the stock leaves
            path = PathFunction(program, names, launching, stock)
            text = path.text()
            if path.needed_stock <= stock:
                break
        text = "\n".join(['#line 1 "model"', *parts, _Setup(program, names).text(), text])
        defines = {
            "STOCK": stock,
            "LEAST_BLOCKS": 1 if launching.has_few_paths else 4,
            "STAGED_CONSTANTS": path.staged.constants,
            "STAGED_PREPARED": path.staged.prepared,
        }
        scratch_bytes = path.layout.sizes["scratch"]
        printed[launching] = ModelCode(text, defines, path.shared_bytes, scratch_bytes)
    return printed[launching]


class _Setup(Function):
    """Prints the set-up. All threads of a block run it alike, but share out the turns of `each`."""

    _is_spread = False

    def text(self) -> str:
        self._read = {step.buffer for step in walk(self.program.setup) if step.op == "load"}
        self.declarations += [
            "[[maybe_unused]] const Context context = setup.context;",
            "[[maybe_unused]] u8* prepared = setup.prepared;",
        ]
        self.run(self.program.setup)
        return self.defined("__device__ __forceinline__ i32 set_up(const Setup& setup)", "0")

    def _store(self, step: Step) -> None:
        assert step.buffer
        is_contested = step.buffer.prepared and step.buffer in self._read and not self._is_spread
        self.lines += ["__syncthreads();"] * is_contested
        super()._store(step)
        self.lines += ["__syncthreads();"] * is_contested

    def _each(self, step: Step) -> None:
        self.lines += ["{", "__syncthreads();", "u32 turn = 0;", "const i32 own = [&]() -> i32 {"]
        self._is_spread = True
        head = self.counting(step, "threadIdx.x", "SETUP_THREADS")
        self.nested(f"{head} if (turn = {self.name(step.result)}, true)", step.body)
        self._is_spread = False
        self.lines += [
            "return 0;",
            "}();",
            "if (const i32 code = first_failure(setup, turn, own)) return code;",
            "}",
        ]

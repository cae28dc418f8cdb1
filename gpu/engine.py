"""The GPU engine."""

from typing import Literal

from jointrank.board.compiled import CompiledBoard
from jointrank.errors import unknown
from jointrank.gpu.runtime.cuda import DEFAULT_TIMEOUT_S, CudaDevice
from jointrank.gpu.runtime.device import Device
from jointrank.gpu.scan.resident import GpuResident
from jointrank.gpu.scan.shapes import GENERAL, KERNELS, Tuning


class GpuEngine:
    """`device` is a GPU's number. A launch that outlasts `timeout_s` is a `DeviceFault`.

    `kernel` forces one of `KERNELS`, and `tuning` the launch shapes as well.
    """

    name: Literal["gpu"] = "gpu"

    def __init__(
        self,
        device: int | Device = 0,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        *,
        kernel: str = "auto",
        tuning: Tuning | None = None,
    ) -> None:
        self.tuning = tuning or Tuning(kernel)
        if self.tuning.kernel not in ("auto", GENERAL.kernel, *KERNELS):
            raise unknown("kernel", "kernel", self.tuning.kernel, ("auto", *KERNELS))
        self.device: Device = CudaDevice(device, timeout_s) if isinstance(device, int) else device
        self.description = self.device.name

    def load(self, board: CompiledBoard, *, urgent: bool = True) -> GpuResident:
        return GpuResident(self.device, board, self.tuning, urgent)

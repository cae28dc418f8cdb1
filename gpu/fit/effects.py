"""Run the effect tests, and the checks that they queue, in one launch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.gpu.runtime.arena import Arena
from jointrank.gpu.runtime.device import Device, Launch
from jointrank.gpu.runtime.sources import struct_dtype

_FILE = "fit/effects.cu"
_THREADS, _BLOCKS_PER_MULTIPROCESSOR = 128, 4


class DeviceJudge:
    """The twin of `reference.effects.judge`, which describes the arrays."""

    def __init__(self, device: Device) -> None:
        self._device, self._stream = device, device.stream(urgent=False)
        self._kernel = device.kernel(_FILE, "judge_effects", {})
        self.device_s = 0.0
        """The device time of the last call's launch."""

    def __call__(
        self,
        rates: NDArray[np.uint16],
        states: NDArray[np.uint8],
        tests: NDArray[np.uint32],
        threshold: int,
    ) -> NDArray[np.int64]:
        stream, job = self._stream, np.zeros((), struct_dtype(_FILE, "Effects"))
        findings = np.empty((len(tests), struct_dtype(_FILE, "Finding").itemsize // 8), np.int64)
        results = {
            "findings": findings.nbytes,
            "queue": struct_dtype(_FILE, "Queue").itemsize,
            "queued": 4 * len(tests),
        }
        given: dict[str, Any] = {"rates": rates, "states": states, "tests": tests}
        arena = Arena(self._device, stream, given | results)
        for field, address in arena.addresses.items():
            job[field] = address
        job["threshold"], job["test_count"] = threshold, len(tests)
        job["inputs"], job["runs"] = states.shape

        blocks = self._device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        began = stream.mark()
        stream.launch(Launch(self._kernel, (blocks, 1), _THREADS, job))
        ended = stream.mark()
        stream.download(findings, arena.addresses["findings"])
        stream.wait()
        self.device_s = stream.seconds_between(began, ended)
        return findings

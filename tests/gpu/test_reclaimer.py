"""Memory is freed away from the thread that drops it, and never under an upload."""

import threading
import weakref

import numpy as np
import pytest

from jointrank.gpu.runtime.reclaimer import Reclaimer


def test_an_allocation_is_freed_on_the_reclaimers_thread_once_its_owner_has_gone():
    class Allocation:
        def __del__(self):
            threads.append(threading.current_thread().name)

    threads, reclaimer = [], Reclaimer(lambda: None, timeout_s=60)
    owner = reclaimer.owner_of(Allocation())
    reclaimer.finish()
    assert threads == []
    del owner
    reclaimer.finish()
    assert threads == ["reclaim"]


@pytest.mark.gpu
@pytest.mark.parametrize("is_waited_for", [True, False])
def test_an_array_lives_until_its_upload_has_ended(cuda_device, is_waited_for):
    stream, array, back = cuda_device.stream(), np.arange(2**20), np.empty(2**20, np.int64)
    memory, source = cuda_device.allocate(array.nbytes), weakref.ref(array)
    stream.upload(memory.address, array)
    del array
    assert source() is not None
    if is_waited_for:
        stream.wait()
    else:
        stream = cuda_device.stream()
        cuda_device.reclaimer.finish()
    assert source() is None
    stream.download(back, memory.address)
    stream.wait()
    assert np.array_equal(back, np.arange(2**20))

"""An engine called "gpu" that wraps the CPU's, and can be made to fail, lie or wait.

Run as a script, it is the command line with this engine in place of the GPU. Its call number
FAKE_GPU_FAULT_AT then fails.
"""

import contextlib
import itertools
import os
import threading

from jointrank import DeviceFault
from jointrank.engine import choice
from jointrank.engine.protocol import GRADE, Resident
from jointrank.engine.sample import Sample


class FakeGpu:
    name, description = "gpu", "a fake"

    def __init__(self, cpu):
        self.cpu, self.calls, self.residents = cpu, [], []
        self.before = lambda call, resident: None
        self.brief_aside, self.ends_at_once = True, False
        self.brief, self.lying, self.resident_bytes = True, False, 2**20

    def load(self, board, *, urgent=True):
        self.call("load", None)
        self.residents.append(FakeResident(self, self.cpu.load(board, urgent=urgent), urgent))
        return self.residents[-1]

    def call(self, name, resident):
        self.calls.append(name)
        self.before(name, resident)

    def fail_at(self, number, error=DeviceFault):
        """Make one call fail, counting from the next."""
        counter = itertools.count()

        def before(call, resident):
            if next(counter) == number:
                raise error(f"planted in {call}")

        self.before = before

    @contextlib.contextmanager
    def holding(self, wanted):
        """Hold up the calls that `wanted` picks. It yields an event, set once one is held."""
        held, released = threading.Event(), threading.Event()

        def before(call, resident):
            if wanted(call, resident):
                held.set()
                assert released.wait(120)

        earlier = self.before
        self.before, self.brief_aside = before, False  # or it would hold up the event loop
        try:
            yield held
        finally:
            self.before = earlier
            released.set()


class FakeResident(Resident):
    engine_name, _held = "gpu", (None, None)

    def __init__(self, gpu, inner, urgent):
        self.gpu, self.inner, self.urgent, self.board = gpu, inner, urgent, inner.board
        self.closed, self._warm, self._in_use = False, False, threading.Lock()

    @property
    def memory_bytes(self):
        return self.gpu.resident_bytes

    def is_brief(self, state, rank, sample=None):
        return self.gpu.brief and self._warm and (self.urgent or self.gpu.brief_aside)

    def fetches_briefly(self, state, measures):
        return self.gpu.brief and self.gpu.brief_aside

    def holds(self, sample):
        return self._held[0] is sample.key

    def launch(self, state, rank, masks=False, sample=None):
        with self._calling("launch"):
            self._launched = (state, rank, masks, sample)
        self._in_use.acquire()

    def has_ended(self):
        return self.gpu.ends_at_once

    def collect(self):
        self._in_use.release()
        with self._calling("collect"):
            return self._scan(*self._launched)

    def scan(self, state, rank, masks=False, sample=None):
        with self._calling("scan"):
            return self._scan(state, rank, masks, sample)

    def fetch_planes(self, state, sample):
        with self._calling("fetch_planes"):
            planes = (sample if sample.paths else self._own(sample)).planes(self.inner, state)
            return planes._replace(bits=~planes.bits) if self.gpu.lying else planes

    def fetch_values(self, state, measures, sample):
        with self._calling("fetch_values"):
            return self.inner.fetch_values(state, measures, sample)

    def query(self, state, questions, sample=None):
        with self._calling("query"):
            return self.inner.query(state, questions, self._own(sample))

    def cascade(self, state, rank, others):
        with self._calling("cascade"):
            return self.inner.cascade(state, rank, others)

    def distributions(self, state, thresholds, sample=None):
        with self._calling("distributions"):
            return self.inner.distributions(state, thresholds)

    def close(self):
        with self._calling("close"):
            self.closed = True

    def _own(self, sample):
        """As on a GPU, the planes of the last sample stay here and not on the host."""
        if sample is None or not self.holds(sample):
            self._held = (sample and sample.key, Sample())
        return self._held[1]

    def _scan(self, state, rank, masks, sample):
        ranking, self._warm = self.inner.scan(state, rank, masks, self._own(sample)), True
        if self.gpu.lying:
            ranking.rows[:1, GRADE] ^= 1
        return ranking

    @contextlib.contextmanager
    def _calling(self, name):
        assert not self.closed, f"{name} on a closed resident"
        assert self._in_use.acquire(blocking=False), f"{name} on a resident that is in use"
        try:
            self.gpu.call(name, self)
            yield
        finally:
            self._in_use.release()


if __name__ == "__main__":
    real = choice.choose_engine

    def choose_engine(preference, *others):
        if preference == "cpu":
            return real("cpu")
        gpu = FakeGpu(real("cpu").engine)
        gpu.fail_at(int(os.environ.get("FAKE_GPU_FAULT_AT", -1)))
        return choice.Choice(gpu, "this is a test")

    choice.choose_engine = choose_engine

    from jointrank.service.cli import main

    main()

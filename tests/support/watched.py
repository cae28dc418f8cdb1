"""Engines that tell what they were asked to do."""

from jointrank import DeviceFault
from jointrank.gpu import GpuEngine
from jointrank.reference.sources import Simulation


class WatchedDevice:
    """A device, or one of its streams. `calls` names every call, and each graph that simulates."""

    def __init__(self, inner, device=None):
        self._inner, self._device = inner, device or self
        self.calls, self.broken, self._simulators = [], False, []
        self.before = lambda name, *arguments: None

    def __getattr__(self, name):
        member = getattr(self._inner, name)
        return (lambda *given: self._call(name, *given)) if callable(member) else member

    def _call(self, name, *arguments):
        self._device.calls.append(name)
        self._device.before(name, *arguments)
        if self._device.broken:
            raise DeviceFault(f"planted in {name}")
        return getattr(self._inner, name)(*arguments)

    def stream(self, urgent=True):
        return WatchedDevice(self._call("stream", urgent), self)

    def kernel(self, file, name, defines, code=""):
        kernel = self._call("kernel", file, name, defines, code)
        self._simulators += [kernel] * (name == "simulate")
        return kernel

    def record(self, launches):
        known = self._device._simulators
        simulates = any(launch.kernel is kernel for launch in launches for kernel in known)
        return self._call("record", launches), simulates

    def replay(self, recorded):
        graph, simulates = recorded
        self._device.calls += ["simulate"] * simulates
        self._call("replay", graph)


def watched_engine(request, monkeypatch):
    """The engine that a fixture's parameter names, and a list that gains each "simulate"."""
    if request.param != "cpu":
        device = WatchedDevice(request.getfixturevalue(f"{request.param}_device"))
        return GpuEngine(device), device.calls
    calls, begin = [], Simulation.__init__

    def noted(*arguments):
        calls.append("simulate")
        begin(*arguments)

    monkeypatch.setattr(Simulation, "__init__", noted)
    return request.getfixturevalue("cpu_engine"), calls

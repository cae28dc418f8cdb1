"""What the sections of one benchmark run share."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jointrank.engine.protocol import Engine
from jointrank.errors import JointrankError
from jointrank.loadtest.timing import Effort, Figures
from jointrank.loadtest.workloads import Document


class Mismatch(JointrankError):
    """Two implementations gave different bytes, so neither is timed."""


class Skipped(Exception):
    """This part cannot run here. That is recorded, and is not a failure."""


@dataclass(frozen=True)
class BenchSettings:
    """What the user chose. The defaults make a report that is fit to publish."""

    sections: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    kernel: str = "auto"
    scale: float = 1.0
    max_paths: int | None = None
    device: int = 0

    def sized(self, document: Document) -> Document:
        return {**document, "paths": min(document["paths"], self.max_paths or document["paths"])}


@dataclass
class BenchSession:
    settings: BenchSettings
    engine: Engine
    reference: Engine
    forced: dict[str, Engine] = field(default_factory=dict)  # by kernel, on the engine's GPU

    @property
    def on_gpu(self) -> bool:
        return self.engine.name == "gpu"

    @property
    def device(self) -> Any:
        return getattr(self.engine, "device", None)

    def effort(self, large: bool = False) -> Effort:
        """A GPU does every repeat. The CPU engine would need hours, so it has a time limit."""
        repeats = 50 if large else 2000
        effort = Effort(repeats, repeats) if self.on_gpu else Effort(repeats, 3, limit_s=2)
        return effort.scaled(self.settings.scale)


def attempt(measure: Callable[[], Figures]) -> Figures:
    """The figures, or why there are none. One part's failure never costs the others."""
    try:
        return measure()
    except Skipped as reason:
        return {"skipped": str(reason)}
    except Exception as error:
        if not isinstance(error, JointrankError):
            traceback.print_exc(file=sys.stderr)
        return {"failed": f"{type(error).__name__}: {error}"[:2000]}


def require_same(found: Figures, expected: Figures) -> None:
    for name, value in expected.items():
        if found[name] != value:
            raise Mismatch(f"{name} is {found[name]}, and the CPU engine's is {value}")


def part(figures: Figures, place: str) -> Any:
    """Return the part at a place such as `rows/servers`, or an empty one."""
    for name in place.split("/"):
        figures = figures.get(name, {})
    return figures


def reasons(figures: Figures, kind: str, path: str = "") -> dict[str, str]:
    """Every part that is `failed` or `skipped`, by its place in the report."""
    if kind in figures:
        return {path: figures[kind]}
    return {
        place: reason
        for name, inner in figures.items()
        if isinstance(inner, dict)
        for place, reason in reasons(inner, kind, f"{path}/{name}" if path else name).items()
    }

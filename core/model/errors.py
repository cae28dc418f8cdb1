"""The error that names a line of a model."""

from jointrank.errors import BadInput
from jointrank.model.origins import origin

IN_PLACE_OF = {
    "collections": "use a list, or a dict that has every key from the start",
    "heapq": "keep a list, and take its least item with min(...) and .remove(...)",
    "itertools": "write nested `for` loops",
    "statistics": "use np.mean, np.std or scipy.stats.norm",
}
"""What a model can write in place of the functions of some modules."""

_LONGEST_QUOTE = 160


class ModelError(BadInput):
    """A model cannot be compiled, or it fails on the path numbered `path`."""

    def __init__(self, reason: str, line: int = 0, text: str = "", path: int | None = None) -> None:
        self.reason, self.line, self.path, self._text = reason, line, path, text
        place = "model" + (f", {origin(text, line) or f'line {line}'}" if line else "")
        place += "" if path is None else f", on path {path}"
        quoted = line_of(text, line)
        lines = [f"{place}: {reason}", *([f"    {quoted}"] if quoted else [])]
        if path is not None:
            lines.append(f"Debug it with jointrank.trace(model, {path}, seed, inputs).")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type["ModelError"], tuple[object, ...]]:
        return ModelError, (self.reason, self.line, self._text, self.path)


def line_of(text: str, line: int) -> str:
    """Return a line of the text, counted from 1 as Python counts, and cut to a readable length."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", line)
    found = lines[line - 1].strip() if 0 < line <= len(lines) else ""
    return found if len(found) <= _LONGEST_QUOTE else found[:_LONGEST_QUOTE] + "..."

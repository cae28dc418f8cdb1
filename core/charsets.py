"""Tell Unicode from Windows-1252, in which Excel saves a CSV file unless it is told otherwise."""

import json
from typing import Any

from charset_normalizer import from_bytes

WINDOWS = "cp1252"

# Judging by how the text looks would take some short UTF-8 files for Windows-1252.
_FIRST_THAT_DECODES: dict[str, Any] = {
    "steps": 1,
    "chunk_size": 1,
    "threshold": 100,
    "preemptive_behaviour": False,
}


def charset_of(data: bytes) -> str | None:
    """Return the form of Unicode in which these bytes are text, or else `WINDOWS`, or else None."""
    unicode = json.detect_encoding(data).removesuffix("-sig")
    found = from_bytes(data, cp_isolation=[unicode, WINDOWS], **_FIRST_THAT_DECODES).best()
    return None if found is None else WINDOWS if found.encoding == WINDOWS else unicode

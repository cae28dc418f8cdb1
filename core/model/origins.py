"""Map the lines of a gathered model back to the user's own files and notebook cells.

The map is a comment above each function. It travels with the text, so a server's errors can point
to the caller's file too.
"""

import re

_MARK = re.compile(r"# from ([^\x00-\x1f]{1,200}), line ([0-9]{1,9})")
_LINE_END = re.compile(r"\r\n?|\n")


def mark(place: str, line: int) -> str:
    """Write the comment which says that the next line of text is `line` of `place`."""
    return f"# from {' '.join(place.split())[-200:]}, line {line}"


def origin(text: str, line: int) -> str | None:
    """Say where a line of a model's text came from, as in "credit.py, line 12", if it is marked."""
    above = _LINE_END.split(text, maxsplit=max(line - 1, 1))[: max(line - 1, 0)]
    for distance, earlier in enumerate(reversed(above)):
        if found := _MARK.fullmatch(earlier):
            return f"{found[1]}, line {int(found[2]) + distance}"
    return None

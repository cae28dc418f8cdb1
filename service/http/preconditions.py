"""A board's `ETag` is its version. `If-Match` and `If-None-Match` guard a PUT or DELETE with it."""

from collections.abc import Callable

from starlette.datastructures import Headers

from jointrank.errors import PreconditionFailed, show


def version_headers(number: int) -> dict[str, str]:
    return {"etag": f'"{number}"', "board-version": str(number)}


def precondition(headers: Headers) -> Callable[[int | None], None]:
    """Return a check of these headers against a version number, or None for no board."""
    wanted, unwanted = _tags(headers, "if-match"), _tags(headers, "if-none-match")

    def check(number: int | None) -> None:
        own = {"*", str(number)} if number else set()
        found = f"the board is at version {number}" if number else "there is no such board"
        if wanted is not None and not own & set(wanted):
            raise PreconditionFailed(
                f"If-Match: {found}, not {show(', '.join(wanted))}; read it again and decide anew"
            )
        if own & {tag.removeprefix('W/"') for tag in unwanted or ()}:
            raise PreconditionFailed(f"If-None-Match: {found}; choose another name, or read it")

    return check


def _tags(headers: Headers, name: str) -> list[str] | None:
    lines = headers.getlist(name)
    return [tag.strip().strip('"') for tag in ",".join(lines).split(",")] if lines else None

"""Start a coroutine at once, and give it a task only if it has to wait."""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar, cast

T = TypeVar("T")


def start_eagerly(work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    """Run `work` up to its first wait, and return a task for the rest if there is any."""
    try:
        waiting = work.send(None)
    except StopIteration:
        return None

    async def finish() -> None:
        await resume(work, waiting)

    return asyncio.create_task(finish())


@types.coroutine
def resume(work: Coroutine[Any, Any, T], waiting: Any) -> Generator[Any, Any, T]:
    """Await a coroutine that has already run up to its first wait."""
    while True:
        try:
            try:
                yield waiting
            except BaseException as error:
                waiting = work.throw(error)
            else:
                waiting = work.send(None)
        except StopIteration as done:
            return cast(T, done.value)

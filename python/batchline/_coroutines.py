"""Running a stage's coroutines on an event loop."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

consumers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("consumers_loop", default=None)
"""The loop of an `async for`, while its pass starts. Sessions and locks that the user made belong to that loop."""


@cache
def _own_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for the process, so that a session which a coroutine has opened lasts from pass to pass."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="batchline-coroutines", daemon=True).start()
    return loop


class Coroutines:
    def __init__(self, function: Callable[[Any], Awaitable[Any]]) -> None:
        self._function = function
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> None:
        self._loop = consumers_loop.get() or _own_loop(os.getpid())

    def stop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: [task.cancel() for task in list(self._tasks)])

    def submit(self, job: tuple[Any, Callable[[Any, bool], None]]) -> None:
        if (loop := self._loop) is None:
            raise RuntimeError("the loader has been closed")
        loop.call_soon_threadsafe(self._begin, *job)

    def _begin(self, item: Any, reply: Callable[[Any, bool], None]) -> None:
        if self._loop is not None:
            task = asyncio.get_running_loop().create_task(self._run(item, reply))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _run(self, item: Any, reply: Callable[[Any, bool], None]) -> None:
        try:
            result = await self._function(item)
        except BaseException as error:
            reply(error, True)
        else:
            reply(result, False)

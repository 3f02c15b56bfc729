"""One pass over a pipeline, as an iterator, and its end at exit and in a forked child."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from batchline import _coroutines, _native
from batchline._ranks import Ranks, Sum
from batchline._recipe import Resources


class Pass:
    """An iterator of batches, which is also an async one. After a bad record it can go on."""

    def __init__(
        self,
        run: _native.Run,
        resources: Resources,
        ranks: Ranks,
        vote: Sum | None,
        hand_over: Callable[[Any], Any] | None,
    ) -> None:
        self.run, self.ranks, self.has_begun = run, ranks, False
        self.is_endless = run.is_endless()
        self._resources, self._vote, self._hand_over = resources, vote, hand_over
        self._process = os.getpid()
        self._at_fork: _native.Checkpoint | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._given = 0
        self.is_open, self.is_first_loop = True, False

    def close(self) -> None:
        """Stops its worker processes and coroutines."""
        self.is_open = False
        # A forked child must leave its parent's workers alone.
        if not self.is_inherited:
            self._resources.stop()

    __del__ = close

    def retire(self) -> None:
        """Ends it for good, because its loader has moved to another position."""
        self.close()
        self.has_begun = False
        _running.discard(self)
        del self.run

    @property
    def has_given_one(self) -> bool:
        """Whether it has given just one batch, and may have more."""
        return self.can_go_on and self._given == 1 and self.run.remaining() != 0

    @property
    def can_go_on(self) -> bool:
        return self.is_open and not self.is_inherited and not (self._loop and self._loop.is_closed())

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a forked child of the one that has its threads."""
        return self._process != os.getpid()

    def checkpoint(self) -> _native.Checkpoint:
        return self._at_fork if self.is_inherited and self._at_fork else self.run.checkpoint()

    def _check_process(self) -> None:
        if self.is_inherited:
            raise RuntimeError("this iterator was made before the process was forked: call `iter(loader)` again")

    def begin(self) -> None:
        self._check_process()
        if not self.is_open:
            raise RuntimeError("the loader was closed or given another position since: call `iter(loader)` again")
        try:
            self._resources.start()
        except BaseException:
            self.close()
            raise
        self.has_begun = True
        _running.add(self)

    def _close_if_ended(self) -> None:
        self._check_process()
        if self.is_open and self.run.has_ended():
            self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self.has_begun:
            self.begin()
        try:
            batch = self.run.next(self._vote)
        except BaseException:
            self._close_if_ended()
            raise
        self._given += 1
        return batch if self._hand_over is None else self._hand_over(batch)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        loop = asyncio.get_running_loop()
        if not self.has_begun:
            self._loop = loop
            before = _coroutines.consumers_loop.set(loop)
            try:
                self.begin()
            finally:
                _coroutines.consumers_loop.reset(before)
        # A batch is only taken after the last wait, so a cancellation loses none.
        await asyncio.sleep(0)
        try:
            while not (ready := self.run.poll(self._vote)):
                await loop.run_in_executor(None, self.run.wait)
        except BaseException as error:
            self._close_if_ended()
            if isinstance(error, StopIteration):
                raise StopAsyncIteration from None
            raise
        self._given += 1
        return ready[0] if self._hand_over is None else self._hand_over(ready[0])


_running: weakref.WeakSet[Pass] = weakref.WeakSet()


def _note_positions() -> None:
    """A child cannot ask its parent's pipelines, whose locks may be held by threads that it lacks."""
    for running in list(_running):
        with suppress(Exception):
            running._at_fork = running.checkpoint()


@atexit.register
def _before_exit() -> None:
    for running in list(_running):
        running.close()
    _native.before_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_positions, after_in_child=_native.after_fork)

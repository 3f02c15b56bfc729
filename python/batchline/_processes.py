"""The worker processes of one stage."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from multiprocessing.util import is_exiting
from typing import Any

from batchline import _worker
from batchline._channel import Channel
from batchline.errors import Failure, ReadError

CHANNELS = 2
"""For each worker. Its next items then wait for it while its last results are read."""


_NAME = "batchline-worker"


def _disown_workers() -> None:
    """At its exit, `multiprocessing` in a forked child would end the workers of the parent."""
    children = multiprocessing.process._children  # type: ignore[attr-defined]
    children -= {child for child in children if child.name == _NAME}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


class _Worker:
    def __init__(self, context: Any, function: Callable[[Any], Any], is_bulk: bool) -> None:
        self.channels, theirs = map(list, zip(*(Channel.pair() for _ in range(CHANNELS)), strict=True))
        self.idle = list(self.channels)
        self.process = context.Process(target=_worker.serve, args=(function, is_bulk, theirs), name=_NAME, daemon=True)
        try:
            self.process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(
                f"a callable for worker processes that start by {context.get_start_method()!r} must pickle: define it "
                f"at the top of a module, or give `processes='fork'` ({error})"
            ) from error
        finally:
            for channel in theirs:
                channel.close()

    def end(self) -> None:
        self.process.kill()
        self.process.join()

    def death(self) -> ReadError:
        code = self.process.exitcode or 0
        how = f"was killed by {signal.strsignal(-code)} (signal {-code})" if code < 0 else f"exited with code {code}"
        hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
        return ReadError(f"worker process {self.process.pid} {how}{hint}")


class Processes:
    """A function of items and their seeds, which up to `CHANNELS` threads for each worker may call at once."""

    def __init__(self, function: Callable[[Any], Any], is_bulk: bool, count: int, method: str | None) -> None:
        self._function, self._is_bulk, self._count, self._method = function, is_bulk, count, method
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []

    def _new_worker(self) -> _Worker:
        # Asking for the default context would fix it, and the user's `set_start_method` would then fail.
        usual = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        return _Worker(multiprocessing.get_context(self._method or usual), self._function, self._is_bulk)

    def start(self) -> None:
        for _ in range(self._count):
            self._workers.append(self._new_worker())

    def stop(self) -> None:
        # The garbage collector can call this on a thread that holds the lock.
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.end()

    def __call__(self, request: tuple[list[Any], list[int]]) -> list[Any]:
        if not request[0]:
            return []
        with self._lock:
            if not (workers := self._workers):
                raise RuntimeError("the loader has been closed")
            worker = max(workers, key=lambda worker: len(worker.idle))
            channel = worker.idle.pop()
        try:
            message = channel.encode(request)
            try:
                channel.pipe.send_bytes(message)
                answer = channel.pipe.recv_bytes()
            except (EOFError, OSError):
                return self._after_death(worker, channel, *request)
            results: list[Any] = channel.decode(answer)
            return results
        finally:
            worker.idle.append(channel)

    def _after_death(self, worker: _Worker, channel: Channel, items: list[Any], seeds: list[int]) -> list[Any]:
        """Fails at the item that the worker died on. Those before it are made again, so that the error is its own."""
        with self._lock:
            worker.end()
            # At exit, `multiprocessing` ends the workers, and would wait for ever for a new one.
            if is_exiting():
                self.stop()
            if worker in (workers := self._workers):
                workers[workers.index(worker)] = new = self._new_worker()
                if workers is not self._workers:
                    new.end()
        begun = channel.progress[0]
        if not begun and any(other.progress[0] for other in worker.channels):
            return self((items, seeds))
        death, done = Failure(worker.death(), is_fatal=True), max(begun - 1, 0)
        results = self((items[:done], seeds[:done]))
        if self._is_bulk and len(items) > 1:
            # It may have been at any of the rest. If none kills another, the error is the first one's.
            for item, seed in zip(items[done:], seeds[done:], strict=True):
                results += self(([item], [seed]))
                if type(results[-1]) is Failure and results[-1].is_fatal:
                    return results + [death] * (len(items) - len(results))
        return results[:done] + [death] * (len(items) - done)

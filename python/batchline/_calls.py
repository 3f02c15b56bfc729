"""A user's callable, and who runs it: threads, processes or an event loop."""

import inspect
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from batchline import _checks, _native
from batchline._coroutines import Coroutines
from batchline._processes import CHANNELS, Processes
from batchline._recipe import Deferred, Resources
from batchline._sharing import Guard
from batchline.errors import Failure

_MOST_THREADS = 128
_MOST_WORKERS = 4096
# The seconds of work that are handed over at a time. A message to a process costs far more than the GIL.
_THREAD_CHUNK = 0.001
_PROCESS_CHUNK = 0.05


@dataclass(frozen=True, eq=False)
class Function(Deferred):
    function: Callable[[Any], Any]
    workers: int | None = None
    processes: bool | str = False
    is_coroutine: bool = False
    is_bulk: bool = False
    """Whether it takes a list of items, and gives a list of results and `Failure`s."""

    @classmethod
    def checked(cls, name: str, function: Any, workers: Any = None, processes: Any = False) -> Self:
        if not callable(function):
            raise _checks.wrong_type(name, "callable", function)
        if not isinstance(processes, bool):
            _checks.choice("processes, if it is no bool,", processes, *multiprocessing.get_all_start_methods())
        is_coroutine = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        if is_coroutine and processes:
            raise ValueError("a coroutine function runs on an event loop, so it cannot have `processes`")
        if workers == 0:
            raise ValueError("workers is 0, but callables never run on the trainer's thread: leave it out, or give 1")
        workers = _checks.optional_whole("workers", workers, most=_MOST_WORKERS)
        return cls(function, workers, processes, is_coroutine)

    def wrapped(self, wrapper: Callable[[Any], Callable[[Any], Any]]) -> Self:
        return replace(self, function=wrapper(self.function))

    def build(self, resources: Resources, guard: Guard | None = None) -> _native.Call:
        if self.is_coroutine:
            coroutines = Coroutines(self.function)
            resources.starts.append(coroutines.start)
            resources.stops.append(coroutines.stop)
            call = _native.Call(coroutines.submit, "coroutine", (0, self.workers or 0), 0, None)
        elif self.processes:
            count = self.workers or _native.cores()
            method = self.processes if isinstance(self.processes, str) else None
            pool = Processes(self.function, self.is_bulk, count, method)
            resources.starts.append(pool.start)
            resources.stops.append(pool.stop)
            call = _native.Call(pool, "seeded bulk", (CHANNELS * count, CHANNELS * count), _PROCESS_CHUNK, None)
        else:
            first = 1 if guard or getattr(sys, "_is_gil_enabled", lambda: True)() else _native.cores()
            workers = (self.workers or first, self.workers or max(first, _MOST_THREADS))
            kind = "bulk" if self.is_bulk else "each"
            guard = guard if self.workers in (None, 1) else None
            resources.starts += [guard.start] if guard else []
            call = _native.Call(self.function, kind, workers, _THREAD_CHUNK, guard)
        resources.calls.append(call)
        return call


@dataclass(frozen=True)
class Seeded:
    function: Callable[[Any, np.random.Generator], Any]

    def __call__(self, pair: tuple[Any, int]) -> Any:
        # The generator is named, because NumPy may change its default.
        return self.function(pair[0], np.random.Generator(np.random.PCG64(pair[1])))


@dataclass(frozen=True)
class Tested:
    """A predicate's own answer, such as a match of `re`, may not pickle."""

    function: Callable[[Any], Any]

    def __call__(self, item: Any) -> bool:
        return bool(self.function(item))


@dataclass(frozen=True)
class Listed:
    function: Callable[[Any], Any]

    def __call__(self, item: Any) -> list[Any]:
        return list(self.function(item))


@dataclass(frozen=True)
class BulkGetter:
    """Reads through a dataset's `__getitems__`."""

    dataset: Any

    def __call__(self, indices: list[int]) -> list[Any]:
        try:
            samples = self.dataset.__getitems__(indices) if indices else []
        except Exception:
            # Only single reads tell which sample is bad.
            return [self._one(index) for index in indices]
        if not isinstance(samples, Sequence) or len(samples) != len(indices):
            mistake = TypeError("`__getitems__` must return a list with one sample for each index")
            return [Failure(mistake, is_fatal=True)] * len(indices)
        return list(samples)

    def _one(self, index: int) -> Any:
        try:
            return self.dataset.__getitems__([index])[0]
        except Exception as error:
            return Failure(error)


@dataclass(frozen=True, eq=False)
class Dataset(Deferred):
    dataset: Any
    getter: Function

    def build(self, resources: Resources) -> tuple[int, _native.Call]:
        return len(self.dataset), self.getter.build(
            resources, Guard(self.dataset, may_share=self.getter.workers is None)
        )

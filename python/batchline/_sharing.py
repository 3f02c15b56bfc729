"""How many threads may be inside a dataset at once, when the user has not asked for several.

Datasets are written for torch's worker processes, and many are wrong on threads: they seek in one file, or keep the
shard that they last read. So one thread at a time reads a dataset, over all stages, passes and loaders, until it is
seen to wait and shows no sign of either.
"""

import inspect
import os
import threading
import time
import weakref
from itertools import islice
from typing import Any

from batchline.errors import SetupError

_WAIT = 0.002
"""The least seconds that a read must spend waiting, on average, and `_CALLS` reads in a row."""
_CALLS = 3
_WIDTH = 64
_MOST_PARTS = 4096
_LEAVES = (str, bytes, bytearray)

Parts = dict[tuple[int, Any], Any]


def _parts(dataset: Any) -> Parts:
    """All that it holds but for numbers, by holder and name, with the first few items of each list and dict."""
    parts: Parts = {(0, None): dataset}
    holders, seen = [dataset], {id(dataset)}
    while holders and len(parts) <= _MOST_PARTS:
        holder = holders.pop()
        inside = list(getattr(holder, "__dict__", {}).items())
        if isinstance(holder, dict):
            inside += islice(dict.items(holder), _WIDTH)
        elif isinstance(holder, list | tuple):
            inside += islice(enumerate(holder), _WIDTH)
        for name, part in inside:
            if isinstance(part, int | float | type | threading.local | None) or inspect.isroutine(part):
                continue
            parts[id(holder), name] = part
            if id(part) not in seen and not (isinstance(part, _LEAVES) or inspect.ismodule(part)):
                seen.add(id(part))
                holders.append(part)
    return parts


def _is_file(part: Any) -> bool:
    return hasattr(type(part), "fileno") or hasattr(type(part), "seek")


def _is_dataset(part: Any) -> bool:
    return hasattr(type(part), "__getitem__") and type(part).__dictoffset__ != 0


class _Turn:
    def __init__(self) -> None:
        self.lock = threading.Lock()


_turns: weakref.WeakValueDictionary[tuple[int, int], _Turn] = weakref.WeakValueDictionary()
"""For each dataset and open file, by the process and its `id`. Two subsets of one dataset so share a lock."""


class Guard:
    """It is called with `None` before some reads and with their number after them, and says whether to add threads."""

    def __init__(self, dataset: Any, may_share: bool) -> None:
        self._dataset, self._may_share = dataset, may_share
        self._first: Parts = {}
        self._turns: list[_Turn] = []
        self._is_shared = False
        self._began = self._began_cpu = self._next_check = 0.0
        self._waits = 0

    def start(self) -> None:
        self._first = _parts(self._dataset)
        shared = {id(part) for part in self._first.values() if _is_file(part) or _is_dataset(part)}
        self._turns = [_turns.setdefault((os.getpid(), key), _Turn()) for key in sorted(shared)]

    def __call__(self, reads: int | None) -> bool:
        if self._is_shared:
            if reads is not None:
                self._check_unchanged()
        elif reads is None:
            for turn in self._turns:
                turn.lock.acquire()
            self._began, self._began_cpu = time.perf_counter(), time.thread_time()
        else:
            try:
                self._is_shared = self._may_share and self._would_gain(reads) and self._looks_safe()
            finally:
                for turn in self._turns:
                    turn.lock.release()
        return self._is_shared

    def _would_gain(self, reads: int) -> bool:
        took, worked = time.perf_counter() - self._began, time.thread_time() - self._began_cpu
        self._waits = self._waits + reads if took - worked >= max(_WAIT * reads, worked) else 0
        return self._waits >= _CALLS

    def _looks_safe(self) -> bool:
        is_seen_whole = len(self._first) <= _MOST_PARTS
        self._may_share = is_seen_whole and not any(map(_is_file, self._first.values())) and not self._has_changed()
        return self._may_share

    def _has_changed(self) -> bool:
        return any(self._first.get(place) is not part for place, part in _parts(self._dataset).items())

    def _check_unchanged(self) -> None:
        if (began := time.perf_counter()) < self._next_check:
            return
        if self._has_changed():
            raise SetupError(
                "the dataset has changed what it holds while several threads were reading it, so samples may be wrong: "
                "give `from_dataset` `workers=1` or `processes=True`, or more `workers` if it is safe on threads"
            )
        # For a large dataset, looking takes no more than a twentieth of the time.
        took = time.perf_counter() - began
        self._next_check = began + 20 * took if took > 1e-4 else 0

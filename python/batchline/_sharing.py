"""Whether several threads may read a dataset at once, when the user has not said.

Datasets are written for torch's worker processes, and many are wrong on threads: they seek in one file, or keep the
shard that they last read. So a dataset has one thread, until it is seen to wait and shows no sign of either.
"""

import io
import mmap
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

_WAIT = 0.002
"""The least seconds that a call must spend waiting, on average."""
_CALLS = 3
_DEPTH = 4
_WIDTH = 64


def _parts(value: Any, place: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """What a dataset holds, also in inner datasets and in small containers, but for numbers and strings."""
    if isinstance(value, int | float | str | bytes | None) or callable(value):
        return
    yield place, value
    inside = list(getattr(value, "__dict__", {}).items())
    if isinstance(value, dict):
        inside += islice(dict.items(value), _WIDTH)
    elif isinstance(value, list | tuple):
        inside += islice(enumerate(value), _WIDTH)
    if len(place) < _DEPTH:
        for key, part in inside:
            yield from _parts(part, (*place, key))


class SharingWatch:
    """It is called with 0 before some reads, and with their number after them. It says whether to share from now on."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._first: dict[tuple[Any, ...], Any] | None = None
        self._began = self._began_cpu = 0.0
        self._waits = 0
        self._is_refused = False

    def __call__(self, calls: int) -> bool:
        if self._first is None:
            self._first = dict(islice(_parts(self._dataset), 4096))
        now, cpu = time.perf_counter(), time.thread_time()
        took, worked = now - self._began, cpu - self._began_cpu
        self._began, self._began_cpu = now, cpu
        if not calls or self._is_refused:
            return False
        self._waits = self._waits + calls if took - worked >= max(_WAIT * calls, worked) else 0
        if self._waits < _CALLS:
            return False
        parts = islice(_parts(self._dataset), 4096)
        self._is_refused = any(
            isinstance(part, io.IOBase | mmap.mmap) or self._first.get(place) is not part for place, part in parts
        )
        return not self._is_refused

"""Messages between a loader and a worker process: pickles through a pipe, and their arrays through shared memory."""

import copyreg
import io
import mmap
import multiprocessing
import os
import pickle
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

_HEADER = 64
"""The bytes before the arrays. The first eight say which item the worker is at."""
_SMALL = 16 << 10
"""An array of fewer bytes is quicker inside the pickle."""


def _tensor(array: Any) -> Any:
    import torch

    return torch.from_numpy(array)


def _reduce_tensor(tensor: Any) -> Any:
    """torch's own way takes a hundred times as long for a small tensor, and copies all that a view is part of."""
    try:
        return _tensor, (np.asarray(tensor.numpy(), order="C"),)
    except (TypeError, RuntimeError):
        return tensor.__reduce_ex__(5)


class Channel:
    """One end. The two take turns to send, so one block of memory serves both."""

    def __init__(self, pipe: "Connection[Any, Any]", file: "Connection[Any, Any]") -> None:
        # As a `Connection`, the file's descriptor reaches a process that is spawned.
        self.pipe, self._file = pipe, file
        self._map()

    @staticmethod
    def pair() -> tuple["Channel", "Channel"]:
        # Unlike a file in /dev/shm, this has no name to leave behind, and no limit of 64 MB in a container.
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("batchline")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, _HEADER)
        ours, theirs = multiprocessing.Pipe()
        return Channel(ours, Connection(os.dup(descriptor))), Channel(theirs, Connection(descriptor))

    def __reduce__(self) -> tuple[Any, ...]:
        return Channel, (self.pipe, self._file)

    def _map(self) -> None:
        self._memory = memoryview(mmap.mmap(self._file.fileno(), 0))
        self.progress = self._memory[:8].cast("q")
        """Its one number is how many items of this message the worker has begun, or 0 between messages."""

    def encode(self, message: Any) -> bytes:
        """Writes the large arrays, and gives what must go through the pipe."""
        large: list[memoryview] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= _SMALL:
                large.append(raw)
            return raw.nbytes < _SMALL

        stream = io.BytesIO()
        pickler = pickle.Pickler(stream, 5, buffer_callback=is_small)
        if tensor := getattr(sys.modules.get("torch"), "Tensor", None):
            pickler.dispatch_table = {**copyreg.dispatch_table, tensor: _reduce_tensor}
        pickler.dump(message)
        sizes, at = [raw.nbytes for raw in large], _HEADER
        if (end := at + sum(sizes)) > len(self._memory):
            os.ftruncate(self._file.fileno(), max(end + end // 4, os.fstat(self._file.fileno()).st_size))
            self._map()
        for raw in large:
            self._memory[at : at + raw.nbytes] = raw
            at += raw.nbytes
        return pickle.dumps((sizes, stream.getvalue()))

    def decode(self, data: bytes) -> Any:
        sizes, stream = pickle.loads(data)
        if _HEADER + sum(sizes) > len(self._memory):
            self._map()
        large, at = [], _HEADER
        for size in sizes:
            large.append(bytearray(self._memory[at : at + size]))
            at += size
        return pickle.loads(stream, buffers=large)

    def close(self) -> None:
        self.pipe.close()
        self._file.close()

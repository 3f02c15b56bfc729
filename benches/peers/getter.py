"""One pure-Python dataset, shuffled, in batches of 64, with a getter that is cheap, holds the GIL, or sleeps."""

import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import peer, shuffled

N, BATCH = 1_000_000, 64
CORES = len(os.sched_getaffinity(0))


def hold_gil() -> None:
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        sum(range(1000))


WORK: dict[str, Callable[[], None]] = {"cheap": lambda: None, "gil": hold_gil, "sleep": partial(time.sleep, 0.02)}


class Samples:
    def __init__(self, getter: str) -> None:
        self.rows, self.work = np.ones((N, 16), np.float32), WORK[getter]

    def __len__(self) -> int:
        return N

    def __getitem__(self, index: int) -> tuple[Any, int]:
        self.work()
        return self.rows[index], index % 10


def check(batch: Any) -> None:
    assert (batch[0].shape, batch[1].shape) == ((BATCH, 16), (BATCH,))


def size(batch: Any) -> int:
    return len(batch[1])


def with_torch(getter: str, data: Path, workers: int) -> Iterable[Any]:
    from torch.utils.data import DataLoader

    return DataLoader(Samples(getter), BATCH, sampler=shuffled(N), num_workers=workers)  # type: ignore[arg-type]


def with_batchline(getter: str, data: Path, **options: Any) -> Iterable[Any]:
    import batchline as bl

    return bl.from_dataset(Samples(getter), **options).shuffle().repeat().batch(BATCH).loader("torch")


PROCESSES = {"workers": CORES, "processes": True}
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "cheap": [{}, {"workers": CORES}, PROCESSES],
    "gil": [PROCESSES, {}],
    "sleep": [{}],
}
for name, settings in SETTINGS.items():
    peer(f"torch+{name}", {"workers": CORES})(partial(with_torch, name))
    peer(f"batchline-python+{name}", *settings)(partial(with_batchline, name))

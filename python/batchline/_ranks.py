"""Which rank this process is, and the collectives that a loader needs."""

import ctypes
import importlib
import os
import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from batchline import _native
from batchline.errors import ReadError

Sum: TypeAlias = Callable[[list[int]], list[int]]

_MINUTES_TO_WAIT = 30
"""As long as gloo waits by default."""


@dataclass(frozen=True)
class Ranks:
    rank: int
    world_size: int
    sum: Sum | None = None
    """Adds up numbers over the ranks, if there is a way to reach them."""


def find(given: tuple[int, int] | None, group: Any) -> Ranks:
    """The `given` rank and number of ranks, or else those of torch, of JAX or of the launcher."""
    if given is not None and given[1] == 1:
        return Ranks(*given)
    found = _of_torch(group) or _of_jax() or (Ranks(*given) if given else _of_launcher())
    return found if given in (None, (found.rank, found.world_size)) else Ranks(*given or ())


def are_told_later() -> bool:
    """Whether this process cannot know its rank yet. Lightning's launcher leaves that to `Trainer.fit`."""
    return "NODE_RANK" in os.environ and "LOCAL_RANK" in os.environ and "RANK" not in os.environ


def _of_torch(group: Any) -> Ranks | None:
    dist = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        if group is not None:
            raise ValueError("a `group` needs `torch.distributed` to be set up")
        return None
    group = dist.group.WORLD if group is None else group
    if (rank := dist.get_rank(group)) < 0:
        raise ValueError("this process is not a member of the `group`")
    world_size = dist.get_world_size(group)

    def sum(counts: list[int]) -> list[int]:
        if group not in _cpu_groups:
            _cpu_groups[group] = _CpuGroup(group.get_group_store(), rank, world_size)
        return _cpu_groups[group].sum(counts)

    return Ranks(rank, world_size, sum)


class _CpuGroup:
    """A group of our own, so that a vote neither waits for the GPU nor comes between the trainer's collectives.

    It is not made by `new_group`, whose calls all ranks must make in one order, also those that have no loader.
    """

    def __init__(self, store: Any, rank: int, world_size: int) -> None:
        dist = importlib.import_module("torch.distributed")
        # The store can outlive a restart of the ranks, and a `destroy_process_group`.
        store = dist.PrefixStore(f"batchline/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        number = (store.add("arrived", 1) - 1) // world_size
        _wait_until(lambda: store.add("arrived", 0) >= (number + 1) * world_size, longest_pause=0.05)
        self._group = dist.ProcessGroupGloo(dist.PrefixStore(str(number), store), rank, world_size)
        self._is_broken = False

    def sum(self, counts: list[int]) -> list[int]:
        import torch

        if self._is_broken:
            raise ReadError("the ranks are out of step, because an earlier vote failed or was interrupted")
        sums = torch.tensor(counts, dtype=torch.int64, device="cpu")
        work = self._group.allreduce([sums])
        try:
            _wait_until(work.is_completed, longest_pause=0.005)
            work.wait()
        except BaseException as error:
            self._is_broken = True
            # Freeing the group would wait for the other ranks, even at exit, so it is never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._group, work, sums)))
            if isinstance(error, RuntimeError):
                raise ReadError(f"another rank has died or cannot be reached: {error}") from error
            raise
        return sums.tolist()


_cpu_groups: weakref.WeakKeyDictionary[Any, _CpuGroup] = weakref.WeakKeyDictionary()


def _wait_until(is_done: Callable[[], bool], longest_pause: float) -> None:
    """Polls, because torch's own waits do not notice Ctrl-C."""
    pause, deadline = 1e-5, time.monotonic() + 60 * _MINUTES_TO_WAIT
    while not is_done():
        if time.monotonic() > deadline:
            raise ReadError(f"another rank has not reached this step in {_MINUTES_TO_WAIT} minutes")
        time.sleep(pause := min(pause * 1.25, longest_pause))


def _of_jax() -> Ranks | None:
    jax = sys.modules.get("jax")
    if jax is None or not jax.distributed.is_initialized():
        return None
    return Ranks(jax.process_index(), jax.process_count(), _sum_in_jax)


def _sum_in_jax(counts: list[int]) -> list[int]:
    from jax.experimental.multihost_utils import process_allgather

    # JAX would cut 64-bit numbers short, so they travel in halves.
    halves = np.array(process_allgather(np.array(counts, np.int64).view(np.uint32)))
    return list(halves.view(np.int64).sum(axis=0).tolist())


def _of_launcher() -> Ranks:
    rank, world_size = _native.launcher_rank()
    is_torchrun = all(name in os.environ for name in ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"))
    return Ranks(rank, world_size, partial(_sum_by_torchrun, rank, world_size) if is_torchrun else None)


@cache
def _torchrun_group(rank: int, world_size: int) -> _CpuGroup:
    """For a program that never calls `init_process_group`."""
    from torch.distributed.rendezvous import rendezvous

    store, _, _ = next(rendezvous("env://", rank, world_size))
    return _CpuGroup(store, rank, world_size)


def _sum_by_torchrun(rank: int, world_size: int, counts: list[int]) -> list[int]:
    return _torchrun_group(rank, world_size).sum(counts)


def gather(ranks: Ranks, sum: Sum, text: str) -> list[str]:
    """Every rank's text, through nothing but sums: each puts its own in its own place among zeros."""
    own = text.encode()
    # Seven bytes to a number keep it positive.
    words = [int.from_bytes(own[at : at + 7].ljust(7)) for at in range(0, len(own), 7)]
    sizes = sum([len(words) * (rank == ranks.rank) for rank in range(ranks.world_size)])
    ends = np.cumsum(sizes).tolist()
    all_words = sum([0] * (ends[ranks.rank] - len(words)) + words + [0] * (ends[-1] - ends[ranks.rank]))
    parts = (all_words[end - size : end] for size, end in zip(sizes, ends, strict=True))
    return [b"".join(int(word).to_bytes(7) for word in part).decode().rstrip() for part in parts]

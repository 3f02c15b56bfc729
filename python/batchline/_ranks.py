"""Which rank this process is, and the collectives that a loader needs."""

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

Sum: TypeAlias = Callable[[list[int]], list[int]]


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


def _of_torch(group: Any) -> Ranks | None:
    dist = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        if group is not None:
            raise ValueError("a `group` needs `torch.distributed` to be set up")
        return None
    group = dist.group.WORLD if group is None else group
    return Ranks(
        dist.get_rank(group), dist.get_world_size(group), lambda counts: _all_reduce(_cpu_group(group), counts)
    )


_cpu_groups: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _cpu_group(group: Any) -> Any:
    """A group of our own, so that a vote neither waits for the GPU nor comes between the trainer's collectives."""
    import torch.distributed as dist

    if group not in _cpu_groups:
        members = dist.get_process_group_ranks(group)
        is_part = len(members) < dist.get_world_size()
        _cpu_groups[group] = dist.new_group(members, backend="gloo", use_local_synchronization=is_part)
    return _cpu_groups[group]


def _all_reduce(group: Any, counts: list[int]) -> list[int]:
    import torch

    sums = np.array(counts, np.int64)
    work, pause = group.allreduce([torch.from_numpy(sums)]), 1e-5
    # Its `wait` would not notice Ctrl-C.
    while not work.is_completed():
        time.sleep(pause := min(pause * 1.25, 0.005))
    work.wait()
    return list(sums.tolist())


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
def _torchrun_group(rank: int, world_size: int) -> Any:
    """For a program that never calls `init_process_group`."""
    import torch.distributed as dist

    store, _, _ = next(dist.rendezvous("env://", rank, world_size))
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return dist.ProcessGroupGloo(dist.PrefixStore(f"batchline/{attempt}", store), rank, world_size)


def _sum_by_torchrun(rank: int, world_size: int, counts: list[int]) -> list[int]:
    return _all_reduce(_torchrun_group(rank, world_size), counts)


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

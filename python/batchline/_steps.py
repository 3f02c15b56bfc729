"""Telling the fillers of a step, whatever shape its batch has."""

from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, SupportsIndex

import numpy as np


class TupleBatch(tuple[Any, ...]):
    """A step whose samples are tuples. It unpacks as they do, and also has `batch["valid"]` or `batch.valid`."""

    valid: Any
    """A bool for each row, which is false for a filler."""
    _names: tuple[str, ...] = ()

    def __new__(cls, parts: Iterable[Any], valid: Any = None, names: tuple[str, ...] = ()) -> "TupleBatch":
        # Libraries rebuild a tuple as `type(batch)(parts)`, so each batch has a class of its own that holds the rest.
        own = cls if valid is None else type("TupleBatch", (TupleBatch,), {"valid": valid, "_names": names})
        batch: TupleBatch = tuple.__new__(own, parts)
        batch.__dict__.update(zip(batch._names, batch, strict=False))
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return TupleBatch, (tuple(self), self.valid, self._names)

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)

    def to(self, *args: Any, **kwargs: Any) -> "TupleBatch":
        """The batch with `to` called on each tensor. Lightning and Accelerate move it by this."""
        moved: TupleBatch = map_leaves(lambda it: it.to(*args, **kwargs) if hasattr(it, "to") else it, self)
        return moved


def map_leaves(function: Callable[[Any], Any], batch: Any) -> Any:
    """The same dicts, lists, tuples and dataclasses, with `function` of all else that they hold.

    An object with a `to` of its own, such as torch's `PackedSequence`, knows best what to move, and is not entered.
    """
    if type(batch) is dict:
        return {name: map_leaves(function, part) for name, part in batch.items()}
    if isinstance(batch, TupleBatch):
        return TupleBatch(map_leaves(function, list(batch)), function(batch.valid), batch._names)
    if isinstance(batch, Mapping):
        return _updated(batch, {name: map_leaves(function, part) for name, part in batch.items()})
    if hasattr(batch, "to") or isinstance(batch, np.ndarray):
        return function(batch)
    if isinstance(batch, list | tuple):
        parts = [map_leaves(function, part) for part in batch]
        return parts if isinstance(batch, list) else getattr(batch, "_make", tuple)(parts)
    if is_dataclass(batch) and not isinstance(batch, type):
        batch = copy(batch)
        for field in fields(batch):
            object.__setattr__(batch, field.name, map_leaves(function, getattr(batch, field.name)))
        return batch
    return function(batch)


def _updated(batch: Mapping[Any, Any], parts: dict[Any, Any]) -> Any:
    if not isinstance(batch, dict | UserDict):
        return {**batch, **parts}
    batch = copy(batch)
    for name, part in parts.items():
        batch[name] = part
    return batch


def with_valid(batch: Any, valid: Any) -> Any:
    if isinstance(batch, Mapping):
        if "valid" in batch:
            raise ValueError('the batch has a field "valid", which is where a step tells its fillers: rename it')
        return _updated(batch, {"valid": valid})
    if isinstance(batch, tuple) or (isinstance(batch, list) and all(hasattr(part, "shape") for part in batch)):
        return TupleBatch(batch, valid, getattr(batch, "_fields", ()))
    return {"data": batch, "valid": valid}


@dataclass(frozen=True)
class CollateStep:
    """Makes a step with a user's collator."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, step: tuple[list[Any], Any]) -> Any:
        batch, are_tuples = self.collate(step[0]), isinstance(step[0][0], tuple | list)
        # torch's collator makes a list of the places of a tuple.
        return with_valid(tuple(batch) if are_tuples and isinstance(batch, list) else batch, step[1])


def of_batches(step: tuple[list[Any], Any]) -> list[Any]:
    """A step whose samples are batches already. All rows of a filler are false."""
    return [with_valid(batch, np.full(_rows(batch), is_real)) for batch, is_real in zip(*step, strict=True)]


def _rows(batch: Any) -> int:
    while isinstance(batch, Mapping | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    return len(batch) if hasattr(batch, "__len__") else 1

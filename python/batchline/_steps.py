"""Telling the fillers of a step, whatever shape its batch has."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex

import numpy as np


class TupleBatch(tuple[Any, ...]):
    """A step whose samples are tuples. It unpacks as they do, and also has `batch["valid"]` or `batch.valid`."""

    valid: Any
    """A bool for each row, which is false for a filler."""

    def __new__(cls, parts: Iterable[Any], valid: Any, names: tuple[str, ...] = ()) -> Self:
        batch = super().__new__(cls, parts)
        batch.__dict__.update(zip(names, batch, strict=False), valid=valid, _names=names)
        return batch

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self), self.valid, self.__dict__["_names"]

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        return self.__dict__[key] if isinstance(key, str) else super().__getitem__(key)

    def to(self, *args: Any, **kwargs: Any) -> "TupleBatch":
        """The batch with `to` called on each tensor. Lightning and Accelerate move it by this."""
        moved: TupleBatch = map_leaves(lambda it: it.to(*args, **kwargs) if hasattr(it, "to") else it, self)
        return moved


def map_leaves(function: Callable[[Any], Any], batch: Any) -> Any:
    """The same dicts, lists and tuples, with `function` of all else that they hold."""
    if type(batch) is dict:
        return {name: map_leaves(function, part) for name, part in batch.items()}
    if not isinstance(batch, list | tuple | Mapping):
        return function(batch)
    if isinstance(batch, Mapping):
        return {name: map_leaves(function, part) for name, part in batch.items()}
    parts = [map_leaves(function, part) for part in batch]
    if isinstance(batch, TupleBatch):
        return TupleBatch(parts, function(batch.valid), batch.__dict__["_names"])
    return parts if isinstance(batch, list) else getattr(batch, "_make", tuple)(parts)


def with_valid(batch: Any, valid: Any) -> Any:
    if isinstance(batch, Mapping):
        if "valid" in batch:
            raise ValueError('the batch has a field "valid", which is where a step tells its fillers: rename it')
        return {**batch, "valid": valid}
    if isinstance(batch, tuple) or (isinstance(batch, list) and all(hasattr(part, "shape") for part in batch)):
        return TupleBatch(batch, valid, getattr(batch, "_fields", ()))
    return {"data": batch, "valid": valid}


@dataclass(frozen=True)
class CollateStep:
    """Makes a step with a user's collator."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, step: tuple[list[Any], Any]) -> Any:
        return with_valid(self.collate(step[0]), step[1])


def of_batches(step: tuple[list[Any], Any]) -> list[Any]:
    """A step whose samples are batches already. All rows of a filler are false."""
    return [with_valid(batch, np.full(_rows(batch), is_real)) for batch, is_real in zip(*step, strict=True)]


def _rows(batch: Any) -> int:
    while isinstance(batch, Mapping | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    return len(batch) if hasattr(batch, "__len__") else 1

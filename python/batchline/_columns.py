"""Many small arrays as one, for their way to another process. Each by itself takes several microseconds to pickle."""

import sys
from typing import Any

import numpy as np

_SMALL = 16 << 10
_DEPTH = 4


class Call:
    """It unpickles as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def in_columns(rows: list[Any], depth: int = 0) -> Any:
    """What unpickles as this list. Arrays of one shape and type are stacked, also inside dicts and tuples."""
    if len(rows) < 4 or depth > _DEPTH or len(set(map(type, rows))) > 1:
        return rows
    first, kind = rows[0], type(rows[0])
    if kind is np.ndarray and first.ndim and first.nbytes < _SMALL and first.dtype.kind in "biuf":
        if len({(row.shape, row.dtype) for row in rows}) == 1:
            return Call(list, np.array(rows, first.dtype))
    elif (torch := sys.modules.get("torch")) and kind is torch.Tensor:
        forms = {(row.shape, row.dtype, row.layout, row.is_cpu, row.requires_grad) for row in rows}
        if forms == {(first.shape, first.dtype, torch.strided, True, False)} and first.nbytes < _SMALL:
            return Call(list, torch.stack(rows))
    elif kind is tuple and first and len(set(map(len, rows))) == 1:
        return Call(_tuples, [in_columns(list(column), depth + 1) for column in zip(*rows, strict=True)])
    elif kind is dict and first and len(set(map(tuple, rows))) == 1:
        columns = zip(*map(dict.values, rows), strict=True)
        return Call(_dicts, tuple(first), [in_columns(list(column), depth + 1) for column in columns])
    return rows


def _tuples(columns: list[list[Any]]) -> list[Any]:
    return list(zip(*columns, strict=True))


def _dicts(names: tuple[Any, ...], columns: list[list[Any]]) -> list[Any]:
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

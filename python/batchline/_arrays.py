"""NumPy arrays of native memory, and the arrays of any framework as plain NumPy ones."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from batchline import _native


def bfloat16(memory: Any) -> Any:
    try:
        import ml_dtypes
    except ImportError:
        raise ValueError("NumPy has no bfloat16: install ml_dtypes, or use `framework='torch'`") from None
    return np.asarray(memory).view(ml_dtypes.bfloat16)


NUMPY = _native.Output(np.asarray, bfloat16, None, False, True)


def plain(value: Any) -> dict[Any, Any] | tuple[Any, tuple[int, ...], bool] | None:
    """A mapping as a dict, or an array as its values in one row, its shape and whether it holds bfloat16."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        is_bfloat16 = value.dtype == torch.bfloat16
        array = (value.view(torch.int16) if is_bfloat16 else value).numpy(force=True)
    elif isinstance(value, Mapping):
        return dict(value)
    elif isinstance(value, np.ndarray | np.generic) or hasattr(value, "__dlpack__"):
        array = np.asarray(value)
        # A dtype's name is slow to make.
        is_bfloat16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"
        array = array.view(np.int16) if is_bfloat16 else array
    else:
        return None
    if array.dtype.kind not in "biuf":
        return None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.ravel(), array.shape, is_bfloat16

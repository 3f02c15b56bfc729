"""Batches as the arrays of NumPy, torch or JAX, and on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batchline import _arrays, _checks, _native
from batchline._steps import map_leaves


@dataclass(frozen=True)
class Delivery:
    """How items reach the trainer."""

    output: _native.Output
    upload: Callable[[Any], Any] | None = None
    """It runs on a thread of its own, ahead of the step."""
    hand_over: Callable[[Any], Any] | None = None
    """It runs on the trainer's thread."""


def delivery(framework: str, device: Any) -> Delivery:
    match _checks.choice("framework", framework, "numpy", "torch", "jax"):
        case "torch":
            return _torch(device)
        case "jax":
            return _jax(device)
    if device not in (None, "cpu"):
        raise ValueError(f"NumPy's arrays cannot be on {device!r}: choose the framework 'torch' or 'jax'")
    return Delivery(_arrays.NUMPY)


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind in "biufc" or value.dtype.name == "bfloat16")


def _torch(device: Any) -> Delivery:
    import torch
    from torch.utils.dlpack import from_dlpack

    from_numpy = torch.from_numpy

    def tensor(value: Any) -> Any:
        if not _is_numbers(value):
            return value
        if not (value.flags.writeable and value.dtype.isnative and min(value.strides, default=0) >= 0):
            value = np.array(value, value.dtype.newbyteorder("="), order="C")
        return from_numpy(value.view(np.int16)).view(torch.bfloat16) if value.dtype.kind == "V" else from_numpy(value)

    output = _native.Output(from_dlpack, None, partial(map_leaves, tensor), False, False)
    if not isinstance(device, str | int | torch.device | None):
        raise _checks.wrong_type("device", "a torch.device or its name", device)
    try:
        target = torch.device("cpu" if device is None else device)
        # That also gives "cuda" the index of the calling thread's device.
        target = torch.empty(0, device=target).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"torch cannot use the device {device!r}: {error}") from error
    if target.type == "cpu":
        return Delivery(output)
    if target.type == "cuda":
        cuda = _Cuda(target)
        return Delivery(output, cuda.upload, cuda.hand_over)
    return Delivery(output, partial(map_leaves, lambda it: it.to(target) if hasattr(it, "to") else it))


class _Cuda:
    """Copies batches on a side stream, so that the copy of one overlaps the step on the one before."""

    def __init__(self, device: Any) -> None:
        import torch

        self._torch, self._device = torch, device
        self._stream = torch.cuda.Stream(device)

    def upload(self, batch: Any) -> tuple[Any, list[Any], Any]:
        copies = []

        def copy(value: Any) -> Any:
            if not isinstance(value, self._torch.Tensor):
                return value
            # torch keeps pinned buffers, and gives one out again when the copy from it is over.
            copies.append((value.pin_memory() if value.is_cpu else value).to(self._device, non_blocking=True))
            return copies[-1]

        with self._torch.cuda.device(self._device), self._torch.cuda.stream(self._stream):
            return map_leaves(copy, batch), copies, self._stream.record_event()

    def hand_over(self, uploaded: tuple[Any, list[Any], Any]) -> Any:
        batch, copies, copied = uploaded
        stream = self._torch.cuda.current_stream(self._device)
        stream.wait_event(copied)
        for tensor in copies:
            # Or its memory could go to the next copy while the step still reads it.
            tensor.record_stream(stream)
        # The tensors inside any other object cannot be reached, so that is moved on the trainer's stream.
        return map_leaves(self._move_other, batch)

    def _move_other(self, value: Any) -> Any:
        return value.to(self._device) if hasattr(value, "to") and not isinstance(value, self._torch.Tensor) else value


def _jax(device: Any) -> Delivery:
    import jax

    if isinstance(device, str):
        try:
            device = jax.local_devices(backend=device)[0]
        except RuntimeError as error:
            raise ValueError(f"JAX cannot use the device {device!r}: {error}") from error
    elif not isinstance(device, jax.Device | jax.sharding.Sharding | None):
        raise _checks.wrong_type("device", "a jax.Device, a Sharding or the name of a platform", device)

    def put(value: Any) -> Any:
        if not _is_numbers(value):
            if isinstance(value, jax.Array) or not hasattr(value, "__dlpack__"):
                return value
            value = np.from_dlpack(value)
        value = _narrowed(value, jax.dtypes.canonicalize_dtype(value.dtype))
        if isinstance(device, jax.sharding.Sharding):
            return jax.make_array_from_process_local_data(device, value)
        return jax.device_put(value, device, may_alias=True)

    return Delivery(_native.Output(np.asarray, _arrays.bfloat16, None, True, False), partial(map_leaves, put))


def _narrowed(array: Any, dtype: Any) -> Any:
    """JAX has 32-bit numbers unless it is told otherwise, and would wrap a larger integer round with no warning."""
    narrow = array.astype(dtype, copy=False)
    if narrow is not array and array.dtype.kind in "iu" and not np.array_equal(narrow, array):
        raise ValueError(f"an integer in the batch does not fit JAX's {dtype}: set `jax_enable_x64`")
    return narrow

import contextlib
import dataclasses
import gc
from collections import UserDict

import batchline as bl
import numpy as np
import pytest

rows = bl.from_dataset([{"x": np.full(5000, n, np.float32), "n": n, "name": "a"} for n in range(8)])


def noting(addresses):
    def note(batch):
        addresses.append(batch["x"].ctypes.data)
        return batch

    return rows.batch(4).map(note, workers=1)


def test_numpy_takes_the_native_memory_over():
    batch = next(iter(rows.batch(4).loader()))["x"]
    gc.collect()
    assert type(memoryview(batch.base).obj).__name__ == "Memory"
    assert (batch.flags.writeable, batch.flags.c_contiguous, batch.ctypes.data % 64) == (True, True, 0)
    assert np.from_dlpack(batch).ctypes.data == batch.ctypes.data
    assert batch.sum() == 5000 * 6


def test_a_batch_that_is_kept_is_never_written_again():
    kept = list(rows.epochs(50).batch(4).loader("torch"))
    assert [batch["x"].sum().item() for batch in kept] == [5000 * 6, 5000 * 22] * 50


def test_torch_gets_the_same_memory():
    import torch

    addresses = []
    batches = list(noting(addresses).loader("torch"))
    assert [batch["x"].data_ptr() for batch in batches] == addresses
    assert (batches[1]["n"].dtype, batches[1]["n"].tolist(), batches[1]["name"]) == (
        torch.int64,
        [4, 5, 6, 7],
        ["a"] * 4,
    )


@pytest.mark.parametrize(
    "dtype",
    ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float16", "float32", "float64"],
)
def test_torch_gets_each_type_and_shape(dtype):
    sample = {"full": np.eye(2, 3, 1, dtype), "empty": np.zeros((0, 2), dtype), "scalar": np.ones((), dtype)}
    (batch,) = bl.from_dataset([sample]).select(*sample).loader("torch")
    for name, tensor in batch.items():
        np.testing.assert_array_equal(tensor.numpy(), sample[name], strict=True)


def test_jax_gets_the_same_memory():
    import jax

    addresses = []
    batches = list(noting(addresses).loader("jax"))
    assert [batch["x"].unsafe_buffer_pointer() for batch in batches] == addresses
    assert isinstance(batches[1]["n"], jax.Array)
    assert batches[1]["n"].tolist() == [4, 5, 6, 7]


def test_jax_takes_a_batch_through_dlpack():
    import jax

    batch = next(iter(rows.batch(4).loader()))["x"]
    assert jax.dlpack.from_dlpack(batch, copy=False).unsafe_buffer_pointer() == batch.ctypes.data


def test_an_integer_too_large_for_jax_is_an_error():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        list(bl.from_dataset([2**40]).batch(1).loader("jax"))


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_bfloat16_keeps_its_type(framework):
    import torch

    (batch,) = bl.from_dataset([torch.tensor([1.5, -2], dtype=torch.bfloat16)]).batch(1).loader(framework)
    assert ("bfloat16" in str(batch.dtype), batch.tolist()) == (True, [[1.5, -2]])


def test_what_a_callable_returns_becomes_tensors_too():
    import torch

    frozen = np.broadcast_to(np.float32(1), (2,))
    (batch,) = bl.from_dataset(range(1)).map(lambda _: {"a": [np.arange(3)[::-1], frozen]}).loader("torch")
    assert [(type(part), part.tolist()) for part in batch["a"]] == [(torch.Tensor, [2, 1, 0]), (torch.Tensor, [1, 1])]


def test_a_batch_is_moved_to_its_device_and_the_state_stays_with_the_trainer():
    loader = bl.from_dataset([(n, "a") for n in range(8)]).distribute(2).loader("torch", "meta")
    numbers, names = step = next(iter(loader))
    assert (numbers.device.type, step.valid.device.type, names) == ("meta", "meta", ["a", "a"])
    assert loader.checkpoint().steps == 1


def test_the_trainers_stream_waits_for_a_copy_from_pinned_memory(monkeypatch):
    """With stand-ins for CUDA, this checks only the order of the calls."""
    import torch

    calls = []

    class Stream:
        def __init__(self, device=None, name="side"):
            self.name = name

        def record_event(self):
            calls.append("event")
            return "copied"

        def wait_event(self, event):
            calls.append(f"{self.name} waits until {event}")

    @contextlib.contextmanager
    def on(stream):
        calls.append(f"on {stream.name}")
        yield

    monkeypatch.setattr(torch, "empty", lambda *_, device: type("Empty", (), {"device": device}))
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", on)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Stream(name="main"))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda it: calls.append("pin") or it)
    monkeypatch.setattr(torch.Tensor, "to", lambda it, to, non_blocking: calls.append(f"{to} {non_blocking}") or it)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda it, stream: calls.append(f"used by {stream.name}"))
    assert [batch.tolist() for batch in bl.from_dataset(range(2)).batch(2).loader("torch", "cuda:1")] == [[0, 1]]
    assert calls == ["on side", "pin", "cuda:1 True", "event", "main waits until copied", "used by main"]


def test_batches_reach_a_gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    sums = [batch["x"].sum() for batch in rows.epochs(100).batch(4).loader("torch", "cuda")]
    assert [(total.is_cuda, total.item()) for total in sums] == [(True, 5000 * 6), (True, 5000 * 22)] * 100


def test_what_a_collator_makes_keeps_its_class_on_a_device():
    import torch

    @dataclasses.dataclass(frozen=True)
    class Batch:
        packed: object
        named: object

    def collate(_):
        return Batch(torch.nn.utils.rnn.pack_sequence([torch.ones(2)]), UserDict(x=np.ones(1)))

    (batch,) = rows.batch(8, collate=collate).loader("torch", "meta")
    assert (batch.packed.data.is_meta, batch.packed.batch_sizes.is_cpu) == (True, True)
    assert (type(batch.named), batch.named["x"].is_meta) == (UserDict, True)

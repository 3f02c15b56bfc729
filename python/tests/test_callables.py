import asyncio
import multiprocessing
import os
import signal
import threading
import time
import traceback
from functools import partial

import batchline as bl
import numpy as np
import pytest
from support import items


class Odd(Exception):
    def __init__(self, number, *, reason):
        super().__init__(f"{number} is {reason}")
        self.number = number


def draw(n, rng):
    return n, int(rng.integers(2**62))


def picky(doc):
    if doc["id"] == 57:
        raise Odd(57, reason="odd")
    return doc["id"]


async def awaited(f, *arguments):
    await asyncio.sleep(0)
    return f(*arguments)


WAYS = {
    "one thread": lambda f: (f, {"workers": 1}),
    "threads": lambda f: (f, {"workers": 4}),
    "processes": lambda f: (f, {"workers": 2, "processes": True}),
    "spawned": lambda f: (f, {"workers": 1, "processes": "spawn"}),
    "coroutines": lambda f: (partial(awaited, f), {}),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@each_way
def test_the_order_and_the_seeds_are_the_same_each_way(way):
    def run(f, options):
        return items(bl.from_dataset(range(300)).shuffle().map_seeded(f, **options).epochs(2).seed(5))

    pairs = run(*way(draw))
    assert [n for n, _ in pairs] == items(bl.from_dataset(range(300)).shuffle().epochs(2).seed(5))
    assert len({drawn for _, drawn in pairs}) == 600
    assert pairs == run(draw, {})


@each_way
def test_an_exception_keeps_its_type_and_traceback_and_names_the_record(corpus, way):
    f, options = way(picky)
    pipeline = bl.read(corpus).map(f, **options)
    batches = iter(pipeline.loader())
    assert [next(batches) for _ in range(57)] == list(range(57))
    with pytest.raises(Odd, match="57 is odd") as raised:
        next(batches)
    assert raised.value.number == 57
    assert raised.value.__notes__ == [f'batchline: at {corpus / "1.jsonl"}, line 8, stage "map"']
    assert "in picky" in "".join(traceback.format_exception(raised.value))
    assert list(batches) == list(range(58, 200))
    assert len(items(pipeline.skip_errors(1))) == 199


def test_too_many_bad_records_end_the_stream(corpus):
    with pytest.raises(bl.TooManyErrors, match="line 8"):
        items(bl.read(corpus).map(picky).skip_errors(0))


def test_stop_iteration_does_not_pass_for_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        items(bl.from_dataset(range(3)).map(lambda n: next(iter([]))))


def test_an_exit_cannot_be_skipped():
    with pytest.raises(SystemExit):
        items(bl.from_dataset(range(3)).map(lambda n: exit(3)).skip_errors(9))


def test_a_callable_gets_what_the_one_before_returned():
    torch = pytest.importorskip("torch")

    seen = []
    tensors = bl.from_dataset(range(2)).map(lambda n: torch.tensor([n]))
    assert items(tensors.filter(lambda it: seen.append(type(it)) or True).batch(2)) == [[[0], [1]]]
    assert seen == [torch.Tensor] * 2


def test_threads_overlap_and_keep_their_locals():
    together, local, opened = threading.Barrier(3, timeout=60), threading.local(), []

    def read(n):
        if not hasattr(local, "file"):
            local.file = n
            opened.append(n)
            together.wait()
        return n

    assert items(bl.from_dataset(range(5000)).map(read, workers=3)) == list(range(5000))
    assert len(opened) == 3


def test_calls_that_wait_get_more_threads_by_default():
    threads = set()

    def wait(n):
        threads.add(threading.get_ident())
        time.sleep(0.02 * (len(threads) < 8))
        return n

    assert items(bl.from_dataset(range(2000)).map(wait)) == list(range(2000))
    assert len(threads) >= 8


def test_an_async_getter_runs_concurrently_on_the_consumers_loop():
    async def main():
        together = asyncio.Barrier(4)

        class Slow:
            def __len__(self):
                return 8

            async def __getitem__(self, index):
                await together.wait()
                return {"n": index}

        return [step["n"].tolist() async for step in bl.from_dataset(Slow()).distribute(4).loader()]

    assert asyncio.run(main()) == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_large_arrays_and_tensors_cross_processes():
    torch = pytest.importorskip("torch")

    def enlarge(n):
        return np.full((n + 1, 9000), n, np.float32), torch.full((2, 5000), n).T

    loader = bl.from_dataset(range(40)).map(enlarge, 2, "fork").map(lambda pair: pair, 1, "fork").loader()
    for n, (array, tensor) in enumerate(list(loader)):
        assert np.array_equal(array, np.full((n + 1, 9000), n))
        assert array.flags.writeable
        assert torch.equal(tensor, torch.full((5000, 2), n))
    assert n == 39
    assert multiprocessing.active_children() == []


def test_workers_do_not_repeat_each_others_global_draws():
    np.random.seed(0)
    assert len(set(items(bl.from_dataset(range(200)).map(lambda _: np.random.rand(), 2, "fork")))) == 200


@pytest.mark.parametrize("workers", [1, 3])
def test_a_worker_that_dies_names_the_record(corpus, workers):
    def crash(doc):
        if doc["id"] == 157:
            os.kill(os.getpid(), signal.SIGKILL)
        return doc["id"]

    seen = []
    with pytest.raises(bl.ReadError, match=r"(?s)worker process \d+ was killed.*3\.jsonl, line 8"):
        seen.extend(bl.read(corpus).map(crash, workers, "fork").skip_errors(9).loader())
    assert seen == list(range(157))
    assert multiprocessing.active_children() == []


def test_what_does_not_pickle_is_a_clear_error():
    with pytest.raises(TypeError, match="must pickle"):
        items(bl.from_dataset(range(3)).map(lambda n: threading.Lock(), 1, "fork"))
    with pytest.raises(TypeError, match="top of a module"):
        items(bl.from_dataset(range(3)).map(lambda n: n, 1, "spawn"))


def test_a_dropped_loader_ends_its_workers():
    loader = bl.from_dataset(range(9)).repeat().map(abs, 2, "fork").loader()
    next(iter(loader))
    assert len(multiprocessing.active_children()) == 2
    del loader
    assert multiprocessing.active_children() == []

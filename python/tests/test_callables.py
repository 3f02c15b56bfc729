import asyncio
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import threading
import time
import traceback
import weakref
from functools import partial

import batchline as bl
import numpy as np
import pytest
from support import items, plain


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


@pytest.mark.parametrize("is_dataset", [False, True])
def test_calls_that_wait_get_more_threads_by_default(is_dataset):
    threads = set()

    def wait(n):
        threads.add(threading.get_ident())
        time.sleep(0.02 * (len(threads) < 8))
        return n

    waiting = type("Waiting", (), {"__len__": lambda _: 2000, "__getitem__": staticmethod(wait)})()
    assert items(bl.from_dataset(waiting) if is_dataset else bl.from_dataset(range(2000)).map(wait)) == list(
        range(2000)
    )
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


@pytest.mark.parametrize("first", [0, 300])
def test_global_draws_in_processes_belong_to_the_record(first):
    def draws(n):
        torch = sys.modules.get("torch")
        return (random.random(), np.random.rand(), torch.rand(()).item() if torch else 0) if n >= first else None

    def pipeline(workers):
        return bl.from_dataset(range(400)).map(draws, workers, "fork").epochs(2)

    whole, loader = items(pipeline(1)), pipeline(3).loader()
    assert len({draw[1] for draw in whole if draw}) == 2 * (400 - first)
    assert [plain(draw) for draw in itertools.islice(loader, 350)] == whole[:350]
    resumed = pipeline(2).loader()
    resumed.load_state_dict(loader.state_dict())
    assert [plain(draw) for draw in resumed] == whole[350:]
    assert items(pipeline(1).seed(1)) != whole
    loader.close()


class Seeking:
    def __init__(self, path, opens_early):
        self.path, self.file = path, open(path, "rb", 0) if opens_early else None  # noqa: SIM115

    def __len__(self):
        return 60

    def __getitem__(self, index):
        self.file = self.file or open(self.path, "rb", 0)  # noqa: SIM115
        self.file.seek(index)
        time.sleep(0.005)
        return self.file.read(1)[0]


@pytest.mark.parametrize("opens_early", [False, True])
@pytest.mark.parametrize("options", [{}, {"workers": 3, "processes": "fork"}])
def test_a_dataset_may_seek_in_one_file(tmp_path, opens_early, options):
    (tmp_path / "bytes").write_bytes(bytes(range(60)))
    assert items(bl.from_dataset(Seeking(tmp_path / "bytes", opens_early), **options)) == list(range(60))


def test_subsets_and_passes_take_turns_in_one_dataset(tmp_path):
    class Subset:
        def __init__(self, first):
            self.inner, self.first = [{"nested": whole}], first

        def __len__(self):
            return 30

        def __getitem__(self, index):
            return self.inner[0]["nested"][self.first + index]

    (tmp_path / "bytes").write_bytes(bytes(range(60)))
    whole = Seeking(tmp_path / "bytes", True)
    loader = bl.mix({str(first): (1, bl.from_dataset(Subset(first))) for first in (0, 30)}, "all_end").loader()
    next(iter(loader))
    assert sorted(loader) == list(range(60))


class Keeping(list):
    def __init__(self, first):
        super().__init__(range(200))
        self.first = first

    def __getitem__(self, index):
        if index >= self.first:
            self.shard = bytes([index])
        time.sleep(0.005)
        return self.shard[0] if index >= self.first else index


def test_a_dataset_may_keep_the_shard_that_it_last_read():
    assert items(bl.from_dataset(Keeping(0))) == list(range(200))


def test_a_dataset_that_begins_to_keep_something_late_is_right_or_an_error():
    with contextlib.suppress(bl.SetupError):
        assert items(bl.from_dataset(Keeping(100)).skip_errors(9)) == list(range(200))


def test_a_predicates_answer_need_not_pickle():
    assert items(bl.from_dataset(["a", "b"]).filter(re.compile("b").search, 1, "fork")) == ["b"]


def test_a_coroutine_that_nobody_awaits_is_an_error():
    with pytest.raises(TypeError, match="async def"):
        items(bl.from_dataset(range(3)).filter(lambda n: awaited(bool, n)).skip_errors(9))


@pytest.mark.parametrize("processes", [False, "fork"])
def test_a_loader_that_its_callable_refers_to_is_collected(processes):
    class Owner:
        def __init__(self):
            self.loader = bl.from_dataset(range(9)).map(self.same, 1, processes).loader()

        def same(self, n):
            return n

    owner = Owner()
    next(iter(owner.loader))
    owner = weakref.ref(owner)
    # A call that is under way holds it.
    while owner() is not None:
        gc.collect()
    assert multiprocessing.active_children() == []


def test_a_worker_that_dies_in_a_bulk_read_names_the_record():
    class Bulk(list):
        def __getitems__(self, indices):
            return os._exit(7) if 3777 in indices else indices

    with pytest.raises(bl.ReadError, match=r"(?s)exited with code 7.*index 3777"):
        items(bl.from_dataset(Bulk(range(5000)), 2, "fork"))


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


def test_small_results_cross_processes_as_they_are():
    def sample(n):
        ragged = np.arange(n % 2)
        return {
            "x": (np.full(2, n, np.uint16), ragged),
            "n": n,
            "scalar": np.array(n),
            **({"odd": 1} if n == 900 else {}),
        }

    def shown(pipeline):
        return [repr(item) for item in pipeline.loader()]

    assert shown(bl.from_dataset(range(2000)).map(sample, 2, "fork")) == [repr(sample(n)) for n in range(2000)]

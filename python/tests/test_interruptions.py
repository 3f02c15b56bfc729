"""Loops that end early, and what a state then stands for."""

import asyncio
import itertools

import batchline as bl
import pytest
from support import plain


@pytest.mark.parametrize("stage", ["batch", "distribute"])
def test_a_state_from_after_an_exception_reads_that_record_again(stage):
    class Flaky(list):
        is_down = True

        def __getitem__(self, index):
            if index == 3 and self.is_down:
                raise OSError("down")
            return {"n": index}

    data = Flaky(range(6))
    first, second = (getattr(bl.from_dataset(data), stage)(2).loader() for _ in range(2))
    with pytest.raises(OSError, match="down"):
        list(first)
    data.is_down = False
    second.load_state_dict(first.state_dict())
    assert [plain(batch["n"]) for batch in second] == [[2, 3], [4, 5]]


def test_a_loader_with_no_end_moves_to_a_new_event_loop():
    async def same(n):
        return n

    async def two():
        batches = aiter(loader)
        return [await anext(batches), await anext(batches)]

    loader = bl.from_dataset(range(9)).repeat().map(same).loader()
    assert [asyncio.run(two()), asyncio.run(two())] == [[0, 1], [2, 3]]


def test_a_first_look_at_one_batch_uses_up_nothing():
    pipeline = bl.from_dataset(range(10)).shuffle().seed(42)
    order, loader = [2, 6, 1, 4, 8, 3, 0, 7, 9, 5], pipeline.loader()
    assert next(iter(loader)) == 2
    assert list(itertools.islice(loader, 4)) == order[:4]
    resumed = pipeline.loader()
    resumed.load_state_dict(loader.state_dict())
    assert next(iter(resumed)) == 8
    assert list(resumed) == order[4:]
    again, seen = pipeline.loader(), []
    again.load_state_dict(loader.state_dict())
    next(iter(again))
    for epoch in range(2):
        again.set_epoch(epoch)
        seen.append(len(list(again)))
    assert seen == [6, 10]
    assert len({next(iter(resumed)) for _ in range(30)}) > 5


@pytest.mark.parametrize(
    "move", [lambda it: it.set_epoch(1), lambda it: it.load_state_dict(it.state_dict()), bl.Loader.close]
)
def test_an_iterator_ends_when_its_loader_moves(move):
    loader = bl.from_dataset(range(9)).loader()
    batches = iter(loader)
    loader.set_epoch(0)
    assert (next(batches), loader.checkpoint().steps) == (0, 1)
    move(loader)
    with pytest.raises(RuntimeError, match="again"):
        next(batches)


def test_no_two_loops_share_a_pass():
    numbers = bl.from_dataset(range(20)).shuffle()
    loader, seen = numbers.epochs(2).loader(), []
    for epoch in range(2):
        loader.set_epoch(epoch)
        seen += loader
    seen += loader
    assert (seen, loader.epoch) == (list(numbers.epochs(6).loader()), 2)

"""Loops that end early, and what a state then stands for."""

import asyncio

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

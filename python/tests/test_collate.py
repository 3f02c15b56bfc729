import pickle
from collections import UserDict, namedtuple

import batchline as bl
import numpy as np
import pytest
from support import items, plain

Pair = namedtuple("Pair", ["x", "y"])


def batch_of(samples, **options):
    (batch,) = bl.from_dataset(samples).batch(len(samples), **options).loader()
    return batch


@pytest.mark.parametrize(
    ("samples", "dtype"),
    [
        ([1, 2], np.int64),
        ([1, 2.5], np.float64),
        ([True, False], np.bool_),
        ([1, 2**63], np.uint64),
        ([np.float32(1), np.float32(2)], np.float32),
        ([[1, 2], [3, 4]], np.int64),
        ([[[1.5]], [[2]]], np.float64),
        ([np.eye(2, dtype=np.float16)] * 2, np.float16),
        ([np.arange(6, dtype=np.uint8).reshape(2, 3).T] * 2, np.uint8),
        ([np.array([1, 256], ">i4")] * 2, np.int32),
        ([np.array([True, False])] * 2, np.bool_),
        ([np.zeros((0, 3), np.float32)] * 2, np.float32),
        ([np.array([1], np.int8), np.array([0.5], np.float32)], np.float64),
    ],
)
def test_numbers_become_one_array(samples, dtype):
    batch = batch_of(samples)
    assert (batch.dtype, batch.shape) == (dtype, (2, *np.shape(samples[0])))
    assert batch.tolist() == [plain(sample) for sample in samples]


def test_dicts_and_tuples_keep_their_shape_and_the_rest_stays_a_list():
    thing = object()
    first = {"a": (1, "x"), "b": Pair(1.0, b"y"), "tags": [], "thing": thing, "note": None}
    second = UserDict({"note": "n", "thing": thing, "tags": ["t"], "b": Pair(2.0, b"z"), "a": (2, "w"), "more": "m"})
    batch = batch_of([first, second])
    assert (type(batch["a"]), type(batch["b"])) == (tuple, Pair)
    assert plain(batch) == {
        "a": [[1, 2], ["x", "w"]],
        "b": [[1.0, 2.0], [b"y", b"z"]],
        "tags": [[], ["t"]],
        "thing": [thing, thing],
        "note": [None, "n"],
        "more": [None, "m"],
    }


def test_a_list_of_arrays_is_taken_place_by_place_as_torch_does():
    assert plain(batch_of([[np.ones(2), 5], [np.zeros(2), 6]])) == [[[1, 1], [0, 0]], [5, 6]]


def test_ids_and_labels_are_padded_by_default():
    samples = [{"input_ids": [5, 6], "labels": [5, 6]}, {"input_ids": [7], "labels": [7]}]
    assert plain(batch_of(samples)) == {
        "input_ids": [[5, 6], [7, 0]],
        "attention_mask": [[1, 1], [1, 0]],
        "labels": [[5, 6], [7, -100]],
    }
    assert plain(batch_of(samples, pad=bl.Padding(9, left=True, multiple_of=3))) == {
        "input_ids": [[9, 5, 6], [9, 9, 7]],
        "attention_mask": [[0, 1, 1], [0, 0, 1]],
        "labels": [[-100, 5, 6], [-100, -100, 7]],
    }


def test_other_sequences_are_padded_when_asked():
    frames = [np.ones((2, 2), np.float32), np.ones((1, 2), np.float32)]
    assert batch_of(frames, pad=-1).tolist() == [[[1, 1], [1, 1]], [[1, 1], [-1, -1]]]
    assert plain(batch_of([([1], 0), ([], 1)], pad={0: 7})) == [[[1], [7]], [0, 1]]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([{"x": [1]}, {"x": [1, 2]}], r'"x" has the shape \[1\] in one sample, and \[2\] in another: give `pad='),
        ([{"x": 1}, {"x": None}], '"x" holds numbers, but is None or missing'),
        ([{"x": 1}, {}], '"x" holds numbers, but is None or missing'),
        ([(1, 2), (1,)], "2 parts in one sample, and 1 in another"),
        ([{"labels": np.ones(1, np.uint8)}, {"labels": np.ones(2, np.uint8)}], "cannot be its padding"),
    ],
)
def test_samples_that_make_no_array_cannot_be_skipped(samples, message):
    with pytest.raises(ValueError, match=message):
        items(bl.from_dataset(samples).batch(2).skip_errors(9))


def test_a_getter_may_reuse_its_buffer():
    class Reusing:
        buffer = np.zeros(1)

        def __len__(self):
            return 3

        def __getitem__(self, index):
            self.buffer[0] = index
            return self.buffer

    assert items(bl.from_dataset(Reusing(), workers=1).batch(3)) == [[[0], [1], [2]]]


def test_a_sample_that_holds_itself_is_an_error():
    sample = []
    sample.append(sample)
    with pytest.raises(RecursionError):
        batch_of([sample])


def test_a_collator_of_ones_own_gets_the_very_samples():
    samples = [{"a": np.ones(1)}, {"a": np.ones(2)}]
    assert [id(sample) for sample in batch_of(samples, collate=list)] == [id(sample) for sample in samples]


def test_a_step_tells_its_fillers_in_any_shape():
    def last(samples, **options):
        return list(bl.from_dataset(samples).distribute(2, **options).loader())[-1]

    assert plain(last([{"input_ids": [4]}] * 3)) == {
        "input_ids": [[4], [0]],
        "attention_mask": [[1], [0]],
        "valid": [True, False],
    }
    assert plain(last([5, 6, 7])) == {"data": [7, 7], "valid": [True, False]}
    x, y = step = last([Pair(1, "a")] * 3)
    assert plain([x, y, step.y, step["valid"]]) == [[1, 1], ["a", "a"], ["a", "a"], [True, False]]
    assert plain([type(step)(step).valid, pickle.loads(pickle.dumps(step)).valid]) == [[True, False]] * 2
    assert plain(last([1, 2, 3], collate=lambda rows: {"sum": sum(rows)})) == {"sum": 6, "valid": [True, False]}
    with pytest.raises(ValueError, match='field "valid"'):
        last([{"valid": 1}])


def test_a_step_of_batches_is_a_list():
    batches = bl.from_dataset([{"n": n} for n in range(5)]).batch(2)
    assert items(batches.distribute(2))[1] == [{"n": [4], "valid": [True]}, {"n": [4], "valid": [False]}]


def test_labels_that_need_no_padding_may_have_any_type():
    batch = batch_of([{"labels": np.eye(2, dtype=np.uint8)}] * 2)["labels"]
    assert (batch.dtype, batch.tolist()) == (np.uint8, [[[1, 0], [0, 1]]] * 2)


def test_tuples_that_a_collator_makes_a_list_of_still_unpack():
    ((numbers, names),) = (
        bl.from_dataset([(1, "a")]).distribute(1, collate=lambda rows: [*zip(*rows, strict=True)]).loader()
    )
    assert (numbers, names) == ((1,), ("a",))

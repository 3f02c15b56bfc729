import batchline as bl
import pytest
from batchline import vision
from support import items

numbers = bl.from_dataset(range(9))

CALLS = [
    (TypeError, "size must be an int", lambda: numbers.batch("8")),
    (TypeError, "size must be an int", lambda: numbers.batch(2.0)),
    (ValueError, "size is 0", lambda: numbers.batch(0)),
    (ValueError, "n is -1", lambda: numbers.take(-1)),
    (ValueError, "at most", lambda: numbers.seed(2**64)),
    (TypeError, "f must be callable", lambda: numbers.map("abs")),
    (ValueError, "workers is 0", lambda: numbers.map(abs, workers=0)),
    (TypeError, "processes", lambda: numbers.map(abs, processes=4)),
    (TypeError, "give a size", lambda: numbers.map(abs).shuffle()),
    (ValueError, "straight after a dataset", lambda: numbers.map(abs).sample()),
    (ValueError, "2 weights for 9 samples", lambda: numbers.sample(weights=[1, 2])),
    (ValueError, "weight", lambda: numbers.sample(weights=[-1] * 9)),
    (ValueError, "3 lanes", lambda: numbers.distribute(8, lanes=3)),
    (ValueError, "the most is", lambda: numbers.distribute(2**40)),
    (ValueError, "overflow is 'drop'", lambda: numbers.pack(8, overflow="drop")),
    (ValueError, "no-such.json", lambda: numbers.tokenize("no-such.json")),
    (ValueError, "not a token", lambda: numbers.tokenize("bytes", append="<eos>")),
    (TypeError, "a value of pad", lambda: numbers.batch(2, pad="0")),
    (ValueError, "after a stage that makes batches", lambda: numbers.with_negatives(bl.CandidateSampler.uniform(3), 1)),
    (ValueError, "framework is 'tf'", lambda: numbers.loader("tf")),
    (ValueError, "cannot be on 'cuda'", lambda: numbers.loader(device="cuda")),
    (ValueError, "cannot use the device", lambda: numbers.loader("torch", "gpu")),
    (ValueError, "both `rank` and `world_size`", lambda: numbers.loader(rank=0)),
    (ValueError, "rank is 2", lambda: numbers.loader(rank=2, world_size=2)),
    (ValueError, "distribute", lambda: numbers.loader(rank=0, world_size=2)),
    (ValueError, "3 ranks cannot share", lambda: numbers.distribute(2).loader(rank=0, world_size=3)),
    (TypeError, "`__len__` and `__getitem__`", lambda: bl.from_dataset(iter([]))),
    (TypeError, "`read` takes paths", lambda: bl.from_dataset("corpus")),
    (TypeError, "paths must be a list", lambda: bl.read(3)),
    (ValueError, "no-such-folder", lambda: bl.read("no-such-folder/*.jsonl")),
    (ValueError, "does not tell the format", lambda: bl.read(__file__)),
    (ValueError, 'no format "xml"', lambda: bl.read(__file__, "xml")),
    (TypeError, "no option 'sep'", lambda: bl.read(__file__, "csv", sep=";")),
    (ValueError, "is for CSV files", lambda: bl.read(__file__, "text", delimiter=";")),
    (ValueError, "klingon", lambda: bl.read(__file__, "text", encoding="klingon")),
    (TypeError, "a pair of a weight and a Pipeline", lambda: bl.mix({"a": (numbers, 1)})),
    (ValueError, "the weight of 'a'", lambda: bl.mix({"a": (-1, numbers)})),
    (ValueError, "source", lambda: bl.mix({})),
    (TypeError, "from batchline.vision", lambda: numbers.decode_images([abs])),
    (ValueError, "must rise", lambda: vision.RandomResizedCrop(8, scale=(1, 0.5))),
    (ValueError, "Normalize", lambda: numbers.decode_images([vision.Normalize([0] * 3, [0] * 3)])),
]


@pytest.mark.parametrize(("kind", "message", "call"), CALLS, ids=[message for _, message, _ in CALLS])
def test_a_bad_argument_fails_at_its_call(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


def test_a_bad_record_names_its_file_and_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": \n{"body": "b"}\n')
    batches = iter(bl.read(tmp_path).tokenize("bytes").loader())
    next(batches)
    for line, message in [(2, "line 2"), (3, r'line 3, stage "tokenize": missing field "text" \(the record has: body')]:
        with pytest.raises(bl.BadRecord, match=message) as raised:
            next(batches)
        assert (raised.value.file, raised.value.record) == (str(tmp_path / "a.jsonl"), line)
    assert list(batches) == []


def test_advice_is_spelled_as_in_python(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    with pytest.raises(ValueError, match="`header=False`"):
        items(bl.read(tmp_path))


@pytest.mark.parametrize("size", [2**40, 2**63 - 1])
def test_huge_sizes_do_not_panic(size):
    docs = bl.from_dataset([[1, 2], [3]])
    for pipeline in (docs.batch(size, pad=0), docs.map(list).shuffle(size), docs.sort_pool(size), docs.prefetch(size)):
        assert len(items(pipeline)) in (1, 2)
    with pytest.raises((ValueError, OSError)):
        items(docs.pack(size).batch(2))

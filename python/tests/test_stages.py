import batchline as bl
import numpy as np
import pytest
from support import items


def test_tokens_are_added_to_the_record():
    docs = bl.from_dataset([{"id": 7, "text": "abcd"}])
    assert items(docs.tokenize("bytes", append=0)) == [{"id": 7, "text": "abcd", "input_ids": [97, 98, 99, 100, 0]}]
    assert items(docs.tokenize("bytes", prepend=1, append=2, max_length=4, keep=[])) == [{"input_ids": [1, 97, 98, 2]}]
    assert next(iter(docs.tokenize("bytes").loader()))["input_ids"].dtype == np.int64


@pytest.mark.parametrize(
    "stage",
    [
        lambda docs: docs,
        lambda docs: docs.batch(2),
        lambda docs: docs.distribute(4),
        lambda docs: docs.select("input_ids").batch_sorted(4, 6, "input_ids"),
        lambda docs: docs.sort_pool(4, "input_ids").pack(4),
        lambda docs: docs.batch_samples(2, 3),
        lambda docs: docs.chain(bl.from_dataset([{"input_ids": [1]}])).batch(4),
    ],
)
def test_a_record_with_only_tokens_is_like_any_dict(stage):
    texts = bl.from_dataset(["abc", "d", "ef"])
    assert items(stage(texts.tokenize("bytes", keep=[]))) == items(stage(texts.tokenize("bytes").select("input_ids")))


def test_a_tokenizer_file_gives_the_ids_of_its_library(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    theirs = Tokenizer(models.WordLevel({"?": 0, "to": 1, "be": 2, "</s>": 3}, unk_token="?"))
    theirs.pre_tokenizer = pre_tokenizers.Whitespace()
    theirs.save(str(tmp_path / "tokenizer.json"))
    (doc,) = items(bl.from_dataset(["to be or"]).tokenize(tmp_path / "tokenizer.json", append="</s>"))
    assert doc["input_ids"] == [1, 2, 0, 3]


def test_packed_rows_know_their_documents():
    docs = bl.from_dataset([[1, 2, 3], {"input_ids": np.array([4, 5])}])
    assert items(docs.pack(4, pad=9).batch(2)) == [
        {
            "input_ids": [[1, 2, 3, 4], [5, 9, 9, 9]],
            "segment_ids": [[1, 1, 1, 2], [1, 0, 0, 0]],
            "position_ids": [[0, 1, 2, 0], [0, 0, 0, 0]],
            "cumulative_lengths": [0, 3, 4, 5, 8],
        }
    ]
    assert sorted(row["input_ids"] for row in items(docs.pack(4, pool=2))) == [[1, 2, 3, 0], [4, 5, 0, 0]]


def test_pools_are_sorted_by_a_field_a_callable_or_the_length():
    docs = bl.from_dataset([{"k": k, "text": text} for k, text in [(2.5, "b"), (-1, "ccc"), (2, "aa"), (-7.0, "")]])

    def texts(pipeline):
        return [doc["text"] for doc in pipeline.loader()]

    assert texts(docs.sort_pool(3, "k")) == ["ccc", "aa", "b", ""]
    assert texts(docs.sort_pool(4, lambda doc: (doc["k"] > 0, doc["text"]))) == ["", "ccc", "aa", "b"]
    assert texts(docs.tokenize("bytes").sort_pool(4)) == ["", "b", "aa", "ccc"]


def test_batches_fit_a_budget_of_tokens():
    texts = bl.from_dataset(["a", "bb", "c", "dddddd"]).tokenize("bytes")
    assert [batch["text"] for batch in items(texts.batch_by_tokens(6))] == [["a", "bb", "c"], ["dddddd"]]
    assert items(bl.from_dataset([10, 10, 10, 70]).batch_by_tokens(100, lambda n: n)) == [[10, 10, 10], [70]]
    assert sorted(batch["text"] for batch in items(texts.batch_sorted(4, max_items=2))) == [
        ["a", "c"],
        ["bb", "dddddd"],
    ]


def test_counting_stages():
    numbers = bl.from_dataset(range(3))
    assert items(numbers.repeat().skip(1).take(4)) == [1, 2, 0, 1]
    assert items(numbers.epochs(2).chain(bl.from_dataset(["end"])).prefetch()) == [0, 1, 2, 0, 1, 2, "end"]
    assert items(numbers.flat_map(lambda n: (n for _ in range(n)))) == [1, 2, 2]
    assert items(numbers.batch(2, drop_last=True)) == [[0, 1]]


@pytest.mark.parametrize("shared", [False, True])
def test_negatives_come_with_their_expected_counts(shared):
    sampler = bl.CandidateSampler.from_weights([0, 0, 1, 1, 1, 1])
    examples = bl.from_dataset([{"label": 0}, {"label": 5}]).batch(2)
    (batch,) = examples.with_negatives(sampler, 1, shared=shared).loader()
    assert batch["negatives"].shape == ((1,) if shared else (2, 1))
    assert batch["negatives"].min() >= 2
    assert batch["label_counts"].tolist() == [0, 0.25]
    assert set(batch["negative_counts"].ravel()) == {0.25}


def test_the_plan_is_shown(corpus):
    pipeline = bl.read(corpus).shuffle(100).tokenize("bytes").pack(16).distribute(4)
    for shown in (repr(pipeline), repr(pipeline.loader())):
        places = [shown.index(part) for part in ("jsonl", "shuffle(100)", "tokenize", "pack", "distribute")]
        assert places == sorted(places)

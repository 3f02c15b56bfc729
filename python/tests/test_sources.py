import gzip
import http.server
import io
import tarfile
import threading
from functools import partial

import batchline as bl
import numpy as np
import pytest
from support import items


def test_json_values_become_pythons(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(
        gzip.compress('{"a": [1, 2.5, null], "b": {"c": "é"}, "d": true, "e": 18446744073709551615}\n'.encode())
    )
    assert list(bl.read(tmp_path).loader()) == [{"a": [1, 2.5, None], "b": {"c": "é"}, "d": True, "e": 2**64 - 1}]


def test_lines_have_the_field_text_and_fields_are_chosen(corpus, tmp_path):
    (tmp_path / "a.TXT").write_text("one\r\n\r\ntwo")
    assert items(bl.read(str(tmp_path / "a.TXT"))) == [{"text": "one"}, {"text": "two"}]
    assert items(bl.read(corpus, fields=["id"]).take(2)) == [{"id": 0}, {"id": 1}]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"a,b\n1,x\n", {}),
        (b"\xef\xbb\xbfa;b\r\n\r\n1;x\r\n", {}),
        (b"Sales\na\tb\n1\tx\n", {"delimiter": "tab", "skip_lines": 1}),
        ("a,b\n1,x\n".encode("utf-16"), {}),
    ],
)
def test_csv_as_people_save_it(tmp_path, content, options):
    (tmp_path / "a.data").write_bytes(content)
    assert items(bl.read(tmp_path / "a.data", format="CSV", **options)) == [{"a": "1", "b": "x"}]


def test_the_rows_of_npz_keep_their_types(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(6, dtype=np.float32).reshape(3, 2), y=np.array([7, 8, 9], np.uint8))
    (batch,) = bl.read(tmp_path / "a.npz").batch(3).loader()
    assert (batch["x"].dtype, batch["x"].tolist()) == (np.float32, [[0, 1], [2, 3], [4, 5]])
    assert (batch["y"].dtype, batch["y"].tolist()) == (np.uint8, [7, 8, 9])


def test_a_webdataset_gives_bytes(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name, data in [("s.txt", b"hi"), ("s.cls", b"3")]:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    (sample,) = items(bl.read(tmp_path / "a.tar").tokenize("bytes", field="txt"))
    assert (sample["__key__"], sample["cls"], sample["input_ids"]) == ("s", b"3", [104, 105])


def test_ctf_needs_its_streams(tmp_path):
    (tmp_path / "a.ctf").write_text("|x 1 2\n|x 3 4\n")
    assert items(bl.read(tmp_path, streams={"x": ("dense", 2)})) == [{"x": [[1, 2]]}, {"x": [[3, 4]]}]
    with pytest.raises(ValueError, match="streams"):
        bl.read(tmp_path)


def test_tables_stay_in_columns(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"a": np.arange(10, dtype=np.float32), "b": np.arange(10) * 10, "name": list("abcdefghij")})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=4)
    assert items(bl.read(tmp_path))[9] == {"a": 9.0, "b": 90, "name": "j"}
    tables = bl.read_tables(tmp_path, {"x": ["a", "b"], "y": "b"})
    batches = list(tables.shuffle_samples(3, 4).loader())
    assert [(batch["x"].dtype, batch["y"].dtype, len(batch["y"])) for batch in batches] == [
        (np.float32, np.int64, size) for size in (4, 4, 2)
    ]
    rows = [row for batch in batches for row in zip(batch["x"].tolist(), batch["y"].tolist(), strict=True)]
    assert rows != sorted(rows) == [([n, 10 * n], 10 * n) for n in range(10)]
    assert len(items(tables.batch_samples(3, 4, drop_last=True))) == 2
    with pytest.raises(ValueError, match='"name" is no array of numbers'):
        items(bl.read_tables(tmp_path).batch_samples(1, 4))


def test_whole_files_and_streams_from_a_server(corpus):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=corpus)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = f"http://127.0.0.1:{server.server_port}/{{0..3}}.jsonl"
        ids = [doc["id"] for doc in bl.read(urls, retries=0).loader()]
        files = [file["bytes"] for file in bl.read(urls, format="files").loader()]
        server.shutdown()
    assert ids == list(range(200))
    assert files == [(corpus / f"{n}.jsonl").read_bytes() for n in range(4)]


def test_windows_of_a_token_file(tmp_path):
    np.arange(10, dtype="<u2").tofile(tmp_path / "a.bin")
    assert items(bl.token_windows(tmp_path / "a.bin", 4).batch(2)) == [{"input_ids": [[0, 1, 2, 3], [4, 5, 6, 7]]}]
    assert items(bl.token_windows(tmp_path / "a.bin", 8, 2)) == [{"input_ids": list(range(n, n + 8))} for n in (0, 2)]


def test_a_shuffle_straight_after_a_dataset_is_the_crates_permutation():
    # The docs of `Pipeline::seed` give this order.
    order = [2, 6, 1, 4, 8, 3, 0, 7, 9, 5]
    assert items(bl.from_dataset(list(range(10))).shuffle().seed(42)) == order
    assert items(bl.from_dataset(range(10)).seed(42).shuffle(3)) == order
    assert items(bl.from_dataset(range(10, 20)).shuffle().seed(42)) == [10 + n for n in order]


def test_samples_are_drawn_by_weight():
    drawn = items(bl.from_dataset(["a", "b", "c"]).sample(4000, weights=[3, 0, 1]))
    assert set(drawn) == {"a", "c"}
    assert 2850 < drawn.count("a") < 3150


def test_a_bulk_getter_is_used_and_its_bad_sample_is_named():
    class Bulk:
        def __len__(self):
            return 500

        def __getitem__(self, index):
            raise AssertionError

        def __getitems__(self, indices):
            return [100 // (index - 321) for index in indices]

    assert items(bl.from_dataset(Bulk()).skip_errors(1)) == [100 // (n - 321) for n in range(500) if n != 321]
    with pytest.raises(ZeroDivisionError, match="index 321"):
        items(bl.from_dataset(Bulk()))


def test_a_hugging_face_dataset_and_one_of_torch():
    import datasets
    import torch

    rows = datasets.Dataset.from_dict({"n": [1, 2, 3], "text": ["a", "b", "c"]})
    assert items(bl.from_dataset(rows).batch(3)) == [{"n": [1, 2, 3], "text": ["a", "b", "c"]}]
    pairs = torch.utils.data.TensorDataset(torch.arange(8.0).view(4, 2), torch.arange(4))
    subset = torch.utils.data.Subset(pairs, [3, 1])
    ((x, y),) = bl.from_dataset(subset).batch(2).loader("torch")
    ((expected_x, expected_y),) = torch.utils.data.DataLoader(subset, 2)
    torch.testing.assert_close((x, y), (expected_x, expected_y))


def test_a_rank_reads_only_its_own_samples():
    class Noting(list):
        def __getitem__(self, index):
            read.append(index)
            return {"n": index}

    read = []
    steps = items(bl.from_dataset(Noting(range(12))).epochs(1).distribute(4), rank=1, world_size=2)
    assert [step["n"] for step in steps] == [[2, 3], [6, 7], [10, 11]]
    assert sorted(read) == [2, 3, 6, 7, 10, 11]


def test_a_mix_keeps_its_proportions_until_it_stops():
    sources = {"a": (3, bl.from_dataset(["a"] * 30)), "b": (1, bl.from_dataset(["b"] * 100))}
    first = items(bl.mix(sources))
    assert first.count("a") == 30
    assert abs(first.count("b") - 10) <= 1
    assert len(items(bl.mix(sources, "all_end"))) == 130
    assert items(bl.mix(sources, "never").take(400)).count("a") == 300

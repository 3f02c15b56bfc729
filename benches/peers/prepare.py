"""Builds the benchmark inputs from a corpus and some images into a folder (about 2.7 GB). See README.md."""
import argparse
import gzip
import json
import shutil
import tarfile
from pathlib import Path

import common  # noqa: F401 (sets the environment)
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--source", required=True, type=Path, help="holds images/ and text/corpus-*.gz")
    parser.add_argument("--tokenizer", help="GPT-2's tokenizer.json (default: get openai-community/gpt2)")
    args = parser.parse_args()
    out, rng = args.out, np.random.default_rng(0)
    for folder in ("images", "tars", "text", "table"):
        (out / folder).mkdir(parents=True, exist_ok=True)

    if not args.tokenizer:
        from huggingface_hub import hf_hub_download
        args.tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    shutil.copyfile(args.tokenizer, out / "tokenizer.json")

    for i, path in enumerate(sorted((args.source / "images").iterdir())):
        shutil.copyfile(path, out / "images" / f"{i:04}.jpg")
    images = sorted((out / "images").iterdir())
    for k in range(12):
        with tarfile.open(out / "tars" / f"{k:02}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for path in images[k::12]:
                tar.add(path, path.name)

    texts = [json.loads(line)["text"] for path in sorted(args.source.glob("text/corpus-*.gz")) for line in gzip.open(path)]
    offsets = []
    for k in range(16):
        with open(out / "text" / f"{k:02}.jsonl", "wb") as shard:
            for i in range(k * 12_800, (k + 1) * 12_800):
                line = (json.dumps({"id": i, "text": texts[i % len(texts)]}, ensure_ascii=False) + "\n").encode()
                offsets.append((k, shard.tell(), len(line)))
                shard.write(line)
    np.array(offsets, "<i8").tofile(out / "text-index.i64")

    encodings = Tokenizer.from_file(out / "tokenizer.json").compile().encode_batch(texts)
    tokens = np.concatenate([np.array(e.ids + [50256], "<u2") for e in encodings])
    np.resize(tokens, 500_000_000).tofile(out / "tokens.u16")

    rng.random((10_000_000, 16), np.float32).tofile(out / "rows.f32")

    for k in range(10):
        columns = {f"f{c}": rng.standard_normal(500_000, np.float32) for c in range(32)}
        table = pa.table({**columns, "label": np.arange(k * 500_000, (k + 1) * 500_000)})
        pq.write_table(table, out / "table" / f"{k:02}.parquet", row_group_size=50_000,
                       compression="snappy", use_dictionary=False)


if __name__ == "__main__":
    main()

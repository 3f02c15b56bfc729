import json
import os

import pytest

# Some of the libraries under test would otherwise look for servers.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", JAX_PLATFORMS="cpu")


@pytest.fixture
def corpus(tmp_path):
    """A folder of 4 files with 50 documents each. Document `n` has the id `n`, and `n % 13 + 1` letters."""
    folder = tmp_path / "corpus"
    folder.mkdir()
    for file in range(4):
        docs = ({"id": n, "text": "abcdefghijklm"[: n % 13 + 1]} for n in range(50 * file, 50 * file + 50))
        (folder / f"{file}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    return folder

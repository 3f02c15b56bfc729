import json
import os
import signal

import numpy as np
import pytest

# Some of the libraries under test would otherwise look for servers.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", JAX_PLATFORMS="cpu", GLOO_SOCKET_IFNAME="lo")
# A shell starts a job in the background with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def corpus(tmp_path):
    """A folder of 4 files with 50 documents each. Document `n` has the id `n`, and `n % 13 + 1` letters."""
    folder = tmp_path / "corpus"
    folder.mkdir()
    for file in range(4):
        docs = ({"id": n, "text": "abcdefghijklm"[: n % 13 + 1]} for n in range(50 * file, 50 * file + 50))
        (folder / f"{file}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    return folder


@pytest.fixture
def image_tree(tmp_path):
    """Two cats and a dog, of 30 by 20 random pixels."""
    from PIL import Image

    rng = np.random.default_rng(0)
    for name in ["cat/0.png", "cat/1.png", "dog/2.png"]:
        path = tmp_path / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(20, 30, 3), dtype=np.uint8)).save(path)
    return tmp_path / "images"

"""Runs the Python blocks of the manual, which hold assertions of their own."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import batchline as bl
import pytest
from batchline._sources import FileOptions
from support import run, script, torchrun

ROOT = Path(__file__).parents[2]
# The blocks have no `__main__` guard, which any other method needs.
FORK = 'import multiprocessing\nmultiprocessing.set_start_method("fork")\n'


def blocks(page):
    found = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


def on_ranks(ranks, folder, code):
    command, environment = torchrun(ranks, script(folder, code)), {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_reads_all_its_data_and_then_resumes_at_the_end(tmp_path):
    model = {"type": "WordLevel", "vocab": {"<|endoftext|>": 0, "word": 1}, "unk_token": "word"}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}}))
    (tmp_path / "corpus").mkdir()
    # With its end token, a document fills one row, so three epochs are 270 rows.
    (tmp_path / "corpus" / "0.jsonl.gz").write_bytes(gzip.compress(b'{"text": "%s"}\n' % (b"word " * 2047) * 90))
    (program,) = blocks("README.md")
    printed = run(tmp_path, f"{program}print('again')\n{program}")
    assert printed.splitlines() == ["a batch of shape torch.Size([256, 2048])"] * 2 + ["again"]


def test_the_tutorial_holds_and_its_job_goes_on_alike_on_three_ranks(tmp_path):
    page = blocks("docs/python.md")
    (job,) = (block for block in page if block.startswith("# train.py"))
    run(tmp_path, FORK + "".join(block for block in page if block != job).replace('"cuda"', '"cpu"'))

    def weights(ranks):
        logged = re.findall(r"step (\d+) weights (\S+)", on_ranks(ranks, tmp_path, job))
        return {int(step): float(norm) for step, norm in logged}

    # 1,000 reviews are 32 steps, and the last save in two epochs is after step 60.
    first, second = weights(2), weights(3)
    assert list(first) == list(range(1, 65))
    assert second == pytest.approx({step: first[step] for step in range(61, 65)}, abs=0.002)


def test_the_program_after_the_dataloader_sees_each_sample_once(tmp_path):
    check = """
seen = [None] * ranks
dist.all_gather_object(seen, [row for batch in loader for row in batch[0][batch.valid].tolist()])
assert sorted(sum(seen, [])) == sorted(data.tensors[0].tolist())
dist.destroy_process_group()
"""
    on_ranks(2, tmp_path, FORK + "".join(blocks("docs/pytorch.md")) + check)


def test_the_reference_holds_and_names_every_option_stage_and_exception(tmp_path):
    run(tmp_path, "".join(blocks("docs/python-reference.md")))
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs/python-reference.md").read_text())
    named = set(re.findall(r"\w+", " ".join(spans)))
    methods = {name for name in [*vars(bl.Pipeline), *vars(bl.Loader)] if not name.startswith("_")}
    errors = {error.__name__ for error in bl.Error.__subclasses__()}
    assert {*FileOptions.__annotations__, *methods, *errors} - named == set()

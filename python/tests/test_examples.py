import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import torchrun

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "python" / "examples"
PIPE_BYTES = 4096


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def output_of(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def logged(output):
    """Each line such as `step 3 loss 0.5`, as a dict of its names and values."""
    lines = (line.split() for line in re.findall(r"^(?:step|epoch) \d.*", output, re.MULTILINE))
    return [dict(zip(words[::2], words[1::2], strict=True)) for words in lines]


def killed_after(command, step):
    """What a job had logged when the launcher and its ranks got SIGKILL, which is soon after this step."""
    # The small pipe keeps the job from getting far ahead of this reader.
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, pipesize=PIPE_BYTES) as launcher:
        try:
            lines = [launcher.stdout.readline() for _ in range(step)]
        finally:
            threads = Path(f"/proc/{launcher.pid}/task").glob("*/children")
            ranks = [int(child) for children in threads for child in children.read_text().split()]
            for process in [launcher.pid, *ranks]:
                os.kill(process, signal.SIGKILL)
        output = b"".join([*lines, launcher.stdout.read()]).decode()
    assert (len(ranks), launcher.returncode) == (2, -signal.SIGKILL)
    return output


def test_the_gpt_is_killed_on_two_ranks_and_goes_on_alike_on_three(tmp_path):
    text, epochs = ROOT / "examples" / "train_text" / "ferry.txt", 40

    def command(ranks, run):
        model = ["--width=128", "--size=16", "--layers=1", "--rate=0.01"]
        job = [f"--folder={tmp_path / run}", f"--epochs={epochs}", "--batch=8", "--save-every=5"]
        return torchrun(ranks, EXAMPLES / "gpt.py", text, *model, *job)

    whole = output_of(command(1, "whole"))
    before = logged(killed_after(command(2, "stopped"), step=12))
    after = logged(output_of(command(3, "stopped")))
    assert len(whole) > PIPE_BYTES + 2000
    whole = logged(whole)

    # It went back to the last step that it had saved, or to the one before if the kill came during a save.
    saved = int(after[0]["step"]) - 1
    assert saved % 5 == 0
    assert max(10, len(before) - 5) <= saved <= len(before) < len(whole)
    for part, expected in [(before, whole[: len(before)]), (after, whole[saved:])]:
        assert [{**step, "loss": None} for step in part] == [{**step, "loss": None} for step in expected]
        # The losses agree only if the model and the optimizer came back, and shares of 2, 3 and 3 rows weigh rightly.
        losses = [[float(step["loss"]) for step in run] for run in (part, expected)]
        assert losses[0] == pytest.approx(losses[1], abs=3e-4)

    assert len({step["batch"] for step in whole}) == len(whole)
    assert float(whole[-2]["loss"]) < 3 < 5 < float(whole[0]["loss"])
    # A line and its end token are cut into pieces that fit a row, and all but the first token of a piece are targets.
    lengths = [len(line.encode()) + 1 for line in text.read_text().splitlines() if len(line) >= 20]
    targets = sum(length - len(range(0, length, 128)) for length in lengths)
    assert sum(int(step["targets"]) for step in whole) == epochs * targets


def test_the_image_classifier_tells_colours_apart(tmp_path):
    rng = np.random.default_rng(0)
    # Validation lacks the first class, so it is right only with the numbers of the training folder.
    for split, channels, count in [("train", [0, 1, 2], 14), ("val", [1, 2], 5)]:
        for channel in channels:
            (folder := tmp_path / split / f"channel-{channel}").mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(0, 100, (30 + number, 40, 3), np.uint8)
                pixels[..., channel] += 150
                Image.fromarray(pixels).save(folder / f"{number}.{'jpg' if number % 2 else 'png'}")
    arguments = [tmp_path / "train", tmp_path / "val", "--epochs=4", "--batch=8", "--size=32"]
    epochs = logged(output_of([sys.executable, EXAMPLES / "classify_images.py", *arguments]))
    assert (len(epochs), epochs[-1]["accuracy"]) == (4, "1.000")
    assert float(epochs[-1]["loss"]) < float(epochs[0]["loss"]) / 2


def test_the_jax_loop_tells_words_from_numbers_and_counts_no_filler(tmp_path):
    rng, alphabets = np.random.default_rng(0), {"word": "abc", "number": "123"}
    docs = (
        {"text": "".join(rng.choice(list(alphabets[kind]), rng.integers(8, 50))), "kind": kind}
        for kind in ["word", "number"] * 35
    )
    (path := tmp_path / "texts.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    arguments = [path, "--label=kind", "--batch=16", "--length=32", "--epochs=2", "--classes", *alphabets]
    first, second = logged(output_of([sys.executable, EXAMPLES / "classify_text_jax.py", *arguments]))
    assert (first["texts"], second["texts"], second["accuracy"]) == ("70", "70", "1.000")
    assert float(second["loss"]) < float(first["loss"]) / 2

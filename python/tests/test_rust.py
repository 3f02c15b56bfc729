"""A pipeline gives the same batches in both languages, and each resumes from the other's checkpoints."""

import itertools
import json
import subprocess
from pathlib import Path

import batchline as bl
import pytest


def pretraining(data):
    even = bl.read(data).filter(lambda doc: doc["id"] % 2 == 0).shuffle(20)
    mix = bl.mix({"even": (0.7, even), "all": (0.3, bl.read(data))}, "never")
    return mix.tokenize("bytes", append=0).pack(16, pool=30).distribute(6), "input_ids"


def sorted_batches(data):
    return bl.read(data).shuffle(50).epochs(2).tokenize("bytes", append=0).batch_sorted(40, 64), "input_ids"


def dataset(data):
    return bl.from_dataset([n * n for n in range(100)]).shuffle().epochs(2).distribute(6), "data"


def images(data):
    files = bl.image_folder(data).shuffle().repeat()
    return files.decode_images([bl.vision.RandomResizedCrop(4)], dtype="uint8").batch(2), "image"


@pytest.fixture(scope="module")
def program():
    manifest = Path(__file__).parents[1] / "Cargo.toml"
    build = ["cargo", "build", "--manifest-path", manifest, "--example", "same_pipelines", "--message-format", "json"]
    messages = map(json.loads, subprocess.run(build, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("name", "build", "before", "after"),
    [
        ("pretraining", pretraining, 2, 3),
        ("sorted", sorted_batches, 1, 1),
        ("dataset", dataset, 3, 2),
        ("images", images, 1, 1),
    ],
)
def test_both_languages_agree(program, corpus, image_tree, tmp_path, name, build, before, after):
    data = image_tree if name == "images" else corpus
    pipeline, field = build(data)

    def in_rust(rank, ranks, count, save, resume):
        command = [program, name, data, str(rank), str(ranks), str(count), save, *resume]
        return [
            json.loads(line) for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
        ]

    def in_python(rank, ranks, count, save, resume):
        loader = pipeline.seed(7).loader(rank=rank, world_size=ranks)
        loader.load_state_dict([bl.Checkpoint.load(path) for path in resume] or None)
        batches = [batch[field].ravel().tolist() for batch in itertools.islice(loader, count)]
        loader.checkpoint().save(save)
        return batches

    def steps(language, ranks, count, resume=()):
        saved = [tmp_path / f"{language.__name__}-{count}-{rank}.json" for rank in range(ranks)]
        each = [language(rank, ranks, count, saved[rank], resume) for rank in range(ranks)]
        return [list(itertools.chain(*shares)) for shares in zip(*each, strict=True)], saved

    whole, _ = steps(in_rust, before, 25)
    assert len(whole) == 25
    assert steps(in_python, before, 25)[0] == whole
    for first, second in [(in_rust, in_python), (in_python, in_rust)]:
        assert steps(second, after, 16, steps(first, before, 9)[1])[0] == whole[9:]

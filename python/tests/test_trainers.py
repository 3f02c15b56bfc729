"""Every trainer on 2 ranks, and resumed on 3. A plain loop in one process tells which batches are right."""

import json
import subprocess
from pathlib import Path

import batchline.dcp
import pytest
import torch
from support import run, torchrun
from trainers import epochs, numbers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    for name, ranks in (("first", 2), ("second", 3)):
        command = torchrun(ranks, Path(__file__).with_name("trainers_on_ranks.py"), folder, name)
        subprocess.run(command, check=True, timeout=240)
    return folder


def global_batches(folder, run, ranks, name):
    shares = [json.loads((folder / f"{run}-{rank}.json").read_text())[name] for rank in range(ranks)]
    return [[n for share in step for n in share] for step in zip(*shares, strict=True)]


@pytest.mark.parametrize(("name", "lanes"), [("dcp", 2), ("raw", 4), ("accelerate", 2), ("trainer", 2)])
def test_a_resume_on_other_ranks(folder, name, lanes):
    expected = epochs(numbers(40, has_length=False).distribute(12, lanes), 2)
    assert len(expected) == 8
    assert global_batches(folder, "first", 2, name) == expected
    assert global_batches(folder, "second", 3, name) == expected[6:]


@pytest.mark.parametrize("has_length", [True, False])
def test_lightning_resumes_on_other_ranks(folder, has_length):
    expected = epochs(numbers(40, has_length).distribute(12, None if has_length else 2), 2)
    assert global_batches(folder, "first", 2, f"lightning-{has_length}") == expected
    for step in (4, 6):
        assert global_batches(folder, "second", 3, f"lightning-{has_length}-{step}") == expected[step:]


def test_the_trainer_reaches_the_same_weights_on_other_ranks(folder):
    torch.testing.assert_close(torch.load(folder / "second-2.pt"), torch.load(folder / "first-0.pt"))


def test_an_adapter_refuses_a_pipeline_in_place_of_its_loader():
    with pytest.raises(TypeError, match="loader"):
        batchline.dcp.Position(numbers(4))


def test_lightning_starts_its_own_ranks_after_the_loader_was_made(tmp_path):
    code = f"""
        import json, logging, sys, warnings
        warnings.simplefilter("ignore")
        sys.path.append({str(Path(__file__).parent)!r})
        from trainers import Recorder, fit, numbers

        logging.disable()
        model = Recorder()
        fit(model, numbers(10, has_length=False).distribute(4).loader("torch"), devices=2, max_epochs=1)
        with open(f"run-{{model.global_rank}}.json", "w") as file:
            json.dump({{"seen": model.seen}}, file)
    """
    run(tmp_path, code)
    assert global_batches(tmp_path, "run", 2, "seen") == epochs(numbers(10, has_length=False).distribute(4, 2), 1)

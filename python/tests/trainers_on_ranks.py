"""One rank of every trainer. The first run saves, and the second, on other ranks, resumes. See `test_trainers.py`."""

import itertools
import json
import os
import sys
from pathlib import Path

import accelerate
import batchline.accelerate
import batchline.dcp
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from lightning.pytorch.callbacks import ModelCheckpoint
from trainers import Recorder, fit, language_model, numbers, train, trained_numbers

folder, is_first = Path(sys.argv[1]), sys.argv[2] == "first"
dist.init_process_group("gloo")
seen = {}


def loader(has_length=False, lanes=None):
    return numbers(40, has_length).distribute(12, lanes).loader("torch")


def read(loader, most=None):
    return [step["n"][step["valid"]].tolist() for step in itertools.islice(loader, most)]


for name, lanes, wrap in [("dcp", None, batchline.dcp.Position), ("raw", 4, lambda it: it)]:
    data = loader(lanes=lanes)
    if is_first:
        seen[name] = read(data) + read(batches := iter(data), 2)
        dcp.save({"data": wrap(data)}, checkpoint_id=folder / name)
        seen[name] += read(batches)
    else:
        dcp.load({"data": wrap(data)}, checkpoint_id=folder / name)
        seen[name] = read(data)

if is_first:
    read(batches := iter(data := loader()), 2)
    dcp.save({"data": data}, checkpoint_id=folder / "same")
    dcp.load({"data": (again := loader())}, checkpoint_id=folder / "same")
    assert read(again) == read(batches) != []

accelerator, data = accelerate.Accelerator(cpu=True), loader()
assert accelerator.prepare(data) is batchline.accelerate.register(accelerator, data) is data
if is_first:
    seen["accelerate"] = read(data) + read(batches := iter(data), 2)
    accelerator.save_state(folder / "accelerate")
    seen["accelerate"] += read(batches)
else:
    accelerator.load_state(folder / "accelerate")
    seen["accelerate"] = read(data)

for has_length in (True, False):
    name, options = f"lightning-{has_length}", {"max_epochs": 2, "devices": dist.get_world_size(), "strategy": "ddp"}
    if is_first:
        saver = ModelCheckpoint(folder / name, "{step}", save_top_k=-1, every_n_train_steps=2)
        seen[name] = fit(Recorder(), loader(has_length), callbacks=[saver], **options)
    else:
        for step in (4, 6):
            seen[f"{name}-{step}"] = fit(Recorder(), loader(has_length), folder / name / f"step={step}.ckpt", **options)

model, options = language_model(), {"max_steps": 4, "gradient_accumulation_steps": 2}
if is_first:
    calls = train(model, loader(), folder / "trainer", save_strategy="steps", save_steps=3, **options)
else:
    calls = train(model, loader(), folder / "trainer", folder / "trainer/checkpoint-3", **options)
seen["trainer"] = trained_numbers(calls)

torch.save(model.state_dict(), folder / f"{sys.argv[2]}-{os.environ['RANK']}.pt")
(folder / f"{sys.argv[2]}-{os.environ['RANK']}.json").write_text(json.dumps(seen))
dist.destroy_process_group()

import json

import batchline as bl
import pytest
import torch
import transformers
from batchline.transformers import Trainer
from trainers import epochs, language_model, numbers, train, trained_numbers

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_same_weights(ours, theirs):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize(
    ("saving", "accumulated", "steps"), [("steps", 1, 9), ("steps", 2, 6), ("epoch", 2, 6)], ids=str
)
def test_every_checkpoint_resumes_with_the_next_batch(tmp_path, has_length, saving, accumulated, steps):
    pipeline, model = numbers(10, has_length).distribute(4), language_model()
    options = {"gradient_accumulation_steps": accumulated}
    options |= {"num_train_epochs": 3} if has_length else {"max_steps": steps}
    whole = train(model, pipeline.loader("torch"), tmp_path, save_strategy=saving, save_steps=1, **options)
    assert trained_numbers(whole) == epochs(pipeline, 3)
    for step in range(1, steps) if saving == "steps" else (2, 4):
        done, again = step if accumulated == 1 else step // 2 * 3 + step % 2 * 2, language_model()
        rest = train(again, pipeline.loader("torch"), tmp_path, tmp_path / f"checkpoint-{step}", **options)
        assert trained_numbers(rest) == trained_numbers(whole)[done:], step
        assert_same_weights(again, model)


def test_a_save_between_the_fetch_and_the_step_keeps_those_batches(tmp_path):
    class Stop(transformers.TrainerCallback):
        def on_substep_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 1

    pipeline, options = numbers(10).repeat().distribute(4), {"gradient_accumulation_steps": 3, "max_steps": 3}
    train(language_model(), pipeline.loader(), tmp_path, callbacks=[Stop], save_strategy="epoch", **options)
    saved = tmp_path / "checkpoint-1"
    rest = train(language_model(), pipeline.loader(), tmp_path, saved, **options)
    assert trained_numbers(rest) == epochs(pipeline, 1, 9)[3:]

    state = json.loads((saved / "trainer_state.json").read_text())
    del state["stateful_callbacks"]["batchline"]
    (saved / "trainer_state.json").write_text(json.dumps(state))
    with pytest.raises(bl.CheckpointError, match="ignore_data_skip"):
        train(language_model(), pipeline.loader(), tmp_path, saved, **options)
    afresh = train(language_model(), pipeline.loader(), tmp_path, saved, ignore_data_skip=True, **options)
    assert trained_numbers(afresh) == epochs(pipeline, 1, 6)


@pytest.mark.parametrize("removes", [True, False])
def test_packed_rows_reach_the_model_with_labels_and_nothing_else(tmp_path, removes):
    docs = bl.from_dataset([{"input_ids": ids} for ids in ([1, 2, 3], [4, 5], [6, 7, 8])])
    loader = docs.pack(6).distribute(3).loader("torch")
    (call,) = train(language_model(), loader, tmp_path, max_steps=1, remove_unused_columns=removes)
    assert sorted(call) == ["input_ids", "labels", "num_items_in_batch", "position_ids"]
    no = -100
    assert call["labels"][:, 1:].tolist() == [[2, 3, no, 5, no], [8, no, no, no, no], [no] * 5]


def regression_model():
    config = language_model().config
    config.num_labels, config.pad_token_id = 1, 0
    return transformers.LlamaForSequenceClassification(config)


@pytest.mark.parametrize("model", [language_model, regression_model])
def test_fillers_have_no_weight(tmp_path, model):
    samples = numbers(3)
    if model is regression_model:
        samples = samples.map(lambda sample: {**sample, "label": sample["n"] + 0.5})
    filled, exact, idle = model(), model(), model()
    train(filled, samples.distribute(8).loader("torch"), tmp_path, max_steps=1)
    train(exact, samples.batch(3).loader("torch"), tmp_path, max_steps=1)
    assert_same_weights(filled, exact)
    assert not torch.equal(filled.model.norm.weight, model().model.norm.weight)
    train(idle, samples.distribute(8, lanes=1).loader("torch", rank=1, world_size=2), tmp_path, max_steps=1)
    assert_same_weights(idle, model())


def test_a_look_at_the_batches_does_not_move_the_start(tmp_path):
    pipeline = numbers(10).repeat().distribute(4)
    arguments = transformers.TrainingArguments(str(tmp_path), max_steps=1, use_cpu=True, report_to=[])
    trainer = Trainer(language_model(), arguments, train_dataset=pipeline.loader())
    looks = [next(iter(trainer.get_train_dataloader())) for _ in range(2)]
    assert trained_numbers(looks) == epochs(pipeline, 1, 1) * 2
    with pytest.raises(TypeError, match="eval_dataset"):
        Trainer(language_model(), arguments, eval_dataset=pipeline.loader())

"""Tiny training runs that note their batches, for the tests of the adapters."""

import itertools

import batchline as bl
import lightning
import torch


def numbers(count, has_length=True):
    """Samples with an `n` below `count`, shuffled. Each also has tokens that tell `n`, and fields of no use."""
    samples = bl.from_dataset([{"n": n, "input_ids": [n + 1] * (n % 3 + 2), "name": str(n)} for n in range(count)])
    return samples.shuffle() if has_length else samples.shuffle().filter(bool)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def training_step(self, batch):
        self.seen.append(batch["n"][batch["valid"]].tolist())
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(model, data, checkpoint=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", enable_checkpointing="callbacks" in options, **quiet, **options)
    trainer.fit(model, data, ckpt_path=checkpoint)
    return model.seen


def language_model():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=128, **sizes))


def train(model, loader, folder, checkpoint=None, callbacks=None, **options):
    """Runs the Trainer with plain SGD, and gives the inputs of each call of the model."""
    import transformers
    from batchline.transformers import Trainer

    plain = {"optim": "sgd", "learning_rate": 0.1, "lr_scheduler_type": "constant", "max_grad_norm": 0}
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    arguments, calls = transformers.TrainingArguments(str(folder), **(plain | quiet | options)), []
    model.register_forward_pre_hook(lambda _, args, inputs: calls.append(inputs), with_kwargs=True)
    Trainer(model, arguments, train_dataset=loader, callbacks=callbacks).train(checkpoint and str(checkpoint))
    return calls


def trained_numbers(calls):
    """The `n` of each row that has a target."""
    return [(call["input_ids"][(call["labels"] != -100).any(1), 0] - 1).tolist() for call in calls]


def epochs(pipeline, count, most=None):
    """The `n` of each real row, for each step of a plain loop in one process."""
    loader = pipeline.loader()
    return [step["n"][step["valid"]].tolist() for _ in range(count) for step in itertools.islice(loader, most)]

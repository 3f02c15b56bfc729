"""The `Trainer` of transformers, with a loader as its `train_dataset`."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import transformers

from batchline._loader import Loader
from batchline._native import Checkpoint
from batchline.errors import CheckpointError

_IGNORED = -100
_OWN_FIELDS = ("valid", "segment_ids", "cumulative_lengths")


class _Fillers(dict[str, Any]):
    """A batch with no real row. The model still runs on it, since the other ranks wait for this one's gradients."""


class _Batches:
    """The loader as the trainer sees it. It has no `set_epoch`, because the loader counts its own epochs."""

    def __init__(self, trainer: "Trainer", loader: Loader) -> None:
        self._trainer, self._loader, self._has_begun = trainer, loader, False

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        is_first, self._has_begun = not self._has_begun, True
        if is_first:
            self._loader.load_state_dict(self._trainer._first_state())
        return map(self._trainer._model_inputs, self._read(is_first))

    def _read(self, is_first: bool) -> Iterator[Any]:
        batches = self._loader._next_pass()
        first = list(itertools.islice(batches, 1))
        # After a resume at an epoch's very end, the trainer expects the next epoch.
        yield from self._loader._next_pass() if is_first and not first else itertools.chain(first, batches)


class Trainer(transformers.Trainer):
    """Takes a `Loader` as its `train_dataset`, and keeps its position in each checkpoint, for any number of ranks.

    The pipeline makes the batches, so `per_device_train_batch_size` and `data_collator` apply to evaluation alone.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        evaluated = self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]
        if any(isinstance(dataset, Loader) for dataset in evaluated):
            raise TypeError("`eval_dataset` must be an ordinary dataset: only `train_dataset` can be a loader")
        self._loader: Loader | None = None
        self._start: Any = None
        self._before_fetch: tuple[int, Checkpoint | None] = (-1, None)

    def get_train_dataloader(self) -> Any:
        loader: Any = self.train_dataset
        if not isinstance(loader, Loader):
            self._loader = None
            return super().get_train_dataloader()
        if loader is not self._loader:
            loader._forget_look()
            self._loader, self._start = loader, loader.state_dict()
        self._before_fetch = (-1, None)
        return _Batches(self, loader)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Batches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def _first_state(self) -> Any:
        if self.state.global_step == 0 or self.args.ignore_data_skip or not self.is_in_train:
            return self._start
        stored: Any = self.state.stateful_callbacks
        if (saved := stored.get("batchline")) is None:
            raise CheckpointError(
                "this checkpoint has no position of a batchline loader: set `ignore_data_skip` to start the data afresh"
            )
        return saved

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        # All batches of an optimizer step are fetched at once, and a save can come before that step is made.
        if self._loader is not None and self._before_fetch[0] != self.state.global_step:
            self._before_fetch = self.state.global_step, self._loader.checkpoint()
        return super().get_batch_samples(*args, **kwargs)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        if self._loader is not None:
            step, position = self._before_fetch
            stored: Any = self.state.stateful_callbacks
            stored["batchline"] = self._loader._state_at(position if step == self.state.global_step else None, True)
        super()._save_checkpoint(*args, **kwargs)

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        loss: Any = super().compute_loss(model, inputs, *args, **kwargs)
        if not isinstance(inputs, _Fillers):
            return loss
        return (loss[0].nan_to_num() * 0, *loss[1:]) if isinstance(loss, tuple) else loss.nan_to_num() * 0

    def _model_inputs(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise TypeError(f"the Trainer needs each batch to be a dict, and this is a {type(batch).__name__}")
        fields = {name: torch.as_tensor(it) for name, it in batch.items() if isinstance(it, torch.Tensor | np.ndarray)}
        if "label" in fields and "labels" not in fields and "label" not in self.label_names:
            fields["labels"] = fields.pop("label")
        if "labels" not in fields and "input_ids" in fields and self._loss_shifts_labels:
            fields["labels"] = _next_token_labels(fields)
        self._set_signature_columns_if_needed()
        named = {*(self._signature_columns or ()), "shift_labels"}
        takes_all = not self.args.remove_unused_columns
        inputs = {name: it for name, it in fields.items() if name in named or (takes_all and name not in _OWN_FIELDS)}
        valid = fields.get("valid")
        return inputs if valid is None or valid.all() else _without_fillers(inputs, valid)


def _next_token_labels(fields: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """The tokens themselves, which the model shifts. Padding is no target, nor is the start of a packed document."""
    labels = fields["input_ids"].clone()
    if (mask := fields.get("attention_mask")) is not None:
        labels[mask == 0] = _IGNORED
    if (segments := fields.get("segment_ids")) is not None:
        labels[(segments == 0) | (segments != segments.roll(1, dims=1))] = _IGNORED
    return labels


def _without_fillers(inputs: dict[str, torch.Tensor], valid: torch.Tensor) -> dict[str, Any]:
    """Labels of tokens can be marked as ignored. Other labels cannot, so their rows are left out."""
    of_tokens = {
        name: labels.masked_fill(~valid[:, None], _IGNORED)
        for name in ("labels", "shift_labels")
        if (labels := inputs.get(name)) is not None and labels.ndim == 2 and not labels.is_floating_point()
    }
    if not valid.any():
        return _Fillers(inputs | of_tokens)
    if of_tokens:
        return inputs | of_tokens
    return {name: it[valid] if it.shape[:1] == valid.shape else it for name, it in inputs.items()}

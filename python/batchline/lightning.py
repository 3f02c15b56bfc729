"""Exact resumes in Lightning. There is nothing to call: a loader that `Trainer.fit` iterates over adds the callback.

Left alone, Lightning would store the position of rank 0 for all ranks, and count a batch that it has only fetched
ahead. It would also ignore that position after the end of an epoch, and if `estimated_stepping_batches` was read.
"""

import math
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from batchline import _state
from batchline._native import Checkpoint
from batchline.errors import CheckpointError

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def batches_for_fit(loader: Any, caller: FrameType | None) -> Iterator[Any] | None:
    """One epoch of the loader if Lightning's training loop is the caller. Lightning has no hook that tells it so."""
    while caller is not None:
        module = caller.f_globals.get("__name__", "")
        if module == __name__:
            resume: _Resume = caller.f_locals["self"]
            return resume.batches(loader, caller.f_locals["trainer"])
        if not module.startswith(_PACKAGES) or module.endswith(("evaluation_loop", "prediction_loop")):
            break
        if module.endswith((".loops.fit_loop", ".loops.training_epoch_loop")):
            trainer = caller.f_locals["self"].trainer
            return _callback(trainer, module.partition(".loops.")[0]).batches(loader, trainer)
        caller = caller.f_back
    return None


def _callback(trainer: Any, package: str) -> "_Resume":
    if not any(isinstance(callback, _Resume) for callback in trainer.callbacks):
        # Lightning comes under two names, each with its own base class.
        trainer.callbacks.append(type("BatchlineResume", (_Resume, sys.modules[package].Callback), {})())
    return next(callback for callback in trainer.callbacks if isinstance(callback, _Resume))


def _stateful_loaders(trainer: Any) -> list[Any]:
    """Those whose states Lightning stores, in its order."""
    combined = trainer.fit_loop._combined_loader
    loaders = [] if combined is None else combined.flattened
    return [it for it in loaders if hasattr(it, "state_dict") and hasattr(it, "load_state_dict")]


@dataclass
class _Reading:
    trained: Checkpoint | None = None
    """The position before the last fetch, if Lightning fetches one batch ahead."""
    must_rewind: bool = False
    """Whether a new loop must go back to that position, for the batch that was fetched and not used."""
    is_over: bool = False
    """Whether Lightning has resumed into an epoch that it has ended already."""


class _Resume:
    def __init__(self) -> None:
        self._readings: weakref.WeakKeyDictionary[Any, _Reading] = weakref.WeakKeyDictionary()
        self._states: list[Any] = []

    def batches(self, loader: Any, trainer: Any) -> Iterator[Any]:
        loop = trainer.fit_loop
        self._states = loop._combined_loader_states_to_load or self._states
        if loader not in self._readings:
            self._readings[loader] = _Reading()
            if loader.epoch == 0 and loop.epoch_progress.current.processed:
                # `reload_dataloaders_every_n_epochs` makes a new loader, which must not repeat the first order.
                loader.set_epoch(loop.epoch_progress.current.processed)
        return iter(()) if self._states else self._read(loader, loop)

    def _read(self, loader: Any, loop: Any) -> Iterator[Any]:
        reading, fetcher = self._readings[loader], loop._data_fetcher
        if reading.is_over:
            return
        if reading.must_rewind:
            loader.load_state_dict(reading.trained)
        is_ahead = fetcher.length is None and hasattr(fetcher, "batches")
        batches, reading.trained, reading.must_rewind = loader._next_pass(), None, False
        try:
            while True:
                if is_ahead:
                    reading.trained = batches.checkpoint()
                    reading.must_rewind = batches.is_endless or not batches.has_begun
                yield next(batches)
        except StopIteration:
            reading.must_rewind = False

    def on_train_start(self, trainer: Any, _: Any) -> None:
        loop = trainer.fit_loop
        states = loop._combined_loader_states_to_load or self._states
        loop._combined_loader_states_to_load, self._states = [], []
        if not states:
            return
        # The epoch loop is about to decide by these counts whether it goes on with the checkpoint's epoch.
        epoch, limit = loop.epoch_loop, trainer.num_training_batches
        is_full = epoch.batch_progress.current.processed >= limit
        is_new = not epoch.restarting or (epoch.restarted_on_train_batch_end and is_full)
        for loader, state in zip(_stateful_loaders(trainer), states, strict=True):
            if loader not in self._readings:
                continue
            self._readings[loader] = _Reading(is_over=is_full and not is_new)
            try:
                loader.load_state_dict(state)
            except CheckpointError:
                if is_new and trainer.reload_dataloaders_every_n_epochs:
                    continue
                raise
            loader.set_epoch(_state.from_state(state)[1] + is_new)
            if self._readings[loader].is_over:
                # The loop after one that has begun is the next epoch.
                loader._next_pass().begin()
        iter(loop._data_fetcher)

    def on_train_epoch_end(self, *_: Any) -> None:
        for reading in self._readings.values():
            reading.is_over = False

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["loops"]["fit_loop"]
        for at, loader in enumerate(_stateful_loaders(trainer)):
            if reading := self._readings.get(loader):
                saved["state_dict"]["combined_loader"][at] = loader._state_at(reading.trained, gather=True)
        progress = saved["epoch_loop.batch_progress"]
        if trainer.num_training_batches == math.inf and progress["total"]["completed"] < progress["total"]["processed"]:
            # After the last batch of data with no length, Lightning would resume with one epoch too few.
            progress["is_last_batch"] = False

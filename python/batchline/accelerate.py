"""A loader in Accelerate's checkpoints."""

from typing import Any

from batchline._loader import Loader
from batchline.dcp import Position


def register(accelerator: Any, loader: Loader) -> Loader:
    """Makes `save_state` and `load_state` keep the loader's position, on any number of ranks. It returns the loader.

    Every rank must call `save_state`. Accelerate writes the state of rank 0 alone, so those of all are gathered first.
    """
    accelerator.register_for_checkpointing(Position(loader))
    return loader

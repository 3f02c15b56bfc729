"""A fast dataloader that gives the same batches on every run, and resumes exactly on any number of ranks.

Start a `Pipeline` with `read` or `from_dataset`, chain stages on it, and iterate over its `loader()`.
"""

from batchline import vision
from batchline._candidates import CandidateSampler
from batchline._loader import Loader, Origin, Stats
from batchline._native import VERSION, Checkpoint, CheckpointFolder
from batchline._padding import Padding
from batchline._pipeline import Pipeline
from batchline._sources import (
    FileOptions,
    ImageFolder,
    from_dataset,
    image_folder,
    image_list,
    mix,
    read,
    read_tables,
    token_windows,
)
from batchline._steps import TupleBatch
from batchline.errors import BadRecord, CheckpointError, Error, ReadError, SetupError, Stalled, TooManyErrors

__version__ = VERSION

__all__ = [
    "BadRecord",
    "CandidateSampler",
    "Checkpoint",
    "CheckpointError",
    "CheckpointFolder",
    "Error",
    "FileOptions",
    "ImageFolder",
    "Loader",
    "Origin",
    "Padding",
    "Pipeline",
    "ReadError",
    "SetupError",
    "Stalled",
    "Stats",
    "TooManyErrors",
    "TupleBatch",
    "from_dataset",
    "image_folder",
    "image_list",
    "mix",
    "read",
    "read_tables",
    "token_windows",
    "vision",
]

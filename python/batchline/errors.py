"""The exceptions of a pipeline. One that your own callable raises keeps its own type."""

import re
from typing import NamedTuple


class Error(Exception):
    """A failure of a pipeline. Its message names the file, the record and the stage, where it has them."""

    stage: str | None = None
    """The name of the stage that failed."""
    file: str | None = None
    """The file that holds the record."""
    record: int | None = None
    """The record's line, counted from 1, or else its index, counted from 0."""


class BadRecord(Error, ValueError):
    """One record could not be read or mapped. The iterator can go on after it, and `skip_errors` drops it."""


class SetupError(Error, ValueError):
    """An argument, a path or the order of the stages is wrong: change the program."""


class ReadError(Error, OSError):
    """A disk, a server, a worker process or another rank has failed: resume when the cause is gone."""


class CheckpointError(Error, ValueError):
    """A checkpoint is damaged, or belongs to another pipeline."""


class TooManyErrors(Error):
    """There were more bad records than `skip_errors` was allowed to drop."""


class Stalled(Error, TimeoutError):
    """No item came within the `stall_limit`."""


class Failure(NamedTuple):
    """An exception in the place of one result, in a call for several items."""

    exception: BaseException
    is_fatal: bool = False


_CLASSES: dict[str, type[Error]] = {
    "BadRecord": BadRecord,
    "Setup": SetupError,
    "Environment": ReadError,
    "Checkpoint": CheckpointError,
    "TooManyErrors": TooManyErrors,
    "Stalled": Stalled,
}

# The advice in the crate's messages, and its spelling in Python.
_SPELLINGS = [
    (r"`(?:csv_|Files::)?(\w+)\(true\)`", r"`\1=True`"),
    (r"`(?:csv_|Files::)?(\w+)\(false\)`", r"`\1=False`"),
    (r"`(?:csv_|Files::)(\w+)\(([^`]*)\)`", r"`\1=\2`"),
    (r"`Files::columns`", "`fields`"),
    (r"`(?:csv_|Files::|Mix::|Packing::|Remote::)(\w+)`", r"`\1`"),
    (r"`distribute`, `shard`, `deal` or `lanes`", "`distribute`"),
    (r"`tfrecord_raw`", "`raw=True`"),
    (r"`GlobalBatch::uneven`", "`uneven=True`"),
    (r"`replicated(\(\))?`", "`loader(rank=0, world_size=1)`"),
    (r"`Checkpoint::merge`", "a list given to `load_state_dict`"),
    (r"`CheckpointFolder::load`", "`CheckpointFolder.load`"),
]


def from_native(
    kind: str,
    message: str,
    stage: str | None,
    origin: tuple[str, str | None, int] | None,
    cause: BaseException | None,
) -> BaseException:
    """The exception for one of the crate's errors."""
    if cause is not None and kind != "TooManyErrors":
        place = ", ".join(filter(None, [origin and origin[0], stage and f'stage "{stage}"']))
        # Raised as it is, this would end the user's loop as if the data had.
        if isinstance(cause, StopIteration | StopAsyncIteration):
            ended, cause = cause, RuntimeError(f"a callable raised {type(cause).__name__}")
            cause.__cause__ = ended
        if place:
            cause.add_note(f"batchline: at {place}")
        return cause
    for rust, python in _SPELLINGS:
        message = re.sub(rust, python, message)
    error = _CLASSES.get(kind, Error)(message)
    error.stage, error.__cause__ = stage, cause
    if origin is not None:
        _, error.file, error.record = origin
    return error

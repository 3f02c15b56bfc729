"""What runs inside a worker process."""

import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from batchline._channel import Channel
from batchline.errors import Failure


class WorkerTraceback(Exception):
    """The cause of an exception from a worker process. A traceback cannot be pickled, so this holds its text."""


def serve(function: Callable[[Any], Any], is_bulk: bool, channels: list[Channel]) -> None:
    # Ctrl-C reaches the whole process group, and is the trainer's to handle. Its handler of SIGTERM is not ours.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # After a fork, all workers would draw the same numbers.
    random.seed()
    np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
        torch.set_num_threads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pipes = [channel.pipe for channel in channels]
    with suppress(EOFError, OSError):
        while ready := wait(pipes):
            for channel in channels:
                if channel.pipe in ready:
                    channel.pipe.send_bytes(_answer(function, is_bulk, channel, channel.pipe.recv_bytes()))


def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _answer(function: Callable[[Any], Any], is_bulk: bool, channel: Channel, request: bytes) -> bytes:
    channel.progress[0] = 1
    items, progress = channel.decode(request), channel.progress
    if is_bulk:
        results = [_portable(*it) if type(it) is Failure else it for it in function(items)]
    else:
        results = []
        for progress[0], item in enumerate(items, 1):
            try:
                results.append(function(item))
            except BaseException as error:
                results.append(_portable(error))
    try:
        answer = channel.encode(results)
    except Exception:
        answer = channel.encode([_picklable(result) for result in results])
    channel.progress[0] = 0
    return answer


def _picklable(result: Any) -> Any:
    try:
        pickle.dumps(result, 5)
    except Exception as error:
        error.add_note("batchline: what a worker process returns must pickle")
        return _portable(error, is_fatal=True)
    return result


def _rebuilt(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    error.__dict__.update(state)
    return error


def _failure(pickled: bytes, text: str, is_fatal: bool) -> Failure:
    error = pickle.loads(pickled)
    error.__cause__ = WorkerTraceback(f"in the worker process:\n{text}")
    return Failure(error, is_fatal)


class _Call:
    """It unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _portable(error: BaseException, is_fatal: bool = False) -> _Call:
    """What unpickles as a `Failure`. An exception whose `__init__` has arguments of its own does not by itself."""
    text = "".join(traceback.format_exception(error))
    forms = [
        error,
        _Call(_rebuilt, type(error), error.args, error.__dict__),
        _Call(_rebuilt, type(error), (str(error),), {}),
    ]
    for form in forms:
        with suppress(Exception):
            pickle.loads(pickled := pickle.dumps(form))
            return _Call(_failure, pickled, text, is_fatal)
    return _Call(_failure, pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}")), text, is_fatal)

"""What runs inside a worker process."""

import multiprocessing
import os
import pickle
import signal
import stat
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from batchline._channel import Channel
from batchline._columns import Call, in_columns
from batchline._generators import Seeding
from batchline.errors import Failure


class WorkerTraceback(Exception):
    """The cause of an exception from a worker process. A traceback cannot be pickled, so this holds its text."""


def serve(function: Callable[[Any], Any], is_bulk: bool, channels: list[Channel]) -> None:
    # Ctrl-C reaches the whole process group, and is the trainer's to handle. Its handler of SIGTERM is not ours.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _reopen_files()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    calls = _Calls(function, is_bulk)
    pipes = [channel.pipe for channel in channels]
    with suppress(EOFError, OSError):
        while ready := wait(pipes):
            for channel in channels:
                if channel.pipe in ready:
                    channel.pipe.send_bytes(calls.answer(channel, channel.pipe.recv_bytes()))


def _reopen_files() -> None:
    """A forked process shares its place in each open file with the others, so their seeks and reads would mix."""
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                old, path = int(name), f"/proc/self/fd/{name}"
                # The link's own permissions say how the file was opened.
                if stat.S_ISREG(os.fstat(old).st_mode) and not os.lstat(path).st_mode & stat.S_IWUSR:
                    with open(path, "rb", buffering=0) as own:
                        own.seek(os.lseek(old, 0, os.SEEK_CUR))
                        os.dup2(own.fileno(), old, os.get_inheritable(old))


def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _Calls:
    def __init__(self, function: Callable[[Any], Any], is_bulk: bool) -> None:
        self._function, self._is_bulk = function, is_bulk
        self._seeding = Seeding(self._call)

    def answer(self, channel: Channel, request: bytes) -> bytes:
        self._progress = channel.progress
        self._progress[0] = 1
        decoded, seeds = channel.decode(request)
        unused = [decoded]
        results = self._seeding(lambda: unused.pop() if unused else channel.decode(request)[0], seeds)
        try:
            answer = channel.encode(in_columns(results))
        except Exception:
            answer = channel.encode([_picklable(result) for result in results])
        # A worker is ended by SIGKILL.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        self._progress[0] = 0
        return answer

    def _call(self, items: list[Any], before: int) -> list[Any]:
        function, progress, results = self._function, self._progress, []
        if self._is_bulk:
            progress[0] = before + 1
            return [_portable(*it) if type(it) is Failure else it for it in function(items)]
        for progress[0], item in enumerate(items, before + 1):
            try:
                results.append(function(item))
            except BaseException as error:
                results.append(_portable(error))
        return results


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


def _portable(error: BaseException, is_fatal: bool = False) -> Call:
    """What unpickles as a `Failure`. An exception whose `__init__` has arguments of its own does not by itself."""
    text = "".join(traceback.format_exception(error))
    forms = [
        error,
        Call(_rebuilt, type(error), error.args, error.__dict__),
        Call(_rebuilt, type(error), (str(error),), {}),
    ]
    for form in forms:
        with suppress(Exception):
            pickle.loads(pickled := pickle.dumps(form))
            return Call(_failure, pickled, text, is_fatal)
    return Call(_failure, pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}")), text, is_fatal)

"""Calling functions in a Python process of their own.

The live service does so for slow work. Readers of users' input do so, within limits of time and memory, where a
library may not stop or may crash. Calls and results are pickled over the child's standard input and output: both
ends are this program, and users' input is only ever an argument. Unlike `multiprocessing`, the child does not import
the caller's script, which therefore needs no `__main__` guard.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from typing import IO, Any, TypeVar

import cloudpickle
import psutil

T = TypeVar("T")
MEMORY_LIMIT = 512 * 2**20  # bytes, of a process started by `call_with_limits`
_WATCH_INTERVAL = 0.01  # s
_END_TIMEOUT = 5  # s
_LENGTH_BYTES = 8  # of the length that precedes each message
_OUT_OF_MEMORY = (b"MemoryError", b"memory allocation of")  # what Python and Rust print when memory is denied
_MODULE = "dryframe.kb.child_process"


class ProcessEndedError(Exception):
    """The child process ended before it had answered."""


class ChildProcess:
    """A Python process that takes one call at a time. It ends on `close`, or when its parent does."""

    def __init__(self, stderr: IO[bytes] | None = None) -> None:
        command = [sys.executable, "-P", "-m", _MODULE]  # -P keeps the user's working folder off the import path
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
        assert self._process.stdin
        assert self._process.stdout
        self._calls, self._replies = self._process.stdin, self._process.stdout

    def call(self, function: Callable[..., T], *args: Any, progress: Callable[..., object] | None = None) -> T:
        """Return `function(*args)` as run in the child, or raise what it raised there.

        If `progress` is given, the function gets a keyword argument of that name, whose calls reach this one.
        """
        request = cloudpickle.dumps((function, args, progress is not None))
        try:
            _write_message(self._calls, request)
        except (OSError, ValueError):  # the second if another thread has closed the pipe
            raise ProcessEndedError from None
        while True:
            kind, value = pickle.loads(_read_message(self._replies))
            if kind == "result":
                return value  # type: ignore[no-any-return]
            if kind == "error":
                raise value
            if progress:
                progress(*value)

    def is_alive(self) -> bool:
        """Return whether the process is still running."""
        return self._process.poll() is None

    def memory(self) -> int:
        """Return the process's resident memory in bytes, or 0 once it has ended."""
        try:
            return sum(process.memory_info().rss for process in [psutil.Process(self._process.pid), *self._launched()])
        except psutil.Error:
            return 0

    def close(self) -> int:
        """End the process, and with it any call under way in another thread. Return its exit status."""
        launched = self._launched()
        self._process.kill()
        status = self._process.wait()
        psutil.wait_procs(launched, _END_TIMEOUT)  # until then, the files that it has open cannot be deleted
        with suppress(OSError):  # part of a call was still to be sent
            self._calls.close()
        self._replies.close()
        return status

    def _launched(self) -> list[psutil.Process]:
        """On Windows a virtual environment's python only starts the real one, and takes that along when it ends."""
        if os.name == "nt" and self.is_alive():
            with suppress(psutil.Error):
                return list(psutil.Process(self._process.pid).children())
        return []


def call_with_limits(function: Callable[..., T], *args: Any, seconds: float) -> T:
    """Return `function(*args)` as run in a new process, which is ended after `seconds` or at `MEMORY_LIMIT`.

    Raises `TimeoutError` or `MemoryError` at a limit, `ProcessEndedError` with the cause after a crash, and
    otherwise whatever the function raised.
    """
    finished = threading.Event()
    breaches: list[Exception] = []

    def watch(child: ChildProcess) -> None:
        deadline = time.monotonic() + seconds
        while not finished.wait(_WATCH_INTERVAL):
            if child.memory() > MEMORY_LIMIT:
                breaches.append(MemoryError())
            elif time.monotonic() > deadline:
                breaches.append(TimeoutError())
            if breaches:
                child.close()
                return

    with tempfile.TemporaryFile() as stderr, closing(ChildProcess(stderr)) as child:
        threading.Thread(target=watch, args=(child,), daemon=True).start()
        try:
            return child.call(function, *args)
        except ProcessEndedError:
            if breaches:
                raise breaches[0] from None
            status = child.close()
            stderr.seek(0)
            printed = stderr.read()
            if any(words in printed for words in _OUT_OF_MEMORY):
                raise MemoryError from None
            last_line = printed.decode(errors="replace").strip().rpartition("\n")[2]
            raise ProcessEndedError(last_line or f"exit status {status}") from None
        finally:
            finished.set()


def _write_message(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(_LENGTH_BYTES))
    pipe.write(message)
    pipe.flush()


def _read_message(pipe: IO[bytes]) -> bytes:
    with suppress(OSError, ValueError):
        length = int.from_bytes(pipe.read(_LENGTH_BYTES))
        message = pipe.read(length)
        if message and len(message) == length:
            return message
    raise ProcessEndedError


def _serve_calls() -> None:
    """Answer the parent's calls. This is the child's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent, which then ends this process
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # The pipes now carry messages alone: the function reads nothing, and what it prints goes to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    sending = threading.Lock()  # a function may report progress from several threads

    def read_until_parent_ends() -> None:
        with suppress(ProcessEndedError):
            while True:
                requests.put(_read_message(calls))
        os._exit(0)

    def reply(kind: str, value: Any) -> None:
        message = cloudpickle.dumps((kind, value))
        with sending:
            _write_message(replies, message)

    threading.Thread(target=read_until_parent_ends, daemon=True).start()
    while True:
        try:
            function, args, reports_progress = pickle.loads(requests.get())
            options = {"progress": lambda *values: reply("progress", values)} if reports_progress else {}
            reply("result", function(*args, **options))
        except Exception as error:
            reply("error", _portable(error))


def _portable(error: Exception) -> Exception:
    """Return the error with its traceback as a note or, if it does not survive pickling, a `RuntimeError`."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(trace)
    copy.add_note(f"In the child process:\n{trace}")
    return copy


if __name__ == "__main__":
    try:
        _serve_calls()
    except BaseException:  # such as a panic in Rust
        traceback.print_exc()
        os._exit(1)  # an orderly exit would wait for the thread that reads the calls

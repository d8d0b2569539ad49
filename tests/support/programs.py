"""Other people's programs, such as brokers and clients, as peers of the product.

Under Wine they are the Linux machine's. `subprocess` can neither wait for nor read those, so they go through a shell.
"""

import ctypes
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.requirements import need
from tests.support.server import until

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")


def need_program(name):
    """Return the path of a program, or skip the test if there is none."""
    if UNDER_WINE:
        path = run_program("sh", "-c", f"PATH=$PATH:/usr/sbin command -v {name}").stdout.strip()
    else:
        path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    need(path, name)
    return path


def need_node(package):
    """Skip the test unless Node.js finds a package."""
    missing = run_program(need_program("node"), "-e", f"require.resolve('{package}')").returncode
    need(not missing, f"{package} in NODE_PATH")


def as_seen_by_programs(word):
    """Return a word of a command or a setting as text, and a `Path` in the form that such a program knows."""
    if UNDER_WINE and isinstance(word, Path):
        return f"{os.environ['WINEPREFIX']}/dosdevices/{word.drive.lower()}/{'/'.join(word.parts[1:])}"
    return str(word)


def run_program(*words, check=False):
    """Run a program to its end, and return a `CompletedProcess` with what it printed."""
    words = list(map(as_seen_by_programs, words))
    if not UNDER_WINE:
        return subprocess.run(words, capture_output=True, text=True, timeout=300, check=check)
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        status = _linux_shell(f"timeout 300 {shlex.join(words)} >{_quoted(out)} 2>{_quoted(err)}")
        done = subprocess.CompletedProcess(words, status, out.read_text("utf-8"), err.read_text("utf-8"))
    if check:
        done.check_returncode()
    return done


@contextmanager
def program_pipes(*words):
    """Run a program within the block, and give its standard input and output as text files."""
    with ExitStack() as stack:
        if UNDER_WINE:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            script = f'exec "$@" <>/dev/tcp/127.0.0.1/{listener.getsockname()[1]} >&0'
            stack.callback(_LinuxProcess("bash", "-c", script, "bash", *words).kill)
            listener.settimeout(60)
            connection = stack.enter_context(listener.accept()[0])
            yield [stack.enter_context(connection.makefile(mode, encoding="utf-8", newline="")) for mode in "wr"]
        else:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(words, encoding="utf-8", **pipes))
            stack.callback(process.kill)
            yield process.stdin, process.stdout


class _Process:
    """A program that runs beside the test."""

    def __init__(self, *words):
        self._popen = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_running(self):
        return self._popen.poll() is None

    def send(self, name):
        """Send a signal, such as STOP."""
        self._popen.send_signal(signal.Signals[f"SIG{name}"])

    def kill(self):
        self._popen.kill()
        self._popen.wait()


class _LinuxProcess:
    """The same from Wine. The shell that started it stays, to wait for it."""

    def __init__(self, *words):
        command = shlex.join(map(as_seen_by_programs, words))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "pid")
            file.touch()
            _linux_shell(f"({command} & echo $! >{_quoted(file)}; wait) >/dev/null 2>&1 &")
            self._pid = int(until(file.read_text))

    def is_running(self):
        return self.send("0")

    def send(self, name):
        return _linux_shell(f"kill -{name} {self._pid} 2>/dev/null") == 0

    def kill(self):
        self.send("KILL")
        until(lambda: not self.is_running())


start_program = _LinuxProcess if UNDER_WINE else _Process


def _quoted(path):
    return shlex.quote(as_seen_by_programs(path))


def _linux_shell(script):
    """Run a script outside Wine, and return its exit status."""
    words = (ctypes.c_char_p * 4)(b"/bin/sh", b"-c", f"exec </dev/null; {script}".encode(), None)
    return ctypes.CDLL("ntdll")["__wine_unix_spawnvp"](words, True)

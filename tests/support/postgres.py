"""PostgreSQL servers of a test's own on loopback, which it may stop, copy to a standby, and promote."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.support.programs import run_program
from tests.support.requirements import need
from tests.support.server import free_ports


@cache
def as_postgres():
    """Return the words to put before a command of PostgreSQL's, which refuses to run as root."""
    as_root = run_program("id", "-u").stdout.strip() == "0"
    return ("env", "-C", "/", "setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups") if as_root else ()


class Cluster:
    """One server with its data folder."""

    def __init__(self):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
        need(self.programs, "Debian's PostgreSQL programs")
        self.folder, (self.port,) = run_program(*as_postgres(), "mktemp", "-d").stdout.strip(), free_ports(1)
        self.url = f"postgresql://dryframe@127.0.0.1:{self.port}/postgres"

    def run(self, program, *words):
        """Run one of PostgreSQL's programs on the data folder, and return its exit status."""
        done = run_program(*as_postgres(), (self.programs / program).as_posix(), "-D", self.folder, *words)
        print(done.stderr, end="")
        return done.returncode

    def control(self, verb):
        """Start, promote, or stop as a crash would."""
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        return self.run("pg_ctl", "-l", f"{self.folder}/log", "-o", options, "-m", "immediate", "-w", verb)


@contextmanager
def cluster(primary=None):
    """Start a new server, or a standby that streams from `primary`."""
    server = Cluster()
    try:
        if primary:
            assert server.run("pg_basebackup", "-d", primary.url, "-R", "-c", "fast", "--no-sync") == 0
        else:
            assert server.run("initdb", "-U", "dryframe", "-A", "trust", "-E", "UTF8", "--no-sync") == 0
        assert server.control("start") == 0
        yield server
    finally:
        server.control("stop")
        run_program("rm", "-r", server.folder, check=True)

"""Real servers on loopback, each in a process that a test can stop, hang and start again."""

import getpass
import socket
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy

from tests.support.programs import (
    as_seen_by_programs,
    need_node,
    need_program,
    run_program,
    start_program,
)
from tests.support.server import free_ports, until

PASSWORD = "s3cret/Pa55@word"  # of MariaDB's user `reader`


class ServerProcess:
    """A server that listens on `port` between `start` and `stop`."""

    def __init__(self, port, *command):
        self.port, self._command = port, command

    def start(self):
        self._process = start_program(*self._command)
        until(self._listens, 120, 0.1)

    def stop(self):
        self._process.kill()

    @contextmanager
    def hung(self):
        self._process.send("STOP")
        try:
            yield
        finally:
            self._process.send("CONT")

    def _listens(self):
        assert self._process.is_running(), f"{self._command[0]} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def mariadb(folder):
    """Run MariaDB with a database `plant`. The server has `admin`, an engine, and `url` for the user `reader`."""
    program = need_program("mariadbd")
    (port,) = free_ports(1)
    common = [
        "--no-defaults",
        f"--datadir={as_seen_by_programs(folder / 'data')}",
        f"--user={getpass.getuser()}",
        "--innodb-log-file-size=8M",
    ]
    run_program("mariadb-install-db", *common, "--auth-root-authentication-method=normal", check=True)
    server = ServerProcess(
        port, program, *common, f"--port={port}", "--bind-address=127.0.0.1", "--socket=", "--skip-name-resolve"
    )
    server.start()
    try:
        address = f"mariadb+pymysql://root@127.0.0.1:{port}"
        with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
            connection.exec_driver_sql("CREATE DATABASE plant")
            connection.exec_driver_sql(f"GRANT ALL ON plant.* TO reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
        server.admin = sqlalchemy.create_engine(f"{address}/plant", poolclass=sqlalchemy.NullPool)
        server.url = f"mariadb://reader@127.0.0.1:{port}/plant"
        yield server
    finally:
        server.stop()


@contextmanager
def opcua_history(folder):
    """Run node-opcua on the `history.json` in `folder`. The server has a `url`."""
    need_node("node-opcua")
    (port,) = free_ports(1)
    server = ServerProcess(port, "node", Path(__file__).with_name("history_server.cjs"), port, folder)
    server.start()
    server.url = f"opc.tcp://127.0.0.1:{port}"
    try:
        yield server
    finally:
        server.stop()

"""The independent clients: Debian's mbpoll and npm's node-opcua-client."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import need_node, need_program, program_pipes, run_program


def mbpoll(port, reference, type_="3", count=1, unit=1, *options, write=()):
    """The values as it prints them, or its error. It counts from 1, and takes the low word first unless given -B."""
    words = [
        need_program("mbpoll"),
        "-1",
        "-q",
        "-o",
        10,
        "-p",
        port,
        "-a",
        unit,
        "-r",
        reference,
        "-t",
        type_,
        *options,
    ]
    words += ["127.0.0.1", *write] if write else ["-c", count, "127.0.0.1"]
    done = run_program(*words)
    return done.stderr if done.returncode else re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)


def text_of(hexadecimal):
    """Decode the text in registers that mbpoll printed in hexadecimal."""
    return b"".join(int(word, 16).to_bytes(2) for word in hexadecimal).rstrip(b"\0").decode()


@contextmanager
def node_opcua(port, folder, *login):
    """A function that reads fields of `north` from our server."""
    need_node("node-opcua-client")
    words = ["node", Path(__file__).with_name("read_nodes.cjs"), f"opc.tcp://127.0.0.1:{port}", folder, *login]
    with program_pipes(*words) as (requests, answers):

        def read(*fields):
            print(json.dumps([f"ns=2;s=north/{field}" for field in fields]), file=requests, flush=True)
            return json.loads(next(line for line in answers if line.startswith("answer "))[7:])

        yield read

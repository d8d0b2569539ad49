"""A server on the loop that `serve` uses, and clients that break off."""

import asyncio
import socket
import struct
import sys

from dryframe.adapters.event_loop import run_server

RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.data_received = transport.write


def test_clients_that_reset_their_connections_neither_stop_a_server_nor_fill_its_log(caplog):
    async def main():
        async with await asyncio.get_running_loop().create_server(Echo, "127.0.0.1", 0) as server:
            address = server.sockets[0].getsockname()
            for accepted_first in (False, False, False, True):
                with socket.create_connection(address) as client:
                    client.setsockopt(*RESET_ON_CLOSE)
                    if accepted_first:
                        await asyncio.sleep(0.1)
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"still there\n")
            assert await reader.readline() == b"still there\n"
            writer.close()

    run_server(asyncio.wait_for(main(), 30))
    assert not caplog.records

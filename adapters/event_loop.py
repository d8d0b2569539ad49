"""The event loop for servers: asyncio's own, which on Windows is mended to outlast clients that break off.

There, asyncio closes a listening socket for good if a client resets its connection before that is accepted, as port
scanners and health checks do (https://github.com/python/cpython/issues/93821). Its other loop takes only 512 sockets.
"""

import asyncio
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


def run_server(main: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine that listens for connections, as `asyncio.run` does."""
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(main)


if sys.platform == "win32":
    _RETRY_PAUSE = 1.0  # s after any other failure to accept, such as a lack of buffers
    # ERROR_UNEXP_NET_ERR, ERROR_NETNAME_DELETED, ERROR_CONNECTION_ABORTED, WSAECONNABORTED, WSAECONNRESET, WSAENOTCONN
    _CLIENT_HAS_LEFT = (59, 64, 1236, 10053, 10054, 10057)

    def _new_loop() -> asyncio.AbstractEventLoop:
        loop = asyncio.ProactorEventLoop(_Proactor())
        loop.set_exception_handler(_log_unless_a_client_left)
        return loop

    class _Proactor(asyncio.IocpProactor):
        """Goes on listening when a client cannot be accepted."""

        def accept(self, listener: socket.socket) -> asyncio.Future[Any]:
            return asyncio.ensure_future(self._next_client(listener))

        async def _next_client(self, listener: socket.socket) -> tuple[socket.socket, Any]:
            while True:
                try:
                    accepted, address = await super().accept(listener)
                except OSError as error:
                    if listener.fileno() == -1:  # the server has closed it
                        raise
                    if not _client_has_left(error):
                        await asyncio.sleep(_RETRY_PAUSE)
                else:
                    connection = _Connection(accepted.family, accepted.type, accepted.proto, accepted.detach())
                    connection.setblocking(False)
                    return connection, address

    class _Connection(socket.socket):
        """A socket that can be shut down after a reset. asyncio would fail, and go on counting it as open."""

        def shutdown(self, how: int, /) -> None:
            with suppress(OSError):
                super().shutdown(how)

    def _log_unless_a_client_left(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not _client_has_left(context.get("exception")):
            loop.default_exception_handler(context)

    def _client_has_left(error: BaseException | None) -> bool:
        return isinstance(error, OSError) and error.winerror in _CLIENT_HAS_LEFT

else:
    _new_loop = asyncio.new_event_loop

"""The connection to one PLC: made when it is needed, and made anew after any failure."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from dryframe.adapters.plc.fields import Field, Published
from dryframe.adapters.plc.points import PlcPoint, TagFault, Value
from dryframe.ontology.refusal import Refused

HANDSHAKE = 15.0  # s; a small PLC takes several for its first signature
_LOGIN_PAUSE = 30.0  # s after a refused login: trying at each poll would lock the account

T = TypeVar("T")
Writes = Sequence[tuple[PlcPoint, Field, Published]]

# Both libraries log each failed attempt. What matters is reported from here, once and in the plant's words.
for _library in ("asyncua", "pymodbus"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class PlcSession(Protocol):
    """One protocol's session with a PLC. Any exception ends it, and a `Refused` one says why."""

    async def open(self) -> None:
        """Connect and log in."""

    async def read(self, points: Sequence[PlcPoint]) -> list[Value | TagFault]:
        """Return each point's value as the PLC holds it, before scaling."""

    async def write(self, writes: Writes) -> list[TagFault | None]:
        """Write each value, and return its fault or None."""

    async def check_results(self, results: Sequence[tuple[PlcPoint, Field]]) -> list[TagFault | None]:
        """Return why each result could not be written, as far as that can be found without writing."""

    async def close(self) -> None:
        """Disconnect, whether or not `open` succeeded."""


class LoginRefused(Refused):
    """The PLC refuses the user or the password."""


class NoAnswer(Exception):  # noqa: N818
    """The PLC gave no answer. The message says why."""


class PlcConnection:
    """Opens a session with one PLC on demand, and shares it between the pollers and writers."""

    def __init__(self, name: str, address: str, session: Callable[[], PlcSession], timeout: float) -> None:
        self.name, self.timeout = f"{name} ({address})", timeout
        self._new_session = session
        self._session: PlcSession | None = None
        self._opening: asyncio.Task[PlcSession] | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._not_before = 0.0

    async def ask(self, request: Callable[[PlcSession], Awaitable[T]], timeout: float) -> T:
        """Return what `request` gives within `timeout` seconds, or raise `NoAnswer`."""
        try:
            async with asyncio.timeout(timeout):
                if self._session:
                    with suppress(Exception):  # PLCs close idle connections, and forget them in a restart
                        return await self._attempt(self._session, request)
                return await self._attempt(await self._open_session(), request)
        except Exception as error:  # the libraries raise many kinds, and none may end the polling
            raise NoAnswer(f"The PLC {self.name} {_describe_failure(error)}.") from error

    def disconnect(self) -> None:
        """Drop the session. The next request opens a new one."""
        if self._session:
            self._drop(self._session)

    async def close(self) -> None:
        """Drop the session and any handshake, and wait until they have ended."""
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        self.disconnect()
        if self._closing:
            await asyncio.wait(self._closing)

    async def _attempt(self, session: PlcSession, request: Callable[[PlcSession], Awaitable[T]]) -> T:
        try:
            return await request(session)
        except BaseException:  # also on giving up: a late answer must not be taken for the next one
            if session is self._session:
                self._drop(session)
            raise

    async def _open_session(self) -> PlcSession:
        """Return the session, opening one if need be. Callers share one handshake, which goes on when they give up."""
        if self._session:
            return self._session
        if self._opening is None or (self._opening.done() and asyncio.get_running_loop().time() >= self._not_before):
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._opening.done() and (error := self._opening.exception()):
            raise error.with_traceback(None)
        return await asyncio.shield(self._opening)

    async def _open(self) -> PlcSession:
        session = self._new_session()
        try:
            async with asyncio.timeout(max(HANDSHAKE, self.timeout)):
                await session.open()
        except BaseException as error:
            if isinstance(error, LoginRefused):
                self._not_before = asyncio.get_running_loop().time() + _LOGIN_PAUSE
            self._drop(session)
            raise
        self._session = session
        return session

    def _drop(self, session: PlcSession) -> None:
        async def close() -> None:
            with suppress(Exception):
                await session.close()

        self._session = None
        self._closing.add(task := asyncio.create_task(close()))
        task.add_done_callback(self._closing.discard)


def _describe_failure(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error).rstrip(".")
    if isinstance(error, TimeoutError):
        return "does not answer in time"
    if isinstance(error, OSError) and error.errno:
        # On Linux, asyncio puts words of its own in `strerror`. On Windows, the number says only "Invalid argument".
        cause = os.strerror(error.errno) if error.errno > 0 and os.name == "posix" else error.strerror
        return f"cannot be reached: {str(cause).rstrip('.')}"
    return f"broke off: {str(error).rstrip('.') or type(error).__name__}"

"""The clocks of the live service. The engine reads none: the service writes the time into entries."""

import asyncio
import time

import msgspec

from dryframe.engine.times import present

_LARGEST_STEP = 24 * 3600 * 10**6  # µs by which the clock may jump ahead and be believed at once
_PROBATION = 3600 * 10**6  # µs for which it must keep to a larger step


class Clock:
    """The system's clock."""

    def now(self) -> int:
        """Microseconds since 1970 UTC. It may step either way."""
        return present()

    def monotonic(self) -> int:
        """Microseconds from any origin. It never steps."""
        return time.monotonic_ns() // 1000

    async def sleep(self, length: int) -> None:
        """Wait for so many microseconds."""
        await asyncio.sleep(length / 1e6)


class ClockReading(msgspec.Struct, frozen=True):
    """The time by the system's clock, and what it would be without a large step ahead that is still in doubt."""

    wall: int
    steady: int

    def believed(self, last_sample: int | None) -> int:
        """The time for a dryer. A step that brings the clock near to the dryer's last sample is no longer in doubt."""
        return self.wall if self.wall - max(self.steady, last_sample or 0) <= _LARGEST_STEP else self.steady


class StepGuard:
    """Doubts a clock that has jumped over a day ahead, for an hour. No later sample could go before one stamped so."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._offset = clock, clock.now() - clock.monotonic()
        self._stepped: int | None = None  # when, by the monotonic clock

    def read(self) -> ClockReading:
        """Read the clock."""
        wall, monotonic = self._clock.now(), self._clock.monotonic()
        if wall - monotonic - self._offset > _LARGEST_STEP:
            self._stepped = monotonic if self._stepped is None else self._stepped
            if monotonic - self._stepped < _PROBATION:
                return ClockReading(wall, monotonic + self._offset)
        self._offset, self._stepped = wall - monotonic, None
        return ClockReading(wall, wall)


class FastClock(Clock):
    """A clock that runs from `start` (microseconds since 1970 UTC) at `speed` times the real rate."""

    def __init__(self, start: int, speed: float) -> None:
        self.start, self.speed, self._origin = start, speed, super().monotonic()

    def now(self) -> int:
        """Microseconds since 1970 UTC, in simulated time."""
        return self.start + self.monotonic()

    def monotonic(self) -> int:
        """Simulated microseconds since this clock was made."""
        return int((super().monotonic() - self._origin) * self.speed)

    async def sleep(self, length: int) -> None:
        """Wait for so many simulated microseconds."""
        await super().sleep(int(length / self.speed))

"""What every simulated dryer shares: a clock, setpoints, noisy sensors, a late lab, and faults."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from math import inf, isfinite
from typing import ClassVar, NamedTuple

from dryframe.adapters.simulator.randomness import DAY, RandomStream

START = datetime(2025, 10, 1, tzinfo=UTC)
SENSOR_FAULTS = ("failed_sensor", "frozen_sensor")


class SimulatedLabResult(NamedTuple):
    """The results for one sample that was sent to the lab."""

    time: datetime  # when the sample was taken
    reported: datetime
    values: dict[str, float]


class SimulatedSample(NamedTuple):
    """One period of a plant. `lab` holds the results reported in it; `truth` is what no instrument tells."""

    time: datetime
    readings: dict[str, float | None]
    batch: str | None
    material: str
    lab: tuple[SimulatedLabResult, ...]
    truth: dict[str, float | None]


class Sensor(NamedTuple):
    """The noise, resolution and range of an instrument or a lab method."""

    noise: float  # standard deviation
    decimals: int = 1
    low: float = -inf
    high: float = inf


class FaultTiming(NamedTuple):
    """How long a fault lasts, and how often it happens by itself."""

    minutes: float  # how long it usually lasts
    days_between: float = inf  # how often it happens unasked


class Plant(ABC):
    """A simulated dryer. The same seed and the same actions give the same samples.

    With `operator` false the setpoints stay where `write` puts them. With `random_faults` false the only faults are
    those given to `inject`. Both can be changed between steps.
    """

    name: ClassVar[str]  # of the dryer in its site file
    period: ClassVar[float]  # s
    sensors: ClassVar[Mapping[str, Sensor]]
    bounds: ClassVar[Mapping[str, tuple[float, float]]]  # of the setpoints, each named as the signal that follows it
    lab_methods: ClassVar[Mapping[str, Sensor]]  # what the lab measures
    truths: ClassVar[tuple[str, ...]]
    faults: ClassVar[Mapping[str, FaultTiming]]

    def __init__(
        self, seed: int = 0, start: datetime = START, *, operator: bool = True, random_faults: bool = True
    ) -> None:
        if start.tzinfo is None:
            raise ValueError("The start of a simulation needs a time zone.")
        self.seed, self.operator, self.random_faults = seed, operator, random_faults
        self.setpoints: dict[str, float] = {}
        self.batch: str | None = None
        self.material = ""
        self._tick = timedelta(seconds=self.period)
        self.time = start.astimezone(UTC) - self._tick  # of the latest sample
        self._clock = start.timestamp() % DAY - self.period  # s since the midnight before the start
        self._noise, self._lab_noise, self._fault_stream = (
            RandomStream(seed, stream) for stream in ("sensors", "lab", "mishaps")
        )
        self._instruments = [(name, s.noise, 10.0**s.decimals, s.low, s.high) for name, s in self.sensors.items()]
        self._readings: dict[str, float | None] = {}
        self._in_lab: list[SimulatedLabResult] = []
        self._active: dict[str | tuple[str, str], float] = {}  # a fault, or a fault and its sensor: when it ends
        self._next_fault = self._clock + self._wait_for_fault()
        self._build()

    @classmethod
    def site(cls) -> str:
        """Return the text of a `site.yaml` for this dryer."""
        return (files(__package__) / "sites" / f"{cls.name}.yaml").read_text(encoding="utf-8")

    @property
    def in_lab(self) -> tuple[SimulatedLabResult, ...]:
        """The results of the lab samples that have been taken, and are yet to be reported."""
        return tuple(self._in_lab)

    def write(self, setpoint: str, value: float) -> None:
        """Move a setpoint. Like a PLC, the plant holds it within `bounds`."""
        if setpoint not in self.bounds:
            raise ValueError(f"The simulated {self.name} has no setpoint {setpoint}: use {' or '.join(self.bounds)}.")
        if not isfinite(value):
            raise ValueError(f"The setpoint {setpoint} must be a finite number, not {value}.")
        low, high = self.bounds[setpoint]
        self.setpoints[setpoint] = min(high, max(low, value))

    def inject(self, fault: str, signal: str | None = None, minutes: float | None = None) -> None:
        """Start one of `faults` at the next step. A sensor fault strikes `signal`, by default the first sensor."""
        if fault not in self.faults:
            raise ValueError(f"The simulated {self.name} has no fault {fault}: use one of {', '.join(self.faults)}.")
        if signal is not None and fault not in SENSOR_FAULTS:
            raise ValueError(f"The fault {fault} strikes the whole dryer, so it takes no signal.")
        if signal is not None and signal not in self.sensors:
            raise ValueError(f"The simulated {self.name} has no sensor {signal}: use one of {', '.join(self.sensors)}.")
        key = (fault, signal or next(iter(self.sensors))) if fault in SENSOR_FAULTS else fault
        self._active[key] = self._clock + 60 * (self.faults[fault].minutes if minutes is None else minutes)

    def step(self) -> SimulatedSample:
        """Advance by one period."""
        if self._clock >= self._next_fault:
            self._start_random_fault()
        self.time += self._tick
        self._clock += self.period
        if self._active:
            self._active = {fault: end for fault, end in self._active.items() if end >= self._clock}
        actual, truth = self._advance()
        readings = self._read(actual)
        lab = self._reported() if self._in_lab and self._in_lab[0].reported <= self.time else ()
        sample = SimulatedSample(self.time, readings, self.batch, self.material, lab, truth)
        if self.operator:
            self._operate(sample)
        return sample

    def run(self, hours: float) -> Iterator[SimulatedSample]:
        """Yield the samples of the next `hours`."""
        return (self.step() for _ in range(round(hours * 3600 / self.period)))

    @abstractmethod
    def _build(self) -> None:
        """Set the dryer's first state."""

    @abstractmethod
    def _advance(self) -> tuple[tuple[float, ...], dict[str, float | None]]:
        """Move the physics on. Gives the actual value at each of `sensors`, in order, and the truth."""

    @abstractmethod
    def _operate(self, sample: SimulatedSample) -> None:
        """Do what the operator would on seeing `sample`, of which the truth is hidden."""

    def _stream(self, stream: str) -> RandomStream:
        return RandomStream(self.seed, stream)

    def _send_to_lab(self, actual: Mapping[str, float], minutes: float) -> None:
        """Take a sample now, whose result comes `minutes` later."""
        values = {}
        for name, value in actual.items():
            noise, decimals, low, high = self.lab_methods[name]
            values[name] = round(min(high, max(low, value + noise * self._lab_noise.normal())), decimals)
        self._in_lab.append(SimulatedLabResult(self.time, self.time + timedelta(minutes=minutes), values))
        self._in_lab.sort(key=lambda result: result.reported)

    def _reported(self) -> tuple[SimulatedLabResult, ...]:
        ready = tuple(result for result in self._in_lab if result.reported <= self.time)
        del self._in_lab[: len(ready)]
        return ready

    def _read(self, actual: tuple[float, ...]) -> dict[str, float | None]:
        normal = self._noise.normal
        readings: dict[str, float | None] = {}
        for (name, noise, scale, low, high), value in zip(self._instruments, actual, strict=True):
            value = round((value + noise * normal()) * scale) / scale
            readings[name] = low if value < low else high if value > high else value
        for key in self._active:
            if isinstance(key, tuple):
                fault, signal = key
                readings[signal] = None if fault == "failed_sensor" else self._readings.get(signal, readings[signal])
        self._readings = readings.copy()
        return readings

    def _wait_for_fault(self) -> float:
        return self._fault_stream.rng.expovariate(sum(1 / fault.days_between for fault in self.faults.values()) / DAY)

    def _start_random_fault(self) -> None:
        rng = self._fault_stream.rng
        (fault,) = rng.choices(list(self.faults), [1 / fault.days_between for fault in self.faults.values()])
        signal = rng.choice(list(self.sensors)) if fault in SENSOR_FAULTS else None
        minutes = self.faults[fault].minutes * rng.uniform(0.5, 1.5)
        self._next_fault = self._clock + self._wait_for_fault()
        if self.random_faults:
            self.inject(fault, signal, minutes)

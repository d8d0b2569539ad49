"""The stages that come before any frame: lab results that fall due, the sensor checks, and whether the dryer runs."""

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference import lab, operation, readings
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.lab import LabDelivery
from dryframe.engine.inference.operation import OperatingStatus
from dryframe.engine.inference.readings import Readings
from dryframe.engine.inference.segment import Segment
from dryframe.engine.inference.state import State
from dryframe.kb.entries import Floats, Mask


class Observation(msgspec.Struct, frozen=True):
    """All that is known of the dryer on one segment. It is the input of every later stage."""

    segment: Segment
    lab: LabDelivery
    readings: Readings
    stopped: Mask | None  # None for nowhere
    status: OperatingStatus

    @property
    def running(self) -> Mask:
        """Where the dryer is not known to be stopped."""
        return np.ones(len(self.segment.time), bool) if self.stopped is None else ~self.stopped

    def with_estimate(self, variable: int, estimate: Floats) -> "Observation":
        """The same observation with an output's estimates among its values, for the frames and rules that read it."""
        values = self.readings.values.copy()
        values[variable] = estimate
        return replace(self, readings=replace(self.readings, values=values))


def observe(plan: CompiledPlan, state: State, segment: Segment) -> tuple[State, Observation]:
    """Run the stages that come before any frame, in their order. Training builds its inputs with this too."""
    lab_memory, delivery = lab.deliver(state.lab, segment.time)
    sensors, taken = readings.take(plan, state.sensors, segment, delivery.due)
    running = operation.check_running(plan, taken)
    sensors, checked = readings.check_movement(plan, sensors, segment, taken, running.stopped)
    operation_memory, status = operation.operating_status(plan, state.operation, segment.time, checked, running)
    state = replace(
        state,
        time=segment.time.item(-1),
        material=segment.material,
        batch=segment.batch,
        batch_start=segment.batch_start,
        lab=lab_memory,
        sensors=sensors,
        operation=operation_memory,
    )
    return state, Observation(segment, delivery, checked, running.stopped, status)

"""From an array as a user holds it to a stack of states."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import States
from shared.choices import choose
from shared.errors import InputError
from shared.maps.batching import batches, join
from shared.maps.layout import to_stack
from shared.maps.units import Unit, extent, grid_bits, infer_unit, to_radians
from shared.surface import Surface

UNIT_WORDS = {
    Unit.STATE: "states",
    Unit.RAD: "radians",
    Unit.DEG: "degrees",
    Unit.PI: "multiples of pi",
    Unit.TURN: "turns",
    Unit.PHASOR: "phasors",
}


@dataclass(frozen=True)
class Reading:
    """What the user says about their maps. What they leave out is inferred, if it can be."""

    bits: int | None = None
    unit: str | None = None
    shape: tuple[int, int] | None = None
    order: str | None = None  # of flat maps: row or column
    var: str | None = None  # in a file of several arrays
    first_state: int = 0  # what the maps call state 0
    columns: slice | None = None  # of a file's table, counted from 0


@dataclass(frozen=True)
class Maps:
    states: States  # [N, H, W]
    surface: Surface
    unit: Unit  # as they were given
    layout: str = ""

    def __str__(self) -> str:
        count = len(self.states)
        return (
            f"{count} map{'s' * (count > 1)}, {self.surface}, read as {UNIT_WORDS[self.unit]}"
            + f" ({self.layout})" * bool(self.layout)
        )


def interpret(values: NDArray[Any], reading: Reading, matlab: bool = False) -> Maps:
    if values.dtype.kind not in "biufc":
        raise InputError(
            f"maps must be numbers, not {'text or other things' if values.dtype == object else values.dtype}"
        )
    if not values.size:
        raise InputError("there are no maps")
    values, layout = to_stack(values, reading.shape, reading.order, matlab)
    rows, cols = values.shape[1:]
    surface = Surface(rows, cols, 1 if reading.bits is None else reading.bits)
    if values.dtype.kind in "fc":
        _check_finite(values)
    if values.dtype.kind == "c" and reading.unit not in (None, Unit.PHASOR):
        raise InputError(f"complex values are phasors, not unit {reading.unit}")
    if reading.first_state:
        if reading.unit not in (None, Unit.STATE) or values.dtype.kind == "c":
            raise InputError("--first-state is for states, not for phases")
        values, reading = _counted_from_zero(values, reading.first_state), replace(reading, unit=Unit.STATE)
    unit = infer_unit(values, reading.bits) if reading.unit is None else choose(Unit, reading.unit)
    if unit == Unit.STATE:
        if reading.bits is None and extent(values)[1] > 1:
            raise InputError("states other than 0 and 1 need --bits")
        states = (surface.checked_states(batch) for batch in batches(values))
    else:
        surface = Surface(rows, cols, reading.bits or grid_bits(values, unit))
        states = (surface.nearest_states(to_radians(batch, unit)) for batch in batches(values))
    return Maps(join(states), surface, unit, layout)


def _counted_from_zero(values: NDArray[Any], first_state: int) -> NDArray[Any]:
    if (least := extent(values)[0]) < first_state:
        raise InputError(f"the maps hold {least:g}, which is below --first-state {first_state}")
    return join(batch - np.float32(first_state) for batch in batches(values))


def _check_finite(values: NDArray[Any]) -> None:
    before = 0
    for batch in batches(values):
        if not np.isfinite(batch).all():
            index, row, col = np.argwhere(~np.isfinite(batch))[0] + 1
            raise InputError(f"map {before + index}, row {row}, column {col} is NaN or infinite")
        before += len(batch)

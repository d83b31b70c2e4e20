"""From an array as a user holds it to a stack of states."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import States
from shared.choices import choose
from shared.errors import InputError
from shared.maps.layout import to_stack
from shared.maps.units import Unit, grid_bits, infer_unit, runs, to_radians
from shared.surface import Surface

UNIT_WORDS = {Unit.STATE: "states", Unit.RAD: "radians", Unit.DEG: "degrees", Unit.PHASOR: "phasors"}


@dataclass(frozen=True)
class Reading:
    """What the user says about their maps. What they leave out is inferred, if it can be."""

    bits: int | None = None
    unit: str | None = None
    shape: tuple[int, int] | None = None
    order: str | None = None  # of flat maps: row or column
    var: str | None = None  # in a file of several arrays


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
        raise InputError(f"maps must be numbers, not {values.dtype}")
    if not values.size:
        raise InputError("there are no maps")
    values, layout = to_stack(values, reading.shape, reading.order, matlab)
    rows, cols = values.shape[1:]
    surface = Surface(rows, cols, 1 if reading.bits is None else reading.bits)
    if values.dtype.kind in "fc" and not all(np.isfinite(run).all() for run in runs(values)):
        index, row, col = np.argwhere(~np.isfinite(values))[0] + 1
        raise InputError(f"map {index}, row {row}, column {col} is NaN or infinite")
    if values.dtype.kind == "c" and reading.unit not in (None, Unit.PHASOR):
        raise InputError(f"complex values are phasors, not unit {reading.unit}")
    unit = infer_unit(values, reading.bits) if reading.unit is None else choose(Unit, reading.unit)
    if unit == Unit.STATE:
        if reading.bits is None and values.max() > 1:
            raise InputError("states other than 0 and 1 need --bits")
        states = [surface.checked_states(run) for run in runs(values)]
    else:
        surface = Surface(rows, cols, reading.bits or grid_bits(values, unit))
        states = [surface.nearest_states(to_radians(run, unit)) for run in runs(values)]
    return Maps(np.ascontiguousarray(np.concatenate(states)), surface, unit, layout)

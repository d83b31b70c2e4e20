"""A surface's shape and bit depth, the responses of its states, and the rounding of phases to states."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Complexes, Floats, Integers, States
from shared.errors import InputError

MIN_ELEMENTS = 4
MAX_ELEMENTS = 65_536
MAX_BITS = 8


@dataclass(frozen=True)
class Surface:
    """`rows` x `cols` elements. State s is the phase 2*pi*s / 2**bits."""

    rows: int
    cols: int
    bits: int

    def __post_init__(self) -> None:
        if min(self.rows, self.cols) < 1 or not MIN_ELEMENTS <= self.elements <= MAX_ELEMENTS:
            raise InputError(f"a surface has {MIN_ELEMENTS} to {MAX_ELEMENTS} elements, not {self.rows}x{self.cols}")
        if not 1 <= self.bits <= MAX_BITS:
            raise InputError(f"bits must be from 1 to {MAX_BITS}, not {self.bits}")

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols} {self.bits}-bit"

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def elements(self) -> int:
        return self.rows * self.cols

    @property
    def levels(self) -> int:
        return 1 << self.bits

    @property
    def step_rad(self) -> float:
        return math.tau / self.levels

    @cached_property
    def responses(self) -> Complexes:
        """[levels]: the reflection coefficient of each state."""
        responses: Complexes = np.exp(1j * self.phases_rad(np.arange(self.levels)))
        return responses

    def phases_rad(self, states: Integers) -> Floats:
        """The phases of `states` (any shape), in [0, 2*pi)."""
        return states * self.step_rad

    def nearest_states(self, phases_rad: Floats) -> States:
        """The states nearest on the circle to `phases_rad` (any shape, any range)."""
        steps = np.rint(phases_rad / self.step_rad)
        if not np.abs(steps).max(initial=0) < 2**15:  # a float's remainder is slow, and seldom needed
            if not np.isfinite(steps).all():
                raise InputError("a phase is NaN or infinite")
            steps %= self.levels
        states: States = steps.astype(np.int16).astype(np.uint8) & np.uint8(self.levels - 1)
        return states

    def coarse_digits(self, states: States, kept_bits: int) -> Integers:
        """`states` (any shape), rounded to the nearest of 2**kept_bits levels."""
        dropped = self.bits - kept_bits
        digits: Integers = ((states.astype(int) + (1 << dropped >> 1)) >> dropped) % (1 << kept_bits)
        return digits

    def checked_states(self, values: NDArray[Any]) -> States:
        """`values` (any shape) as states, refusing whatever is not a state of this surface."""
        if values.dtype.kind == "f":
            if not np.isfinite(values).all():
                raise InputError("a state is NaN or infinite")
            if (values != np.rint(values)).any():
                raise InputError("states must be whole numbers")
        if values.size and not 0 <= values.min() <= values.max() < self.levels:
            raise InputError(
                f"a {self.bits}-bit surface has states 0 to {self.levels - 1}, "
                f"but the maps hold {values.min():g} to {values.max():g}"
            )
        return values.astype(np.uint8, copy=False)


def parse_shape(text: str) -> tuple[int, int]:
    """Rows and columns from text such as `16x16`."""
    rows, _, cols = text.lower().partition("x")
    if not (rows.isdecimal() and cols.isdecimal()):
        raise InputError(f"a shape is written ROWSxCOLUMNS, such as 16x16, not {text!r}")
    return int(rows), int(cols)

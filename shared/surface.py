"""An ideal surface: its shape and bit depth, the responses of its states, and the rounding of phases to states.

`shared.boards` has its two subclasses: a real `Board`, and the `Carrier` on which codecs carry a board's maps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Complexes, Flags, Floats, Integers, Requested, States
from shared.errors import InputError

if TYPE_CHECKING:
    from shared.boards.board import Board

MIN_ELEMENTS = 4
MAX_ELEMENTS = 65_536
MAX_BITS = 8
GRID_SUBSTEPS = 16


class ElementGrid(NamedTuple):
    """The evenly spaced points over which beams are defined. Unless a board has gaps, they are the elements."""

    shape: tuple[int, int]
    # Of each row and each column of elements, from the first point, in sixteenths of the points' spacing.
    places: tuple[tuple[int, ...], tuple[int, ...]] | None = None

    def element_places(self) -> Sequence[Sequence[int]]:
        return self.places or [range(0, GRID_SUBSTEPS * side, GRID_SUBSTEPS) for side in self.shape]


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

    def can_take(self, other: "Surface") -> bool:
        """Whether this surface can be set to maps for the other. One with no board file takes any board of its size."""
        return self == other if self.board else (self.shape, self.bits) == (other.shape, other.bits)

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

    @property
    def grid(self) -> ElementGrid:
        return ElementGrid(self.shape)

    @property
    def board(self) -> "Board | None":
        """The real board that it is or stands for."""
        return None

    @property
    def live(self) -> Flags | None:
        """[H, W]: the elements that work, unless all do."""
        return None

    @property
    def depth(self) -> int:
        """The bits to which its maps have been rounded."""
        return self.bits

    @cached_property
    def responses(self) -> Complexes:
        """[levels]: the reflection coefficient of each state."""
        responses: Complexes = np.exp(1j * self.phases_rad(np.arange(self.levels)))
        return responses

    @cached_property
    def single_responses(self) -> Complexes:
        """The same, in single precision."""
        return self.responses.astype(np.complex64)

    def reflections(self, states: States) -> Complexes:
        """Maps [..., H, W] -> each element's reflection coefficient."""
        return self.responses[states]

    def live_phasors(self, states: States) -> Complexes:
        """Flat maps [..., M] -> their responses in single precision, with 0 at dead elements."""
        phasors = self.single_responses.take(states)
        return phasors if self.live is None else phasors * self.live.ravel()

    @property
    def live_elements(self) -> int:
        return self.elements if self.live is None else int(self.live.sum())

    def agreements(self, requested: Requested, applied: States) -> Complexes:
        """Each element's a conj(t), as docs/definitions.md has it, for maps [..., H, W]."""
        return self.responses.take((applied - requested) & (self.levels - 1))

    def best_agreement(self, requested: Requested) -> Floats | float:
        """[N]: the most that the real parts of each map's `agreements` can sum to."""
        if not self.board:
            return self.elements
        best: Floats = self.agreements(requested, self.states_of(requested)).sum(axis=(1, 2)).real
        return best

    def states_of(self, requested: Requested) -> States:
        """The best states for maps [..., H, W]."""
        return requested

    def carried(self, requested: Requested) -> States:
        """The user's maps [N, H, W], as the codecs take them."""
        return requested

    def driven(self, decoded: States) -> States:
        """Maps from a decoder [..., h, w], as the hardware takes them."""
        return decoded

    def snapped(self, states: States, elements: Integers | slice = slice(None)) -> States:
        """What a codec's states [..., n] at these elements come to, once the hardware has rounded them."""
        return states

    def half_arcs_rad(self, states: States, elements: Integers | slice = slice(None)) -> Floats:
        """For each of a codec's states [..., n]: how far a phase may stray, and still round to the same state."""
        return np.full(states.shape, self.step_rad / 2, np.float32)

    def phases_rad(self, states: Integers) -> Floats:
        """The phases of `states` (any shape), in [0, 2*pi)."""
        return states * self.step_rad

    def nearest_states(self, phases_rad: Floats) -> States:
        """The states nearest on the circle to `phases_rad` (any shape, any range)."""
        steps = np.rint(phases_rad / self.step_rad)
        if not np.vdot(steps, steps) < 2.0**60:  # a float's remainder is slow, and seldom needed
            if not np.isfinite(steps).all():
                raise InputError("a phase is NaN or infinite")
            steps %= self.levels
        states: States = steps.astype(np.int32).astype(np.uint8) & np.uint8(self.levels - 1)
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
                f"{'the board' if self.board else f'a {self.bits}-bit surface'} has states 0 to {self.levels - 1}, "
                f"but the maps hold {values.min():g} to {values.max():g}"
            )
        return values.astype(np.uint8, copy=False)


def parse_shape(text: str) -> tuple[int, int]:
    """Rows and columns from text such as `16x16`."""
    rows, _, cols = text.lower().partition("x")
    if not (rows.isdecimal() and cols.isdecimal()):
        raise InputError(f"a shape is written ROWSxCOLUMNS, such as 16x16, not {text!r}")
    return int(rows), int(cols)


def are_states(requested: Requested) -> bool:
    """Else they are ideal phases, for a board."""
    return requested.dtype.kind != "f"

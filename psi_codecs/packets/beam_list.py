"""A quantised beam list: the digital baseline of the lab, and the body of a packet.

From the quantised numbers onwards all arithmetic is in integers, so every CPU gets the same states.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from psi_codecs.beam.aperture import CURVATURE_TERMS, aperture_on
from psi_codecs.beam.beams import Beams
from shared.arrays import Integers, States
from shared.surface import GRID_SUBSTEPS, ElementGrid, Surface

PRECISIONS = 4
TURN_BITS = 24  # phases are counted in 2^-24 of a turn
TABLE_BITS = 12
COSINES = np.rint(16384 * np.cos(math.tau * np.arange(1 << TABLE_BITS) / (1 << TABLE_BITS))).astype(np.int32)
UNIT_VECTORS = np.column_stack([COSINES, np.roll(COSINES, len(COSINES) // 4)])
# A later beam's amplitude, in 32 steps from the first one's (256) down to 24 dB below it.
AMPLITUDES = np.rint(256 * 2 ** (-np.arange(32) / 8)).astype(np.int32)
MAX_CUBIC_SHARE = 0.25  # of the largest curvature


@dataclass(frozen=True)
class BeamFormat:
    """`beams` beams, the strongest first. Each step of `precision` halves every quantiser's step."""

    surface: Surface
    beams: int
    precision: int
    later_precision: int  # of the weaker beams
    curved: bool = False

    def __str__(self) -> str:
        return f"{self.beams} {'curved ' * self.curved}beam{'s' * (self.beams > 1)} in {self.bits} bits"

    @cached_property
    def widths(self) -> list[int]:
        """The bits of each beam's attenuation, phase and two slopes, then of the curvature's terms."""
        widths = []
        for beam in range(self.beams):
            precision = self.later_precision if beam else self.precision
            slopes = [math.ceil(math.log2(side)) + precision + 1 if side > 1 else 0 for side in self.surface.grid.shape]
            widths += [precision + 2 if beam else 0, precision + 3, *slopes]
        if self.curved:
            curvature = aperture_on(self.surface.grid).max_curvature
            reaches = np.ceil([*curvature, *[MAX_CUBIC_SHARE * curvature.max()] * 4])
            widths += [int(reach * 1.4).bit_length() + self.precision + 2 if reach else 0 for reach in reaches]
        return widths

    @cached_property
    def bits(self) -> int:
        return sum(self.widths)

    @property
    def phase_fields(self) -> list[int]:
        """Which numbers are the beams' phases."""
        return list(range(1, 4 * self.beams, 4))

    @cached_property
    def _beam_widths(self) -> Integers:
        """[L, 4]"""
        return np.reshape(self.widths[: 4 * self.beams], (self.beams, 4))

    @property
    def _curvature_step(self) -> int:
        return 1 << (TURN_BITS - 4 - self.precision)

    @cached_property
    def _no_curvature(self) -> Integers:
        """The numbers [7] that stand for a curvature of zero: the middle of each one's range."""
        return np.array([(1 << width) // 2 for width in self.widths[-CURVATURE_TERMS:]])

    def quantise(self, fitted: Beams) -> Integers:
        """N maps' fitted beams -> the numbers [N, len(widths)] that stand for them."""
        aperture, count = aperture_on(self.surface.grid), len(fitted.amplitude)
        strongest_first = np.arange(count)[:, None], (-fitted.amplitude).argsort(axis=1, kind="stable")
        amplitude, plane = fitted.amplitude[strongest_first], fitted.plane[strongest_first] / math.tau
        levels = 1 << self._beam_widths
        slopes = np.rint(plane[..., 1:] / np.maximum(aperture.slope_scale, 1e-9) * levels[:, 2:])
        # The fit's phase is at the surface's centre. The list's is at the element (H // 2, W // 2).
        offset = [(1 - side % 2) / 2 for side in self.surface.grid.shape]
        phase = np.rint((plane[..., 0] + slopes / levels[:, 2:] @ offset) * levels[:, 1])
        below = -8 * np.log2(amplitude / amplitude[:, :1] + 1e-9)
        attenuation = np.minimum(below * levels[:, 0] // 32, levels[:, 0] - 1)
        numbers: Integers = (np.dstack([attenuation, phase, slopes]).astype(np.int64) % levels).reshape(count, -1)
        if not self.curved:
            return numbers
        steps = np.rint(fitted.curvature / math.tau * (1 << TURN_BITS) / self._curvature_step).astype(np.int64)
        return np.hstack([numbers, np.clip(steps + self._no_curvature, 0, np.maximum(2 * self._no_curvature - 1, 0))])

    def field(self, numbers: Integers) -> Integers:
        """The beams' sum [N, M, 2], as real and imaginary parts. The first beam has amplitude 2^22."""
        count, grid, widths = len(numbers), self.surface.grid, self._beam_widths
        beams = numbers[:, : 4 * self.beams].reshape(count, self.beams, 4)
        attenuation = ((2 * beams[..., 0] + 1) << 4) >> widths[:, 0]
        attenuation[:, 0] = 0
        # Phases overflow 32 bits only by whole turns.
        phase, down, across = (beams[..., 1:] << (TURN_BITS - widths[:, 1:])).astype(np.int32).T[..., None]
        row_places, col_places = _places_from_middle(grid)
        of_rows, of_cols = phase + _turns_along(down, row_places), _turns_along(across, col_places)
        curvature = self._curvature_turns(numbers) if self.curved else 0
        total = np.zeros((count, self.surface.elements, 2), np.int32)
        for amplitude, of_row, of_col in zip(AMPLITUDES[attenuation.T], of_rows, of_cols, strict=True):
            wave = unit_vectors((of_row[..., None] + of_col[:, None]).reshape(count, -1) + curvature)
            wave *= amplitude[:, None, None]
            total += wave
        return total

    def _curvature_turns(self, numbers: Integers) -> Integers:
        """The curvature's phase [N, M], in 2^-24 of a turn."""
        terms = np.rint(aperture_on(self.surface.grid).basis[3:] * 1024).astype(float)
        exact = (numbers[:, -CURVATURE_TERMS:] - self._no_curvature) @ terms  # whole numbers, far below 2^53
        turns: Integers = exact.astype(np.int32) * np.int32(self._curvature_step // 1024)
        return turns

    def states(self, numbers: Integers) -> States:
        """[N, H, W]"""
        return nearest_states(self.field(numbers), self.surface).reshape(-1, *self.surface.shape)


@lru_cache(maxsize=4)
def _places_from_middle(grid: ElementGrid) -> list[Integers]:
    """Of the rows and of the columns, in sixteenths of the grid's spacing."""
    each_axis = zip(grid.element_places(), grid.shape, strict=True)
    return [np.array(places, np.int32) - side // 2 * GRID_SUBSTEPS for places, side in each_axis]


def _turns_along(slopes: Integers, places: Integers) -> Integers:
    """Slopes [..., 1], in 2^-24 of a turn for each grid point -> the phase [..., n] that they add at n places."""
    half_turn = 1 << (TURN_BITS - 1)
    signed = (slopes ^ half_turn) - half_turn
    turns: Integers = signed // GRID_SUBSTEPS * places
    return turns


def unit_vectors(turns: Integers) -> Integers:
    """Phases in 2^-24 of a turn [...] -> their cosines and sines [..., 2], times 2^14."""
    index = (turns + (1 << (TURN_BITS - TABLE_BITS - 1))) >> (TURN_BITS - TABLE_BITS)
    return UNIT_VECTORS.take(index & (len(UNIT_VECTORS) - 1), axis=0)


def nearest_states(field: Integers, surface: Surface) -> States:
    """The state [...] nearest to each of `field` [..., 2].

    Floating point decides only where the angle is clear of a boundary; near one, integers do.
    """
    parts = field.astype(np.float32)
    steps = np.arctan2(parts[..., 1], parts[..., 0]) / np.float32(surface.step_rad)
    rounded = np.rint(steps)
    states = rounded.astype(np.int16)
    # The rounding of the unit vectors moves a boundary by less than this share of a step.
    close = np.nonzero(np.abs(steps - rounded) > 0.499 - 1e-4 / surface.step_rad**2)
    lower = np.floor(steps[close]).astype(np.int64)
    below, above = (unit_vectors(each << (TURN_BITS - surface.bits)) for each in (lower, lower + 1))
    states[close] = lower + (np.vecdot(above - below, field[close].astype(np.int64)) > 0)
    return (states & (surface.levels - 1)).astype(np.uint8)


@lru_cache(maxsize=256)
def formats_of(surface: Surface, beams: int, curved: bool) -> list[BeamFormat]:
    """The formats worth trying for a fit of this many beams."""
    return [
        BeamFormat(surface, beams, precision, later, curved)
        for precision in range(PRECISIONS)
        for later in (range(max(precision - 1, 0), precision + 1) if beams > 1 else [precision])
    ]

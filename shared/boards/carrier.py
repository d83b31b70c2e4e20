"""The ideal surface on which the codecs carry a board's maps, so that no codec has to know of boards.

The base station turns each element into a *step* of phase, offset included, and the IRS turns steps back into the
board's states. There are two kinds, told apart by their bits:

- *ranks* have the board's own bits. The states, in the order of their phases, are spread evenly over the steps, so
  every map comes back exactly;
- *phases* have any other bits, as a rule 8. An ideal phase is taken as it is, and a state as the middle of the arc in
  which it is the best. The IRS gives each step the state that is best there.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from shared.arrays import Complexes, Flags, Floats, Integers, Requested, States
from shared.boards.board import Board
from shared.surface import GRID_SUBSTEPS, MAX_BITS, ElementGrid, Surface, are_states

EVEN_TOLERANCE_RAD = math.radians(2)  # ranks that are within this of the true phases serve as well as those
HALF_UP_RAD, CANCELLED = 1e-9, 1e-6  # so that neither a tie nor offsets that cancel round by the CPU's noise
ON_GRID_TOLERANCE = 0.02  # of the pitch
# A cascaded channel turns by up to two cycles a wavelength, so points this close tell all of its beams apart.
UNAMBIGUOUS_WAVELENGTHS = 0.25
MAX_GRID_POINTS = 160 * 160  # or the board's elements, if they are more


@dataclass(frozen=True)
class Carrier(Surface):
    """Under column or row control, it is one line of the board."""

    real: Board = field(repr=False)
    holds_states: bool = True  # its maps stand for states, and not for ideal phases

    def __str__(self) -> str:
        return str(self.real)

    @property
    def board(self) -> Board:
        return self.real

    @property
    def has_ranks(self) -> bool:
        return self.bits == self.real.bits

    @property
    def depth(self) -> int:
        return min(self.bits, self.real.bits) if self.holds_states else self.bits

    @cached_property
    def live(self) -> Flags | None:
        return None if self._weights.all() else self._weights > 0

    @cached_property
    def grid(self) -> ElementGrid:
        lines = [each if side > 1 else each[:1] for each, side in zip(self.real.positions, self.shape, strict=True)]
        for finest in (UNAMBIGUOUS_WAVELENGTHS, math.inf):
            rows, cols = (_places(each, finest) for each in lines)
            shape = -(-rows[-1] // GRID_SUBSTEPS) + 1, -(-cols[-1] // GRID_SUBSTEPS) + 1
            if shape != self.shape and math.prod(shape) <= max(MAX_GRID_POINTS, 1.5 * self.elements):
                return ElementGrid(shape, (rows, cols))
        return ElementGrid(self.shape)

    def carried(self, requested: Requested) -> States:
        board = self.real
        if not (are_states(requested) or self.holds_states):
            return self.nearest_states(board.wanted_of_states_rad(requested)) + self._shifts & self._mask
        return self._steps[board.states_of(requested)[..., : self.rows, : self.cols]] + self._shifts & self._mask

    def driven(self, decoded: States) -> States:
        states = self._states[decoded - self._shifts & self._mask]
        return np.ascontiguousarray(np.broadcast_to(states, (*decoded.shape[:-2], *self.real.shape)))

    def snapped(self, states: States, elements: Integers | slice = slice(None)) -> States:
        if not self.holds_states:
            return states
        shifts = self._shifts.ravel()[elements]
        return self._steps[self._states][states - shifts & self._mask] + shifts & self._mask

    def half_arcs_rad(self, states: States, elements: Integers | slice = slice(None)) -> Floats:
        owned_steps = np.bincount(self._states)[self._states].astype(np.float32)
        return (self.step_rad / 2 * owned_steps).take(states - self._shifts.ravel()[elements] & self._mask)

    def agreements(self, requested: Requested, applied: States) -> Complexes:
        responses = self.real.responses[self._states]
        wanted = (responses if self.holds_states else self.responses)[requested - self._shifts & self._mask]
        agreements: Complexes = responses[applied - self._shifts & self._mask] * wanted.conj() * self._weights
        return agreements

    @cached_property
    def is_true_to_phases(self) -> bool:
        """Whether each state's step, at each element, is the middle of its arc, but for a turn that all share."""
        errors = np.exp(1j * (self.real.centres_rad - self.phases_rad(self._steps)))
        offset_errors = self._factors * self.responses[self._shifts].conj()
        return all(
            np.abs(np.angle(x)).max() < EVEN_TOLERANCE_RAD
            for x in (errors / errors[0], offset_errors[self._weights > 0])
        )

    @property
    def _mask(self) -> np.uint8:
        return np.uint8(self.levels - 1)

    @cached_property
    def _factors(self) -> Complexes:
        return self.real.per_line(self.real.element_factors)

    @cached_property
    def _weights(self) -> Floats:
        """[h, w]: how many live elements each of its own stands for."""
        return self.real.per_line(self.real.element_factors != 0).astype(float)

    @cached_property
    def _shifts(self) -> States:
        """[h, w]: each element's offset, in steps."""
        return self.nearest_states(np.angle(self._factors) * (np.abs(self._factors) > CANCELLED) + HALF_UP_RAD)

    @cached_property
    def _steps(self) -> States:
        """[board levels]: the step of each state."""
        board = self.real
        if not self.has_ranks:
            return self.nearest_states(board.centres_rad + HALF_UP_RAD)
        ranks = np.argsort(np.argsort(board.phases_rad(np.arange(board.levels)), kind="stable"))
        steps: States = ((2 * ranks * self.levels + board.levels) // (2 * board.levels)).astype(np.uint8)
        return steps

    @cached_property
    def _states(self) -> States:
        """[levels]: the state that the IRS gives each step."""
        steps = np.arange(self.levels)
        if not self.has_ranks:
            return self.real.best_states(self.phases_rad(steps))
        states: States = ((steps[:, None] - self._steps) % self.levels).argmin(axis=1).astype(np.uint8)
        return states


@lru_cache(maxsize=32)
def carrier_of(board: Board, bits: int, holds_states: bool = True) -> Carrier:
    """Ranks always hold states."""
    rows, cols = board.per_line(np.empty(board.shape, bool)).shape
    return Carrier(rows, cols, bits, board, holds_states or bits == board.bits)


def best_carrier(surface: Surface, has_states: bool = True, is_exact: bool = False) -> Surface:
    """For states, or else for ideal phases. An ideal surface is its own carrier."""
    if not isinstance(surface, Board):
        return surface
    ranks = carrier_of(surface, surface.bits)
    if is_exact or (has_states and ranks.is_true_to_phases):
        return ranks
    return carrier_of(surface, MAX_BITS - (surface.bits == MAX_BITS), has_states)


def carriers_for(surface: Surface, has_states: bool = True, is_exact: bool = False) -> list[Surface]:
    """The best carrier, and then the others, for a model that was trained for one depth."""
    best = best_carrier(surface, has_states, is_exact)
    if not isinstance(surface, Board):
        return [best]
    return [best, *(carrier_of(surface, bits, has_states) for bits in range(MAX_BITS, 0, -1))]


def _places(positions: Floats, finest_wavelengths: float) -> tuple[int, ...]:
    """Positions [n] on the coarsest grid that tells their beams apart, as `ElementGrid.places`."""
    pitch = float(np.diff(positions).min(initial=np.inf))
    is_on_grid = np.abs((positions / pitch + 0.5) % 1 - 0.5).max() < ON_GRID_TOLERANCE
    places = np.rint(positions / pitch) if is_on_grid else positions / min(pitch, finest_wavelengths)
    return tuple(np.rint(GRID_SUBSTEPS * places).astype(int).tolist())

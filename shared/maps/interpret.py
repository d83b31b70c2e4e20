"""From an array as a user holds it to a stack of states."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Requested, States
from shared.boards.board import Board
from shared.choices import choose
from shared.errors import InputError
from shared.maps.batching import batches, join
from shared.maps.layout import to_stack
from shared.maps.on_boards import maps_on_board, unit_on_board
from shared.maps.units import Unit, check_even, extent, grid_bits, infer_unit, to_radians
from shared.surface import Surface, are_states

UNIT_WORDS = {
    Unit.STATE: "states",
    Unit.VALUE: "the board's values",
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
    board: Board | None = None

    def on_its_board(self) -> "Reading":
        """With the bits and the shape that the board gives."""
        if (board := self.board) is None:
            return self
        if self.bits not in (None, board.bits):
            raise InputError(f"the board has {board.levels} states, which contradicts --bits {self.bits}")
        if self.shape not in (None, board.shape):
            raise InputError(f"the board is {board.rows}x{board.cols}, which contradicts --shape")
        return replace(self, bits=board.bits, shape=board.shape)


@dataclass(frozen=True)
class Maps:
    requested: Requested  # [N, H, W]
    surface: Surface
    unit: Unit  # as they were given
    layout: str = ""

    @cached_property
    def states(self) -> States:
        """[N, H, W]: for ideal phases on a board, their best rounding."""
        maps = self.requested
        return maps if are_states(maps) else join(map(self.surface.states_of, batches(maps)))

    def __str__(self) -> str:
        count = len(self.requested)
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
    reading = reading.on_its_board()
    values, layout = to_stack(_whole_maps(values, reading.board, matlab), reading.shape, reading.order, matlab)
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
    if board := reading.board:
        unit = unit_on_board(values, board) if reading.unit is None else choose(Unit, reading.unit)
        return Maps(maps_on_board(values, unit, board), board, unit, layout)
    unit = infer_unit(values, reading.bits) if reading.unit is None else choose(Unit, reading.unit)
    if unit == Unit.VALUE:
        raise InputError("--unit value needs --board")
    if unit == Unit.STATE:
        if reading.bits is None and extent(values)[1] > 1:
            raise InputError("states other than 0 and 1 need --bits")
        states = (surface.checked_states(batch) for batch in batches(values))
    else:
        surface = Surface(rows, cols, reading.bits or grid_bits(values, unit))
        check_even(values, unit, surface)
        states = (surface.nearest_states(to_radians(batch, unit)) for batch in batches(values))
    return Maps(join(states), surface, unit, layout)


def _whole_maps(values: NDArray[Any], board: Board | None, matlab: bool) -> NDArray[Any]:
    """Under column or row control, a map may be given as one number for each line.

    A square table is one whole map, though it could as well be a line for each of as many maps.
    """
    if board is None or board.shared_axis is None or values.shape[-2:] == board.shape:
        return values
    lines, side = values.squeeze(), board.shape[-3 - board.shared_axis]
    lines = lines.T if lines.ndim == 2 and lines.shape[1] != side and matlab else lines
    if lines.ndim > 2 or lines.shape[-1:] != (side,):
        return values
    stack = np.expand_dims(lines.reshape(-1, side), board.shared_axis)
    stack = np.broadcast_to(stack, (len(stack), *board.shape))
    return np.moveaxis(stack, 0, 2) if matlab else stack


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

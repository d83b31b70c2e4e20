"""What a map's numbers mean on a board: its states, its own values for them, or ideal phases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Floats, Requested, States
from shared.boards.board import Board
from shared.errors import InputError
from shared.maps.batching import batches, join
from shared.maps.units import FULL_TURN, GRID_TOLERANCE_RAD, Unit, extent, infer_unit, to_radians

VALUE_TOLERANCE = 0.02  # of the least step between the board's values
OWN_PHASE_TOLERANCE_RAD = 1.5 * GRID_TOLERANCE_RAD  # passes whole degrees too


def unit_on_board(values: NDArray[Any], board: Board) -> Unit:
    """The one plausible unit of finite maps [N, H, W]."""
    if values.dtype.kind == "c":
        return Unit.PHASOR
    low, high = extent(values)
    could_be_states = 0 <= low <= high < board.levels and not any((batch % 1).any() for batch in batches(values))
    if board.values is not None and all(_named(batch, board.values)[1].all() for batch in batches(values)):
        if could_be_states and any((_named(batch, board.values)[0] != batch).any() for batch in batches(values)):
            raise InputError("the maps could hold states or the board's own values: give --unit state or --unit value")
        return Unit.VALUE
    if could_be_states:
        return Unit.STATE
    if own := [unit for unit in (Unit.DEG, Unit.RAD) if _are_own_phases(values, unit, board)]:
        return own[0]
    unit = infer_unit(values, board.bits)
    if board.values is not None and unit != Unit.STATE:  # else a mistyped voltage would make radians of all the others
        raise InputError("not all of the maps' numbers are the board's own values: give --unit value, rad or deg")
    return unit


def maps_on_board(values: NDArray[Any], unit: Unit, board: Board) -> Requested:
    """Finite maps [N, H, W] as states, or as ideal phases. The board's own phases, and no others, name its states."""
    if unit == Unit.STATE:
        return join(board.checked_states(batch) for batch in batches(values))
    if unit == Unit.VALUE:
        return join(board.checked_states(_states_of_values(batch, board)) for batch in batches(values))
    if _are_own_phases(values, unit, board):
        return join(board.checked_states(_of_own_phases(batch, unit, board)[0]) for batch in batches(values))
    return join((to_radians(batch, unit) % FULL_TURN[Unit.RAD]).astype(np.float32) for batch in batches(values))


def _states_of_values(values: NDArray[Any], board: Board) -> States:
    if board.values is None:
        raise InputError("--unit value needs a board file that has `values`")
    states, is_named = _named(values, board.values)
    if not is_named.all():
        raise InputError(f"the maps hold {values[~is_named][0]:g}, which is none of the board's values")
    return states


def _named(values: NDArray[Any], names: Floats, tolerance: float | None = None) -> tuple[States, NDArray[np.bool_]]:
    """For values of any shape, the index of the nearest of `names`, and whether it is near enough."""
    order = np.argsort(names, kind="stable")
    rising = names[order]
    nearest = order[np.searchsorted((rising[1:] + rising[:-1]) / 2, values)]
    return nearest.astype(np.uint8), np.abs(names[nearest] - values) <= (
        tolerance or VALUE_TOLERANCE * np.diff(rising).min()
    )


def _of_own_phases(values: NDArray[Any], unit: Unit, board: Board) -> tuple[States, NDArray[np.bool_]]:
    """As `_named`, round the circle. The cut lies just before the phase of state 0."""
    own_rad, cut_rad = (
        board.phases_rad(np.arange(board.levels)),
        board.phases_rad(np.zeros(1, int)) - OWN_PHASE_TOLERANCE_RAD,
    )
    turned = [(each - cut_rad) % FULL_TURN[Unit.RAD] for each in (to_radians(values, unit), own_rad)]
    return _named(turned[0], turned[1], OWN_PHASE_TOLERANCE_RAD)


def _are_own_phases(values: NDArray[Any], unit: Unit, board: Board) -> bool:
    """Where elements have offsets, a state's phase is not what they reflect, so phases are always ideal ones."""
    if np.angle(board.element_factors).any():
        return False
    for batch in batches(values):
        states, is_own = _of_own_phases(batch, unit, board)
        if not is_own.all() or (board.shared_axis is not None and np.ptp(states, axis=board.shared_axis).any()):
            return False
    return True

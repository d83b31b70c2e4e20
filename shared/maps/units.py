"""What a map's numbers mean. Where two readings are plausible, this refuses and does not guess."""

import itertools
import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Floats
from shared.errors import InputError
from shared.maps.batching import batches
from shared.surface import MAX_BITS, Surface

GRID_TOLERANCE_RAD = 0.006  # passes radians printed with two decimals
TELLING_BITS = 5  # on a finer grid than this, values could lie by chance
FEW_PHASES = 8  # at most so many different phases, each taken as often, are a board's states
TELLING_SHARE = 0.05  # of values that no state could be, for them to be degrees and not a few typing errors


class Unit(StrEnum):
    STATE = "state"
    VALUE = "value"  # what a board's file calls its states
    RAD = "rad"
    DEG = "deg"
    PI = "pi"  # multiples of it
    TURN = "turn"
    PHASOR = "phasor"  # complex, or +1 and -1


FULL_TURN = {Unit.RAD: math.tau, Unit.DEG: 360, Unit.PI: 2, Unit.TURN: 1}


def to_radians(values: NDArray[Any], unit: Unit) -> Floats:
    if unit != Unit.PHASOR:
        return values.astype(np.float64) * (math.tau / FULL_TURN[unit])
    if not values.all():
        raise InputError("a phasor is zero, and so has no phase")
    return np.angle(values)


def grid_bits(values: NDArray[Any], unit: Unit) -> int:
    """The bits of the coarsest grid that the phases of maps [N, H, W] lie on; 8 if they lie on none."""
    bits = 1
    for batch in batches(values):
        turns = to_radians(batch, unit) / math.tau
        while not _are_whole(turns * 2**bits, GRID_TOLERANCE_RAD * 2**bits / math.tau):
            bits += 1
            if bits == MAX_BITS:
                return bits
    return bits


def check_even(values: NDArray[Any], unit: Unit, surface: Surface) -> None:
    """Refuse phases [N, H, W] that are the few states of a board which is no ideal surface."""
    phases_rad = np.zeros(0)
    for batch in itertools.chain([values[:1, :FEW_PHASES, :FEW_PHASES]], batches(values)):  # a corner often settles it
        phases_rad = np.union1d(phases_rad, to_radians(batch, unit) % math.tau)
        phases_rad = phases_rad[np.diff(phases_rad, append=phases_rad[0] + math.tau) > 2 * GRID_TOLERANCE_RAD]
        if not 0 < len(phases_rad) <= FEW_PHASES:
            return
    count = len(phases_rad)
    # A beam along one axis takes as few phases as the surface is narrow.
    if values.size < FEW_PHASES * count or (2 * count > min(surface.shape) and _is_ramp(values[0], unit)):
        return
    turns, tolerance = (phases_rad - phases_rad[0]) / math.tau, 2 * GRID_TOLERANCE_RAD / math.tau
    are_equally_spaced = _are_whole(turns * count, tolerance * count)
    is_even = are_equally_spaced or _are_whole(turns * 2**TELLING_BITS, tolerance * 2**TELLING_BITS)
    would_merge = are_equally_spaced and len(set(surface.nearest_states(phases_rad))) < count == surface.levels
    if would_merge or not is_even:
        listed = ", ".join(f"{each:.0f}" for each in np.sort(np.degrees(phases_rad).round() % 360))
        raise InputError(
            f"the phases take only the values {listed} degrees, which are not the states of an ideal surface: "
            "describe your board in a file, and give it with --board"
        )


def _is_ramp(values: NDArray[Any], unit: Unit) -> bool:
    """Whether one map [H, W] is a plane wave."""
    turns = to_radians(values, unit) / math.tau
    bends = [np.diff(turns, 2, axis) for axis in (0, 1)] + [np.diff(np.diff(turns, axis=0), axis=1)]
    return all(_are_whole(each, GRID_TOLERANCE_RAD) for each in bends if each.size)


def extent(values: NDArray[Any]) -> tuple[float, float]:
    """The least and the greatest of real maps [N, H, W]."""
    lows, highs = zip(*((batch.min(), batch.max()) for batch in batches(values)), strict=True)
    return float(min(lows)), float(max(highs))


def infer_unit(values: NDArray[Any], bits: int | None) -> Unit:
    """The one plausible unit of finite maps [N, H, W]."""
    if values.dtype.kind == "c":
        return Unit.PHASOR
    low, high = extent(values)
    if values.dtype.kind != "f" or all(map(_are_whole, batches(values))):
        return _unit_of_whole_numbers(values, low, high, bits)
    if grid_bits(values, Unit.RAD) <= TELLING_BITS:
        return Unit.RAD
    if max(-low, high) <= math.tau + GRID_TOLERANCE_RAD:
        in_sixteenths = all(_are_whole(16 * batch) for batch in batches(values))
        if in_sixteenths or _wrap_in(Unit.TURN, values, low, high) or _wrap_in(Unit.PI, values, low, high):
            raise InputError(
                f"values from {low:g} to {high:g} could be in radians, pi or turns: give --unit rad, pi or turn"
            )
        return Unit.RAD
    if grid_bits(values, Unit.DEG) <= TELLING_BITS or _wrap_in(Unit.DEG, values, low, high):
        return Unit.DEG
    raise InputError(f"values from {low:g} to {high:g} could be radians or degrees: give --unit rad or --unit deg")


def _are_whole(values: NDArray[Any], tolerance: float = 0) -> bool:
    return bool(np.abs(values - np.rint(values)).max() <= tolerance)


def _unit_of_whole_numbers(values: NDArray[Any], low: float, high: float, bits: int | None) -> Unit:
    if low == high == 1 and values.dtype.kind not in "ub":
        raise InputError(
            "every value is 1, which could be state 1 or the phasor +1: give --unit state or --unit phasor"
        )
    if low == -1 and high <= 1 and all(batch.all() for batch in batches(values)):
        return Unit.PHASOR
    could_be_states = low >= 0 and high < 2 ** (bits or 1)
    if (low or high) and low % 45 == high % 45 == 0 and not any((batch % 45).any() for batch in batches(values)):
        if could_be_states:
            raise InputError(f"multiples of 45 could be degrees or {bits}-bit states: give --unit deg or --unit state")
        return Unit.DEG
    if could_be_states:
        return Unit.STATE
    if (low < 0 or high > 2**MAX_BITS) and _wrap_in(Unit.DEG, values, low, high):
        no_states = sum(np.count_nonzero((batch < 0) | (batch >= 2**MAX_BITS)) for batch in batches(values))
        if no_states > TELLING_SHARE * values.size:
            return Unit.DEG
    if bits is None:
        raise InputError(
            f"whole numbers from {low:g} to {high:g} need --bits if they are states, or else --unit or --board"
        )
    raise InputError(
        f"a {bits}-bit surface has states 0 to {2**bits - 1}, but the maps hold {low:g} to {high:g}: "
        + (
            "give --first-state 1 if they count from 1"
            if low >= 1 and high == 2**bits
            else "check --bits, or give --unit or --board"
        )
    )


def _wrap_in(unit: Unit, values: NDArray[Any], low: float, high: float) -> bool:
    """Within one turn of this unit, with a leap of over half of it between neighbours."""
    turn = FULL_TURN[unit]
    leaps = (np.abs(np.diff(x.astype(float), axis=axis)).max(initial=0) for x in batches(values) for axis in (1, 2))
    return max(-low, high, high - low) <= turn and any(leap > turn / 2 for leap in leaps)

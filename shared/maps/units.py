"""What a map's numbers mean. Where two readings are plausible, this refuses and does not guess."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Floats
from shared.errors import InputError
from shared.surface import MAX_BITS

GRID_TOLERANCE_RAD = 0.006  # passes radians printed with two decimals
VALUES_AT_ONCE = 1 << 18
TELLING_BITS = 5  # on a finer grid than this, values could lie by chance


class Unit(StrEnum):
    STATE = "state"
    RAD = "rad"
    DEG = "deg"
    PHASOR = "phasor"  # complex, or +1 and -1


def runs(values: NDArray[Any]) -> list[NDArray[Any]]:
    """A stack [N, H, W] in runs of maps, so that work on a long file takes bounded memory."""
    length = max(VALUES_AT_ONCE // values[0].size, 1)
    return [values[start : start + length] for start in range(0, len(values), length)]


def to_radians(values: NDArray[Any], unit: Unit) -> Floats:
    if unit == Unit.PHASOR:
        if not values.all():
            raise InputError("a phasor is zero, and so has no phase")
        return np.angle(values)
    result: Floats = values.astype(float) * (math.pi / 180 if unit == Unit.DEG else 1)
    return result


def grid_bits(values: NDArray[Any], unit: Unit) -> int:
    """The bits of the coarsest grid that the phases of maps [N, H, W] lie on; 8 if they lie on none."""
    bits = 1
    for run in runs(values):
        turns = to_radians(run, unit) / math.tau
        while not _are_whole(turns * 2**bits, GRID_TOLERANCE_RAD * 2**bits / math.tau):
            bits += 1
            if bits == MAX_BITS:
                return bits
    return bits


def _are_whole(values: NDArray[Any], tolerance: float = 0) -> bool:
    return bool(np.abs(values - np.rint(values)).max() <= tolerance)


def infer_unit(values: NDArray[Any], bits: int | None) -> Unit:
    """The one plausible unit of finite maps [N, H, W]."""
    if values.dtype.kind == "c":
        return Unit.PHASOR
    if values.dtype.kind != "f" or all(map(_are_whole, runs(values))):
        return _unit_of_whole_numbers(values, bits)
    low, high = values.min(), values.max()
    if grid_bits(values, Unit.RAD) <= TELLING_BITS:
        return Unit.RAD
    if max(-low, high) <= math.tau + GRID_TOLERANCE_RAD:
        if all(_are_whole(16 * run) for run in runs(values)):
            raise InputError(
                "values such as 0.5 could be multiples of pi, turns or radians: if radians, give --unit rad"
            )
        return Unit.RAD
    if grid_bits(values, Unit.DEG) <= TELLING_BITS or _wrap_like_degrees(values):
        return Unit.DEG
    raise InputError(f"values from {low:g} to {high:g} could be radians or degrees: give --unit rad or --unit deg")


def _unit_of_whole_numbers(values: NDArray[Any], bits: int | None) -> Unit:
    low, high = float(values.min()), float(values.max())
    if low == high == 1 and values.dtype.kind not in "ub":
        raise InputError(
            "every value is 1, which could be state 1 or the phasor +1: give --unit state or --unit phasor"
        )
    if low == -1 and high <= 1 and values.all():
        return Unit.PHASOR
    could_be_states = low >= 0 and high < 2 ** (bits or 1)
    if (low or high) and low % 45 == high % 45 == 0 and not any((run % 45).any() for run in runs(values)):
        if could_be_states:
            raise InputError(f"multiples of 45 could be degrees or {bits}-bit states: give --unit deg or --unit state")
        return Unit.DEG
    if could_be_states:
        return Unit.STATE
    if (low < 0 or high > 2**MAX_BITS) and _wrap_like_degrees(values) and ((values < 0) | (values > 255)).mean() > 0.05:
        return Unit.DEG
    if bits is None:
        raise InputError(f"whole numbers from {low:g} to {high:g} need --bits if they are states, or else --unit")
    raise InputError(
        f"a {bits}-bit surface has states 0 to {2**bits - 1}, but the maps hold {low:g} to {high:g}: "
        "check --bits, or give --unit"
    )


def _wrap_like_degrees(values: NDArray[Any]) -> bool:
    """Within one turn of degrees, with a leap between neighbours that unwrapped radians never take."""
    low, high = float(values.min()), float(values.max())
    in_one_turn = low >= -360 and high <= 360 and high - low <= 360
    leaps = (np.abs(np.diff(run.astype(float), axis=axis)).max(initial=0) for run in runs(values) for axis in (1, 2))
    return in_one_turn and any(leap > 180 for leap in leaps)

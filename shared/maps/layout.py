"""From however maps are stored to a stack [N, H, W]."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.choices import choose
from shared.errors import InputError
from shared.maps.batching import batches
from shared.surface import MAX_ELEMENTS, Surface


class Order(StrEnum):
    """How a map was flattened."""

    ROW = "row"
    COLUMN = "column"


def from_lists(nested: object, name: str) -> NDArray[Any]:
    """JSON's nested lists as an array: of objects, unless all are numbers. NumPy pads every text to the longest."""
    values = np.array(nested, dtype=object)
    kinds = set(map(type, values.ravel()))
    if list in kinds:
        raise InputError(f"the rows of {name} differ in length")
    return np.array(nested) if kinds <= {bool, int, float} else values


def to_stack(
    values: NDArray[Any], shape: tuple[int, int] | None, order: str | None, matlab: bool
) -> tuple[NDArray[Any], str]:
    """The stack, and a few words on how it was found if that is not plain. MATLAB counts maps last."""
    stored = values.shape
    elements = Surface(*shape, 1).elements if shape else None
    if matlab and values.ndim == 3:
        values = np.moveaxis(values, 2, 0)
    how = "flat"
    if values.ndim in (2, 3) and values.shape[-2:] != shape and _is_diagonal(values, elements):
        values, how = np.diagonal(values, axis1=-2, axis2=-1), "diagonal"
        if not shape:
            raise InputError("a diagonal reflection matrix needs --shape")
    elif values.ndim in (2, 3) and shape in (None, values.shape[-2:]):
        return values.reshape(-1, *values.shape[-2:]), ""
    elif matlab and values.ndim == 2 and len(values) == elements:
        values = values.T
    if shape is None:
        hint = ", or give --shape for flat maps" if values.ndim == 1 else ""
        raise InputError(f"wrong shape {stored}: give one map [H, W] or a stack [N, H, W]{hint}")
    flat = values.squeeze()
    if flat.ndim not in (1, 2) or flat.shape[-1] != elements:
        raise InputError(f"wrong shape {stored} for maps of {shape[0]}x{shape[1]}")
    if matlab and order is None and min(shape) > 1:
        raise InputError("MATLAB users flatten maps both ways: give --order column (as A(:) does) or --order row")
    if choose(Order, order or Order.ROW) == Order.ROW:
        return flat.reshape(-1, *shape), f"{how}, row by row"
    return flat.reshape(-1, *shape[::-1]).swapaxes(1, 2), f"{how}, column by column"


def check_is_one_map(values: NDArray[Any], only_tables: bool, matlab: bool) -> None:
    """Refuse a long, thin table that could as well be square maps, flattened or one below another.

    With `only_tables`, the file's format makes a table of anything, so less is needed to raise doubt.
    """
    if values.ndim != 2 or not values.size:
        return
    rows, cols = values.shape
    if values.size > MAX_ELEMENTS and rows != cols:
        raise InputError(f"a table of {rows}x{cols} is too large for one map: if it holds several, give --shape")
    flat_side = _flat_side(rows, cols, only_tables)
    if matlab or cols == 1:  # where a flat map may be a column
        flat_side = flat_side or _flat_side(cols, rows, only_tables)
    is_stacked = only_tables and cols >= 8 and rows > 2 * cols and rows % cols == 0
    if side := flat_side or cols * is_stacked:
        raise InputError(f"it could be one map or square ones: give --shape {rows}x{cols} or --shape {side}x{side}")


def _flat_side(count: int, length: int, only_tables: bool) -> int:
    """The side of the squares that `count` lines of this length may well be; or 0."""
    side = math.isqrt(length)
    if only_tables:
        plausible = (count == 1 and side >= 3) or (length > 2 * count and side >= 8) or (count > 4 * length >= 64)
    else:
        plausible = length > 2 * count > 2 and side >= 16
    return side if plausible and side * side == length else 0


def _is_diagonal(values: NDArray[Any], elements: int | None) -> bool:
    """A reflection matrix. Ones on a diagonal are also a map of states, unless --shape says otherwise."""
    side = values.shape[-1]
    if values.shape[-2] != side or side < 4:
        return False
    could_be_phasors = values.dtype.kind == "c" or side == elements
    for matrices in batches(values.reshape(-1, side, side)):
        diagonal = np.diagonal(matrices, axis1=1, axis2=2)
        if not diagonal.all() or np.count_nonzero(matrices) > diagonal.size:
            return False
        could_be_phasors |= bool((diagonal == -1).any())
    return could_be_phasors

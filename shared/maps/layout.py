"""From however maps are stored to a stack [N, H, W]."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.choices import choose
from shared.errors import InputError
from shared.surface import Surface


class Order(StrEnum):
    """How a map was flattened."""

    ROW = "row"
    COLUMN = "column"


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


def check_not_flattened(values: NDArray[Any]) -> None:
    """In a file that cannot hold a 1-D array, one row or column may well be a square map, flattened."""
    side = math.isqrt(values.size)
    if values.ndim == 2 and 1 in values.shape and side > 2 and side * side == values.size:
        rows, cols = values.shape
        raise InputError(
            f"this could be a line of elements or a flat map: give --shape {rows}x{cols} or --shape {side}x{side}"
        )


def _is_diagonal(values: NDArray[Any], elements: int | None) -> bool:
    """A reflection matrix. Ones on a diagonal are also a map of states, unless --shape says otherwise."""
    side = values.shape[-1]
    if values.shape[-2] != side or side < 4:
        return False
    diagonal = np.diagonal(values, axis1=-2, axis2=-1)
    could_be_phasors = values.dtype.kind == "c" or (diagonal == -1).any() or side == elements
    return bool(could_be_phasors and diagonal.all() and np.count_nonzero(values) == diagonal.size)

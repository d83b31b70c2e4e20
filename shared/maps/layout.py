"""From however maps are stored to a stack [N, H, W]."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.choices import choose
from shared.errors import InputError
from shared.maps.batching import batches
from shared.surface import Surface

# The axes that hold maps, rows and columns, from the most usual on.
AXIS_ORDERS = (0, 1, 2), (2, 0, 1), (1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0)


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
    elements = Surface(*shape, 1).elements if shape else None
    usual = np.moveaxis(values, 2, 0) if matlab and values.ndim == 3 else values
    if usual.ndim in (2, 3) and usual.shape[-2:] != shape and _is_diagonal(usual, elements):
        if not shape:
            raise InputError("a diagonal reflection matrix needs --shape")
        return _unflattened(np.diagonal(usual, axis1=-2, axis2=-1), shape, order, matlab, "diagonal")
    if usual.ndim in (2, 3) and shape in (None, usual.shape[-2:]):
        return usual.reshape(-1, *usual.shape[-2:]), ""
    if shape is None:
        hint = ", or give --shape for flat maps" if values.ndim == 1 else ""
        raise InputError(f"wrong shape {values.shape}: give one map [H, W] or a stack [N, H, W]{hint}")
    for axes in AXIS_ORDERS if values.ndim == 3 else ():
        if (stack := values.transpose(axes)).shape[1:] == shape:
            return stack, f"stored as [{', '.join('NHW'[axes.index(axis)] for axis in range(3))}]"
    flat, elements = values.squeeze(), math.prod(shape)
    # A stack of larger maps could pass for a grid of flat ones, so the user has to say that they are flat.
    if (flat.ndim == 2 or (flat.ndim == 3 and (order or matlab))) and elements in (flat.shape[0], flat.shape[-1]):
        is_first = flat.shape[0] == elements and (flat.shape[-1] != elements or (matlab and flat.ndim == 2))
        return _unflattened(np.moveaxis(flat, 0, -1) if is_first else flat, shape, order, matlab, "flat")
    if flat.ndim == 1 and len(flat) % elements == 0:
        return _unflattened(flat, shape, order, matlab, "flat")
    raise InputError(f"wrong shape {values.shape} for maps of {shape[0]}x{shape[1]}")


def _unflattened(
    flat: NDArray[Any], shape: tuple[int, int], order: str | None, matlab: bool, how: str
) -> tuple[NDArray[Any], str]:
    if matlab and order is None and min(shape) > 1:
        raise InputError("MATLAB users flatten maps both ways: give --order column (as A(:) does) or --order row")
    if choose(Order, order or Order.ROW) == Order.ROW:
        return flat.reshape(-1, *shape), f"{how}, row by row"
    return flat.reshape(-1, *shape[::-1]).swapaxes(1, 2), f"{how}, column by column"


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

"""Reasons to ask before a file is read as it stands. `--shape` settles each of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.surface import MAX_ELEMENTS, MIN_ELEMENTS

THIN_TABLE_VALUES = 16_384  # a larger table is taken for one map only if its sides are within this ratio:
SIDE_RATIO = 4
JUDGED_SIDE = 64  # of the corner of an array whose structure is judged
LEAST_STRUCTURE, STRUCTURE_RATIO = 0.1, 5.0  # another axis order must have so much, and so many times more
THIN_SIDE, THIN_STRUCTURE_RATIO = 4, 2.0  # or so many times, if its maps are over twice as wide as ones this thin
THINNER_RATIO = 1.5
SCALE_RATIO, ROUNDING_RATIO = 1e-5, 1e-13  # a column this far below another holds some other quantity, or else zeros
AXIS_ROWS = 8  # so many even steps in a first column show an axis


def check_is_one_map(values: NDArray[Any], only_tables: bool, matlab: bool) -> None:
    """Refuse a long, thin table that could as well be square maps, flattened or one below another.

    With `only_tables`, the file's format makes a table of anything, so less is needed to raise doubt.
    """
    if values.ndim != 2 or not values.size:
        return
    rows, cols = values.shape
    is_thin = _side_ratio(rows, cols) > SIDE_RATIO
    if values.size > (THIN_TABLE_VALUES if is_thin else MAX_ELEMENTS) and rows != cols:
        raise InputError(f"a table of {rows}x{cols} is too large for one map: if it holds several, give --shape")
    flat_side = _flat_side(rows, cols, only_tables)
    if matlab or cols == 1:  # where a flat map may be a column
        flat_side = flat_side or _flat_side(cols, rows, only_tables)
    is_stacked = only_tables and cols >= 8 and rows > 2 * cols and rows % cols == 0
    if side := flat_side or cols * is_stacked:
        raise InputError(f"it could be one map or square ones: give --shape {rows}x{cols} or --shape {side}x{side}")


def check_is_no_list_of_records(values: NDArray[Any]) -> None:
    """Refuse a table, or the first of several, whose columns plainly hold different quantities."""
    table = values[0] if values.ndim == 3 and values.size else values
    is_real_table = table.ndim == 2 and table.dtype.kind == "f" and min(table.shape) > 1 and np.isfinite(table).all()
    if is_real_table and (sign := _sign_of_records(table)):
        raise InputError(f"it does not look like a map: {sign}. Give --columns or --shape if it does hold maps")


def _flat_side(count: int, length: int, only_tables: bool) -> int:
    """The side of the squares that `count` lines of this length may well be; or 0."""
    side = math.isqrt(length)
    if only_tables:
        plausible = (count == 1 and side >= 3) or (length > 2 * count and side >= 8) or (count > 4 * length >= 64)
    else:
        plausible = length > 2 * count > 2 and side >= 16
    return side if plausible and side * side == length else 0


def _sign_of_records(table: NDArray[Any]) -> str:
    """Whatever shows that a table's columns [rows, columns] hold different quantities, as in a list of paths."""
    sizes = np.abs(table).max(axis=0)
    is_tiny = (sizes < SCALE_RATIO * sizes.max()) & (sizes > ROUNDING_RATIO * sizes.max())
    if is_tiny.any() and (table.dtype == np.float64 and sizes.max() > 2 * math.tau):
        return f"column {sizes.argmax() + 1} is over 100,000 times as large as column {is_tiny.argmax() + 1}"
    steps = np.diff(table[:, :2], axis=0)
    usual = np.median(steps, axis=0)
    is_even = np.abs(steps - usual) <= 0.02 * np.abs(usual)
    narrow, wide = np.sort(np.ptp(table[:, :2], axis=0))
    has_axis = len(table) >= AXIS_ROWS and usual[0] and is_even[:, 0].all() and is_even[:, 1].mean() < 0.5
    if has_axis and wide > 3 * narrow:
        return "its first column rises in even steps, like the axis of a curve"
    return ""


def check_axis_order(values: NDArray[Any], matlab: bool) -> None:
    """Refuse an array [a, b, c] that looks far more like maps if they are counted along its other end."""
    if values.ndim != 3 or min(values.shape) < 2 or values.dtype.kind not in "biufc":
        return
    usual, other = values, np.moveaxis(values, 2, 0)
    usual, other = (other, usual) if matlab else (usual, other)
    (rows, cols), (other_rows, other_cols) = usual.shape[1:], other.shape[1:]
    if not MIN_ELEMENTS <= other_rows * other_cols <= MAX_ELEMENTS or rows == cols > THIN_SIDE:
        return
    # Maps that change little from one to the next have structure along that axis too, so the shapes have a say.
    is_thinner = _side_ratio(other_rows, other_cols) > THINNER_RATIO * _side_ratio(rows, cols)
    if (rows, cols) == (other_rows, other_cols) or is_thinner:
        return
    structure = _structure(usual)
    is_squarer = other_rows == other_cols >= 8 and _side_ratio(rows, cols) > SIDE_RATIO
    is_thin = min(rows, cols) <= THIN_SIDE and min(other_rows, other_cols) > 2 * min(rows, cols)
    needed = max((THIN_STRUCTURE_RATIO if is_thin else STRUCTURE_RATIO) * structure, LEAST_STRUCTURE)
    if _structure(other) > needed or (is_squarer and structure < LEAST_STRUCTURE):
        raise InputError(
            f"it could be {len(other)} maps of {other_rows}x{other_cols}, or {len(usual)} of {rows}x{cols}: "
            f"give --shape {other_rows}x{other_cols} or --shape {rows}x{cols}"
        )


def _side_ratio(rows: int, cols: int) -> float:
    return max(rows, cols) / min(rows, cols)


def _structure(stack: NDArray[Any]) -> float:
    """How alike near elements are in maps [N, H, W], along the axis where they are less so: about 0 for noise.

    It is the squared autocorrelation at lags 1 and 2, less what chance gives.
    """
    maps = np.nan_to_num(stack[:JUDGED_SIDE, :JUDGED_SIDE, :JUDGED_SIDE].astype(complex), posinf=0, neginf=0)
    maps = maps / (np.abs(maps).max() or 1)
    maps -= maps.mean()
    scores = []
    for lines in (maps, maps.swapaxes(1, 2)):
        products = [(lines[..., lag:] * lines[..., :-lag].conj()).reshape(len(maps), -1) for lag in (1, 2)]
        # The terms of |sum|^2 that pair different products, which vanish for noise.
        pairs = [
            (np.abs(x.sum(axis=1)) ** 2 - (np.abs(x) ** 2).sum(axis=1)).mean() / max(x.shape[1], 1) ** 2
            for x in products
        ]
        scores.append(sum(pairs) / (np.mean(np.abs(maps) ** 2) ** 2 + 1e-12))
    return float(min(scores))

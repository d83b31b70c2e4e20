"""The keys of a board file, checked and in one standard form."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np

from shared.arrays import Floats
from shared.choices import choose
from shared.errors import InputError
from shared.maps.layout import from_lists
from shared.surface import MAX_BITS, MIN_ELEMENTS, Surface

VERSION = 1
NEEDED_KEYS = "version", "shape", "phases_deg"
TABLE_KEYS = "dead", "offsets_deg"  # with a number for each element
POSITION_KEYS = "row_positions", "col_positions"
KEYS = *NEEDED_KEYS, "amplitudes", "values", *TABLE_KEYS, "control", *POSITION_KEYS
MAX_NUMBER = 1e9


class Control(StrEnum):
    """Which elements share one state."""

    ELEMENT = "element"
    COLUMN = "column"
    ROW = "row"


def checked_shape(keys: Mapping[str, Any]) -> tuple[int, int]:
    if missing := [key for key in NEEDED_KEYS if key not in keys]:
        raise InputError(f"a board needs {', '.join(missing)}")
    if keys["version"] != VERSION:
        raise InputError(f"the board has version {keys['version']!r}, and this release reads version {VERSION}")
    if unknown := [key for key in keys if key not in KEYS]:
        raise InputError(f"a board has no key {unknown[0]!r}: use {', '.join(KEYS)}")
    shape = _numbers(keys, "shape", (2,))
    if (shape % 1).any():
        raise InputError("shape must be two whole numbers: the rows and the columns")
    return Surface(int(shape[0]), int(shape[1]), 1).shape


def standard_form(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Plain lists, less any key that says no more than its default. Tables must have been read into lists or arrays."""
    shape = checked_shape(keys)
    count = from_lists(keys["phases_deg"], "phases_deg").size
    if not 2 <= count <= 2**MAX_BITS:
        raise InputError(f"phases_deg must list 2 to {2**MAX_BITS} states, not {count}")
    shapes = dict.fromkeys(("phases_deg", "amplitudes", "values"), (count,)) | dict.fromkeys(TABLE_KEYS, shape)
    shapes |= {key: (side,) for key, side in zip(POSITION_KEYS, shape, strict=True)}
    arrays = {key: _numbers(keys, key, each) for key, each in shapes.items() if key in keys}
    _check_values(arrays)
    control = choose(Control, keys.get("control", Control.ELEMENT))
    if control != Control.ELEMENT and shape[control == Control.COLUMN] < MIN_ELEMENTS:
        raise InputError(f"{control} control needs at least {MIN_ELEMENTS} {control}s")
    defaults = {"amplitudes": 1, "dead": 0, "offsets_deg": 0}
    return {
        "version": VERSION,
        "shape": list(shape),
        **({} if control == Control.ELEMENT else {"control": control.value}),
        **{
            key: (each.astype(int) if key == "dead" else each + 0.0).tolist()
            for key, each in arrays.items()
            if key not in defaults or (each != defaults[key]).any()
        },
    }


def _numbers(keys: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> Floats:
    values = from_lists(keys[key], key)
    if values.dtype == object or not (np.abs(values) < MAX_NUMBER).all():
        raise InputError(f"{key} must hold finite numbers")
    if values.shape != shape:
        wanted, found = ("x".join(map(str, each)) or "1" for each in (shape, values.shape))
        raise InputError(f"{key} must hold {wanted} numbers, not {found}")
    return values.astype(float)


def _check_values(arrays: Mapping[str, Floats]) -> None:
    amplitudes = arrays.get("amplitudes", np.ones(1))
    if amplitudes.min() < 0 or not amplitudes.any():
        raise InputError("amplitudes are magnitudes, not dB: none is negative, and not all are zero")
    if not np.ptp(amplitudes * np.exp(1j * np.radians(arrays["phases_deg"])).round(9)):
        raise InputError("all of the board's states are alike")
    if "values" in arrays and len(np.unique(arrays["values"])) < len(arrays["values"]):
        raise InputError("each state needs a value of its own")
    if "dead" in arrays and (not np.isin(arrays["dead"], (0, 1)).all() or arrays["dead"].all()):
        raise InputError("dead must hold 1 where an element does not work and 0 where it does, and some must work")
    for key in POSITION_KEYS:
        if key in arrays and not ((steps := np.diff(arrays[key])) > 1e-3).all() and not (steps < -1e-3).all():
            raise InputError(f"{key} must rise or fall from each element to the next")

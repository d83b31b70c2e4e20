"""Map files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psilink.maps.interpret import Maps, Reading, interpret
from shared.arrays import States
from shared.errors import InputError
from shared.files import replacing


def load_npy(path: Path) -> NDArray[Any]:
    try:
        return np.array(np.lib.format.open_memmap(path, "r"))  # never unpickles, nor trusts the stated size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a .npy file of numbers: {error}") from None


def read_map_file(path: Path, reading: Reading) -> Maps:
    values = load_npy(path)
    try:
        return interpret(values, reading)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def check_map_output(path: Path) -> None:
    if path.suffix.lower() != ".npy":
        raise InputError(f"maps are written as .npy, not {path.name!r}")


def write_map_file(path: Path, states: States) -> None:
    """Write states [N, H, W] as uint8."""
    check_map_output(path)
    with replacing(path) as stream:
        np.save(stream, states)

"""Complex channels in files: those of the users, and those to protect."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psilink.files.containers import load_npy, load_npz
from psilink.files.reader import reading_file
from shared.errors import InputError
from shared.maps.interpret import Reading

NAMES = "cascaded", "to_surface", "to_users", "direct"


def read_array(path: Path) -> NDArray[Any]:
    with reading_file(path):
        return (load_npz if path.suffix.lower() == ".npz" else load_npy)(path, Reading()).values


def read_channel_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """By their names in a .npz file. A lone array is the cascaded channels."""
    if path.suffix.lower() != ".npz":
        return {"cascaded": read_array(path)}
    with reading_file(path), path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        arrays = {name: archive[name] for name in NAMES if name in archive}
        if set(arrays) - {"direct"} not in ({"cascaded"}, {"to_surface", "to_users"}):
            raise InputError("it must hold cascaded, or else to_surface and to_users; and it may hold direct")
        return arrays

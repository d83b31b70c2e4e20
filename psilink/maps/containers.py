"""The arrays inside .npy, .npz, .mat and JSON files. Nothing is ever unpickled."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError

MAX_VALUES = 2**28
MATLAB_NUMBERS = {
    "double",
    "single",
    "logical",
    "sparse",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def _pick(shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    """The one variable that can be maps. Scalars, and such pairs as a surface's size, are passed over."""
    names = [name for name, shape in shapes.items() if math.prod(shape) >= 4]
    if wanted is None and len(names) != 1:
        raise InputError(
            f"it holds the arrays {', '.join(names)}: choose with --var" if names else "it holds no array of numbers"
        )
    if wanted is not None and wanted not in names:
        raise InputError(f"it has no array {wanted!r}, only {', '.join(names) or 'scalars'}")
    name = wanted or names[0]
    if math.prod(shapes[name]) > MAX_VALUES:
        raise InputError(f"{name} has the shape {shapes[name]}, over the limit of 2^28 values")
    return name


def load_npy(path: Path, var: str | None = None) -> NDArray[Any]:
    """Mapped, not read: a header that claims more than the file holds takes no memory."""
    return np.asarray(np.lib.format.open_memmap(path, "r"))


def load_npz(path: Path, var: str | None) -> NDArray[Any]:
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for member in archive.namelist():
            with archive.open(member) as stream:
                major, _ = np.lib.format.read_magic(stream)
                read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
                shape, _, dtype = read_header(stream)
            if dtype.kind in "biufc":
                shapes[member.removesuffix(".npy")] = shape
    with np.load(path, allow_pickle=False) as arrays:
        values: NDArray[Any] = arrays[_pick(shapes, var)]
    return values


def load_mat(path: Path, var: str | None) -> NDArray[Any]:
    """With MATLAB's own order of axes."""
    import h5py
    import scipy.io
    import scipy.sparse

    if not h5py.is_hdf5(path):
        name = _pick({name: shape for name, shape, kind in scipy.io.whosmat(path) if kind in MATLAB_NUMBERS}, var)
        stored = scipy.io.loadmat(path, variable_names=[name])[name]
        return np.asarray(stored.toarray() if scipy.sparse.issparse(stored) else stored)
    with h5py.File(path) as file:
        own = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
        shapes = {
            name: each.shape
            for name, each in own.items()
            if isinstance(each, h5py.Dataset)
            and not (each.external or each.is_virtual)  # these would read other files
            and np.bytes_(each.attrs.get("MATLAB_class", "double")).decode() in MATLAB_NUMBERS
        }
        values: NDArray[Any] = file[_pick(shapes, var)][()].T
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def load_json(path: Path, var: str | None) -> NDArray[Any]:
    content = json.loads(path.read_bytes())
    members = content if isinstance(content, dict) else {"maps": content}
    arrays = {}
    for name, member in members.items():
        if isinstance(member, list):
            try:
                arrays[name] = np.array(member)
            except ValueError:
                raise InputError(f"the rows of {name} differ in length") from None
    numeric = {name: each.shape for name, each in arrays.items() if each.dtype.kind in "biuf" or len(arrays) == 1}
    return arrays[_pick(numeric, var)]

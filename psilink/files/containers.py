"""The arrays inside .npy, .npz, .mat and JSON files. Nothing is ever unpickled."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.maps.batching import BATCH_ELEMENTS, batch_counts, batch_size, join
from shared.maps.layout import from_lists
from shared.maps.units import Unit
from shared.surface import MAX_BITS, MIN_ELEMENTS

MAX_VALUES = 2**28  # a small compressed file can claim any size
MATLAB_NUMBERS = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Stored(NamedTuple):
    """A file's maps, with whatever the file itself says of them."""

    values: NDArray[Any]
    unit: Unit | None = None
    bits: int | None = None


def load_npy(path: Path, var: str | None = None) -> Stored:
    """Mapped, not read: a header that claims more than the file holds takes no memory."""
    return Stored(np.asarray(np.lib.format.open_memmap(path, "r")))


def load_npz(path: Path, var: str | None) -> Stored:
    def read(name: str) -> NDArray[Any]:
        """No more than the header claims is unpacked, whatever follows it."""
        with archive.open(f"{name}.npy") as member:
            shape, is_fortran, dtype = _npy_header(member)
            counts = batch_counts(math.prod(shape), BATCH_ELEMENTS)
            flat = join(np.frombuffer(member.read(count * dtype.itemsize), dtype, count) for count in counts)
        return flat.reshape(shape, order="F" if is_fortran else "C")

    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            if dtype.kind in "biufc":
                shapes[name.removesuffix(".npy")] = shape
        return _pick(shapes, var, read)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(stream)
    if major == 1:
        return np.lib.format.read_array_header_1_0(stream)
    # A later header states its own length in four bytes, and NumPy would read all of that before refusing it.
    length = stream.read(4)
    header = length + stream.read(min(int.from_bytes(length, "little"), 2**16))
    return np.lib.format.read_array_header_2_0(io.BytesIO(header))


def load_mat(path: Path, var: str | None) -> Stored:
    """With MATLAB's own order of axes."""
    import h5py

    return _load_mat_7_3(path, var) if h5py.is_hdf5(path) else _load_mat_5(path, var)


def load_json(path: Path, var: str | None) -> Stored:
    content = json.loads(path.read_bytes())
    members = content if isinstance(content, dict) else {"maps": content}
    arrays = {name: from_lists(member, name) for name, member in members.items()}
    is_alone = sum(each.ndim > 0 for each in arrays.values()) == 1  # then its fault is worth naming
    numeric = {name: each.shape for name, each in arrays.items() if each.dtype.kind in "biuf" or is_alone}
    return _pick(numeric, var, arrays.__getitem__)


def _load_mat_5(path: Path, var: str | None) -> Stored:
    import scipy.io
    import scipy.sparse

    def read(name: str) -> NDArray[Any]:
        stored = scipy.io.loadmat(path, variable_names=[name])[name]
        return np.asarray(stored.toarray() if scipy.sparse.issparse(stored) else stored)

    return _pick({name: shape for name, shape, kind in scipy.io.whosmat(path) if kind in MATLAB_NUMBERS}, var, read)


def _load_mat_7_3(path: Path, var: str | None) -> Stored:
    import h5py

    def read(name: str) -> NDArray[Any]:
        dataset = file[name]
        # A compressed chunk is unpacked whole, so each is read once.
        size = dataset.chunks[0] if dataset.chunks else batch_size(dataset.size // len(dataset))
        parts = (dataset[start : start + size] for start in range(0, len(dataset), size))
        return join(part["real"] + 1j * part["imag"] if part.dtype.names else part for part in parts).T

    with h5py.File(path) as file:
        own = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
        shapes = {
            name: each.shape
            for name, each in own.items()
            if isinstance(each, h5py.Dataset)
            and each.shape
            and not (each.external or each.is_virtual)  # these would read other files
            and np.bytes_(each.attrs.get("MATLAB_class", "double")).decode() in MATLAB_NUMBERS
        }
        return _pick(shapes, var, read)


def _pick(shapes: Mapping[str, tuple[int, ...]], wanted: str | None, read: Callable[[str], NDArray[Any]]) -> Stored:
    """The one variable that can be maps. Scalars, and such pairs as a surface's size, are passed over."""
    names = [name for name, shape in shapes.items() if math.prod(shape) >= MIN_ELEMENTS]
    if wanted is None and len(names) != 1:
        raise InputError(
            f"it holds the arrays {', '.join(names)}: choose with --var" if names else "it holds no array of numbers"
        )
    if wanted is not None and wanted not in names:
        raise InputError(f"it has no array {wanted!r}, only {', '.join(names) or 'scalars'}")
    name = wanted or names[0]
    if math.prod(shapes[name]) > MAX_VALUES:
        raise InputError(f"{name} has the shape {shapes[name]}, over the limit of 2^28 values")
    values = read(name)
    # `states` beside `bits` is what psilink writes.
    if name == "states" and values.dtype.kind in "iu" and math.prod(shapes.get("bits", [0])) == 1:
        bits = read("bits").item()
        if bits in range(1, MAX_BITS + 1):
            return Stored(values, Unit.STATE, int(bits))
    return Stored(values)

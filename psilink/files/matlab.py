"""The arrays inside .mat files, with MATLAB's own order of axes.

A struct's fields get dotted names. A cell of like arrays, or one field of a struct array, is a stack [..., N].
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from psilink.files.stored import Stored, Variable, pick
from shared.maps.batching import batch_size, join
from shared.maps.interpret import Reading

NUMBERS = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
MAX_DEPTH = 8  # of cells and structs in one another. In a v7.3 file they could form a loop

Variables = dict[str, Variable]


def load_mat(path: Path, reading: Reading) -> Stored:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return pick(_in_group(file, "", 0), reading.var)
    with path.open("rb") as stream:
        return pick(dict(_in_version_5(stream)), reading.var)


def _gathered(entries: Sequence[Variables]) -> Variables:
    """From the variables in each entry of a cell or a struct array: those that all have alike, as stacks."""

    def read(name: str) -> Stored:
        return Stored(np.stack([entry[name].read().values for entry in entries], axis=-1), is_stack=True)

    if len(entries) == 1:
        return {name: each._replace(is_nested=True) for name, each in entries[0].items()}
    return {
        name: Variable((*first.shape, len(entries)), partial(read, name), is_nested=True)
        for name, first in (entries[0] if entries else {}).items()
        if all(name in entry and entry[name].shape == first.shape for entry in entries)
    }


def _in_version_5(stream: IO[bytes]) -> Iterator[tuple[str, Variable]]:
    """Each variable is taken apart from the others, since SciPy cannot list a file that holds a string or a table."""

    def load(part: IO[bytes], name: str) -> Any:
        return scipy.io.loadmat(part, variable_names=[name])[name]

    def read(part: IO[bytes], name: str) -> Stored:
        return _dense(load(part, name))

    is_version_4 = scipy.io.matlab.matfile_version(stream)[0] == 0
    parts = [("all", stream)] if is_version_4 else scipy.io.matlab.varmats_from_mat(stream)
    for part in (part for name, part in parts if name not in ("", "None")):
        for name, shape, kind in scipy.io.whosmat(part):
            if kind in NUMBERS:
                yield name, Variable(shape, partial(read, part, name))
            elif kind in ("cell", "struct"):
                yield from _in_loaded(load(part, name), name).items()


def _in_loaded(value: Any, name: str) -> Variables:
    if type(value) is not np.ndarray and not scipy.sparse.issparse(value):  # a handle or an object
        return {}
    if value.dtype.kind in "biufc":
        return {name: Variable(value.shape, partial(_dense, value))}
    if value.dtype.names:
        fields = (_in_loaded(value[field], f"{name}.{field}") for field in value.dtype.names)
        return {inner: each for field in fields for inner, each in field.items()}
    return _gathered([_in_loaded(entry, name) for entry in value.ravel("F")]) if value.dtype == object else {}


def _dense(value: Any) -> Stored:
    return Stored(np.asarray(value.toarray() if scipy.sparse.issparse(value) else value))


def _in_group(group: h5py.Group, prefix: str, depth: int) -> Variables:
    own = (key for key in group if not key.startswith("#") and isinstance(group.get(key, getlink=True), h5py.HardLink))
    return {name: each for key in own for name, each in _in_node(group[key], prefix + key, depth).items()}


def _in_node(node: h5py.Group | h5py.Dataset, name: str, depth: int) -> Variables:
    kind = np.bytes_(node.attrs.get("MATLAB_class", "")).decode()
    if depth > MAX_DEPTH or kind not in {*NUMBERS, "cell", "struct", ""}:
        return {}
    if isinstance(node, h5py.Group):
        if "MATLAB_sparse" not in node.attrs:
            return _gathered([_in_group(node, f"{name}.", depth + 1)])
        if set(_in_group(node, "", depth + 1)) != {"data", "ir", "jc"}:
            return {}
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return {name: Variable(shape, partial(_read_sparse, node, shape), depth > 0)}
    if not node.shape or node.external or node.is_virtual:  # the last two would read other files
        return {}
    if h5py.check_ref_dtype(node.dtype):
        return _gathered([_in_node(node.file[reference], name, depth + 1) for reference in node[()].flat])
    return {name: Variable(node.shape[::-1], lambda: Stored(_read_dataset(node).T))}


def _read_dataset(dataset: h5py.Dataset) -> NDArray[Any]:
    """A compressed chunk is unpacked whole, so each is read once."""
    size = dataset.chunks[0] if dataset.chunks else batch_size(math.prod(dataset.shape[1:]))
    parts = (dataset[start : start + size] for start in range(0, len(dataset), size))
    return join(part["real"] + 1j * part["imag"] if part.dtype.names else part for part in parts)


def _read_sparse(group: h5py.Group, shape: tuple[int, int]) -> Stored:
    matrix = scipy.sparse.csc_array(tuple(_read_dataset(group[key]) for key in ("data", "ir", "jc")), shape)
    matrix.check_format()
    return _dense(matrix)

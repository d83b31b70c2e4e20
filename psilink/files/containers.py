"""The arrays inside .npy, .npz and JSON files. Nothing is ever unpickled."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from psilink.files.stored import Stored, Variable, pick
from shared.errors import InputError
from shared.maps import hex_patterns
from shared.maps.batching import BATCH_ELEMENTS, batch_counts, join
from shared.maps.interpret import Reading
from shared.maps.layout import from_lists
from shared.maps.units import Unit


def load_npy(path: Path, reading: Reading) -> Stored:
    """Mapped, not read: a header that claims more than the file holds takes no memory."""
    return Stored(np.asarray(np.lib.format.open_memmap(path, "r")))


def load_npz(path: Path, reading: Reading) -> Stored:
    def read(name: str) -> Stored:
        """No more than the header claims is unpacked, whatever follows it."""
        with archive.open(name) as member:
            shape, is_fortran, dtype = _npy_header(member)
            counts = batch_counts(math.prod(shape), BATCH_ELEMENTS)
            flat = join(np.frombuffer(member.read(count * dtype.itemsize), dtype, count) for count in counts)
        return Stored(flat.reshape(shape, order="F" if is_fortran else "C"))

    with zipfile.ZipFile(path) as archive:
        variables = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            if dtype.kind in "biufc":
                variables[name.removesuffix(".npy")] = Variable(shape, partial(read, name))
        return pick(variables, reading.var)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(stream)
    if major == 1:
        return np.lib.format.read_array_header_1_0(stream)
    # A later header states its own length in four bytes, and NumPy would read all of that before refusing it.
    length = stream.read(4)
    header = length + stream.read(min(int.from_bytes(length, "little"), 2**16))
    return np.lib.format.read_array_header_2_0(io.BytesIO(header))


def load_json(path: Path, reading: Reading) -> Stored:
    fields = dict(_json_fields(json.loads(path.read_bytes()), ""))
    variables, faults = {}, {}
    for name, field in fields.items():
        try:
            if stored := _json_array(field, name or "maps"):
                is_nested = "." in name or stored.unit is not None
                variables[name or "maps"] = Variable(stored.values.shape, stored._replace, is_nested)
        except InputError as fault:
            faults[name] = fault
    has_maps = any(len(each.shape) > 1 for each in variables.values())
    # A damaged array must not be passed over for another. Nested ones may be any kind of record.
    for name, error in faults.items():
        if reading.var == name or not (reading.var or (has_maps and "." in name)):
            raise error
    return pick(variables, reading.var)


def _json_fields(content: object, name: str) -> Iterator[tuple[str, object]]:
    """Everything but objects, by its dotted name. A list of records gives a list for each of their fields."""
    if isinstance(content, list) and content and all(isinstance(each, dict) for each in content):
        keys = dict.fromkeys(key for record in content for key in record)
        content, name = {key: [record.get(key) for record in content] for key in keys}, name or "maps"
    if isinstance(content, dict):
        for key, member in content.items():
            yield from _json_fields(member, f"{name}.{key}" if name else key)
    else:
        yield name, content


def _json_array(field: object, name: str) -> Stored | None:
    """Its numbers or its hex patterns, if it holds any."""
    values = from_lists(field, name)
    if values.dtype != object:
        return Stored(values)
    patterns = [hex_patterns.in_text(each) if isinstance(each, str) else [] for each in values.flat]
    if any(isinstance(each, str) and hex_patterns.PATTERN.search(each) for each in values.flat):
        if gap := next((number for number, found in enumerate(patterns, start=1) if len(found) != 1), 0):
            raise InputError(f"entry {gap} of {name} is not one pattern of {hex_patterns.HEX_DIGITS} hex digits")
        return Stored(np.array([hex_patterns.from_hex(found[0]) for found in patterns]), Unit.STATE, 1, is_stack=True)
    if values.ndim > 1 and any(isinstance(each, int | float) for each in values.flat):
        raise InputError(f"{name} must be numbers, but holds text or other things too")
    return None

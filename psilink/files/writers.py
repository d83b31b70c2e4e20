"""Writing states [N, H, W] in each format, batch by batch where the format allows."""

import itertools
import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from shared.arrays import States
from shared.errors import InputError
from shared.files import check_writable, replacing
from shared.maps import hex_patterns
from shared.maps.batching import batches
from shared.surface import Surface


def _write_npy(stream: IO[bytes], states: States, surface: Surface) -> None:
    np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": states.shape})
    for batch in batches(states):
        stream.write(batch.tobytes())


def _write_npz(stream: IO[bytes], states: States, surface: Surface) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("states.npy", "w", force_zip64=True) as member:
            _write_npy(member, states, surface)
        with archive.open("bits.npy", "w") as member:
            np.save(member, surface.bits)


def _write_mat(stream: IO[bytes], states: States, surface: Surface) -> None:
    import scipy.io

    scipy.io.savemat(stream, {"states": np.moveaxis(states, 0, 2), "bits": surface.bits}, do_compression=True)


def _write_table(stream: IO[bytes], states: States, surface: Surface, delimiter: bytes) -> None:
    rows = (delimiter.join([b"%d"] * surface.cols) + b"\n") * surface.rows
    for number, one in enumerate(itertools.chain.from_iterable(batches(states)), start=1):
        stream.write(b"map %d\n" % number * (len(states) > 1) + rows % tuple(one.tobytes()))


def _write_json(stream: IO[bytes], states: States, surface: Surface) -> None:
    stream.write(b'{"bits": %d, "states": [' % surface.bits)
    for number, batch in enumerate(batches(states)):
        stream.write(b", " * (number > 0) + json.dumps(batch.tolist())[1:-1].encode())
    stream.write(b"]}")


def _write_hex(stream: IO[bytes], states: States, surface: Surface) -> None:
    for batch in batches(states):
        stream.write("".join(map(hex_patterns.to_command, batch)).encode())


WRITERS: dict[str, Callable[[IO[bytes], States, Surface], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".mat": _write_mat,
    ".csv": partial(_write_table, delimiter=b","),
    ".txt": partial(_write_table, delimiter=b" "),
    ".json": _write_json,
    ".hex": _write_hex,
}


def check_map_output(path: Path, surface: Surface) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"maps are written as {', '.join(WRITERS)}, not {path.name!r}")
    if path.suffix.lower() == ".hex" and not hex_patterns.SURFACE.can_take(surface):
        raise InputError(f"a .hex file holds {hex_patterns.SURFACE} maps, not {surface}")
    check_writable(path)


def write_map_file(path: Path, states: States, surface: Surface) -> None:
    """Write states [N, H, W] in the format that the name's ending gives, whole or not at all."""
    check_map_output(path, surface)
    with replacing(path) as stream:
        WRITERS[path.suffix.lower()](stream, states, surface)

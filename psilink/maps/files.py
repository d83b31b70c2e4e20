"""Reading and writing map files. Every command comes through here."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from psilink.maps import containers
from psilink.maps.text import parse_text
from shared import hex_patterns
from shared.arrays import States
from shared.errors import InputError
from shared.files import check_writable, replacing
from shared.maps.interpret import Maps, Reading, interpret
from shared.maps.layout import check_not_flattened
from shared.surface import Surface

LOADERS = {
    ".npy": containers.load_npy,
    ".npz": containers.load_npz,
    ".mat": containers.load_mat,
    ".json": containers.load_json,
}


@contextmanager
def reading_file(path: Path) -> Iterator[None]:
    """Names the file in whatever goes wrong. The parsers raise many kinds of error for a damaged one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"{path} is too large for this machine's memory") from None
    except Exception as error:
        raise InputError(f"{path} is not a readable {path.suffix} file of numbers: {error}") from error


def read_map_file(path: Path, reading: Reading) -> Maps:
    suffix = path.suffix.lower()
    with reading_file(path):
        if not path.stat().st_size and path.is_file():
            raise InputError("it is empty")
        if suffix in (".xlsx", ".xls", ".ods"):
            raise InputError("save the sheet as CSV")
        if suffix in LOADERS:
            values = LOADERS[suffix](path, reading.var)
        else:
            content = path.read_bytes()
            values, unit = parse_text(content.decode(json.detect_encoding(content), "replace"), reading.shape)
            reading = replace(reading, unit=reading.unit or unit)
        if reading.shape is None and suffix not in (".npy", ".npz", ".json"):
            check_not_flattened(values)
        return interpret(values, reading, matlab=suffix == ".mat")


def _write_table(stream: BinaryIO, states: States, surface: Surface, delimiter: str) -> None:
    for number, one in enumerate(states, start=1):
        stream.write(f"map {number}\n".encode() * (len(states) > 1))
        np.savetxt(stream, one, "%d", delimiter)


def _write_mat(stream: BinaryIO, states: States, surface: Surface) -> None:
    import scipy.io

    scipy.io.savemat(stream, {"states": np.moveaxis(states, 0, 2), "bits": surface.bits}, do_compression=True)


WRITERS: dict[str, Callable[[BinaryIO, States, Surface], object]] = {
    ".npy": lambda stream, states, surface: np.save(stream, states),
    ".npz": lambda stream, states, surface: np.savez_compressed(stream, states=states, bits=surface.bits),
    ".mat": _write_mat,
    ".csv": partial(_write_table, delimiter=","),
    ".txt": partial(_write_table, delimiter=" "),
    ".json": lambda stream, states, surface: stream.write(
        json.dumps({"bits": surface.bits, "states": states.tolist()}).encode()
    ),
    ".hex": lambda stream, states, surface: stream.write("".join(map(hex_patterns.to_command, states)).encode()),
}


def check_map_output(path: Path, surface: Surface) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"maps are written as {', '.join(WRITERS)}, not {path.name!r}")
    if path.suffix.lower() == ".hex" and surface != hex_patterns.SURFACE:
        raise InputError(f"a .hex file holds {hex_patterns.SURFACE} maps, not {surface}")
    check_writable(path)


def write_map_file(path: Path, states: States, surface: Surface) -> None:
    """Write states [N, H, W] in the format that the name's ending gives, whole or not at all."""
    check_map_output(path, surface)
    with replacing(path) as stream:
        WRITERS[path.suffix.lower()](stream, states, surface)

"""Reading a map file. Every command comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from psilink.files import containers
from psilink.files.text import load_text
from shared.errors import InputError
from shared.maps.interpret import Maps, Reading, interpret
from shared.maps.layout import check_is_one_map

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
        stored = LOADERS[suffix](path, reading.var) if suffix in LOADERS else load_text(path, reading.shape)
        if reading.shape is None:
            check_is_one_map(stored.values, suffix not in (".npy", ".npz", ".json"), suffix == ".mat")
        bits = stored.bits if reading.bits is None else reading.bits
        return interpret(stored.values, replace(reading, unit=reading.unit or stored.unit, bits=bits), suffix == ".mat")

"""Reading a map file. Every command comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from psilink.files import containers
from psilink.files.stored import Stored
from psilink.files.text import load_text
from shared.errors import InputError
from shared.maps import doubts
from shared.maps.interpret import UNIT_WORDS, Maps, Reading, interpret
from shared.maps.units import Unit

ARRAY_LOADERS = {".npy": containers.load_npy, ".npz": containers.load_npz, ".json": containers.load_json}
IMAGES, WORKBOOKS = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".pbm"), (".xlsx", ".xlsm")
RUNS_CODE = "opening it could run code. Save it as .npy: numpy.save('maps.npy', {})"
ADVICE = {
    (".pt", ".pth"): RUNS_CODE.format("torch.load(FILE).cpu().numpy()"),
    (".pkl", ".pickle"): RUNS_CODE.format("pickle.load(open(FILE, 'rb'))"),
    (".xls", ".ods"): "save the sheet as .xlsx or CSV",
    (".jpg", ".jpeg"): "JPEG changes grey levels: save the image as PNG",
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
    reading = reading.on_its_board()
    with reading_file(path):
        if not path.stat().st_size and path.is_file():
            raise InputError("it is empty")
        stored = _load(path, suffix, reading)
        values, is_matlab = stored.values, suffix == ".mat"
        if reading.columns and (is_matlab or suffix in (*ARRAY_LOADERS, *IMAGES)):
            if reading.columns.stop > (width := values.shape[min(values.ndim - 1, 1) if is_matlab else -1]):
                raise InputError(f"it has only {width} columns")
            values = values[:, reading.columns] if is_matlab else values[..., reading.columns]
        if reading.shape is None and suffix not in IMAGES:
            doubts.check_is_one_map(values, suffix not in ARRAY_LOADERS, is_matlab)
            if values.ndim == 2 or not is_matlab:
                doubts.check_is_no_list_of_records(values)
            if not stored.is_stack:
                doubts.check_axis_order(values, is_matlab)
        return interpret(values, _agreed(reading, stored), is_matlab)


def read_table(path: Path, shape: tuple[int, int]) -> NDArray[Any]:
    """A number for each element [H, W], from a file of any kind that maps come in."""
    with reading_file(path):
        values = _load(path, path.suffix.lower(), Reading(shape=shape)).values
        if values.squeeze().shape != tuple(side for side in shape if side > 1):
            found = "x".join(map(str, values.shape))
            raise InputError(f"it must hold {shape[0]}x{shape[1]} numbers, one for each element, not {found}")
        return values.reshape(shape)


def _load(path: Path, suffix: str, reading: Reading) -> Stored:
    """The libraries behind the rarer formats are slow to import."""
    for suffixes, advice in ADVICE.items():
        if suffix in suffixes:
            raise InputError(advice)
    if suffix == ".mat":
        from psilink.files.matlab import load_mat

        return load_mat(path, reading)
    if suffix in IMAGES:
        from psilink.files.images import load_image

        return load_image(path, reading)
    if suffix in WORKBOOKS:
        from psilink.files.sheets import load_workbook

        return load_workbook(path, reading)
    return ARRAY_LOADERS.get(suffix, load_text)(path, reading)


def _agreed(reading: Reading, stored: Stored) -> Reading:
    """What the user says and what the file says, together."""
    if stored.bits and reading.bits not in (None, stored.bits):
        said = "the board" if reading.board else f"--bits {reading.bits}"
        raise InputError(f"it holds {stored.bits}-bit states, which contradicts {said}")
    if stored.unit == Unit.STATE and not stored.bits and reading.board and reading.board.values is not None:
        return reading  # lines of digits may be the board's own values
    if stored.unit and reading.unit not in (None, stored.unit):
        raise InputError(f"it holds {UNIT_WORDS[stored.unit]}, which contradicts --unit {reading.unit}")
    return replace(reading, unit=stored.unit or reading.unit, bits=stored.bits or reading.bits)

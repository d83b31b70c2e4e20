"""Maps in an Excel workbook. A sheet reads as it would, saved as text."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from psilink.files.dialect import Line
from psilink.files.stored import Stored
from psilink.files.text import read_pages
from shared.errors import InputError
from shared.maps.hex_patterns import HEX_DIGITS
from shared.maps.interpret import Reading
from shared.surface import MIN_ELEMENTS

PAGE_ROWS = 1000
NUMERIC_CELL = re.compile(r"[^\w\s]*(\d\S*|[0-9a-f]{64})", re.I)


def load_workbook(path: Path, reading: Reading) -> Stored:
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of styles that it passes over
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        filled = [sheet.title for sheet in book.worksheets if _holds_numbers(sheet)]
        if reading.var not in filled and (reading.var or len(filled) != 1):
            raise InputError(
                f"its sheets are {', '.join(filled)}: choose with --var" if filled else "no sheet holds numbers"
            )
        lines = _lines(book[reading.var or filled[0]])
        return read_pages(iter(lambda: list(itertools.islice(lines, PAGE_ROWS)), []), reading)


def _holds_numbers(sheet: Any) -> bool:
    """Enough for a map, unlike a sheet of notes."""
    cells = (cell for _, line in _lines(sheet) for cell in line.split("\t") if NUMERIC_CELL.fullmatch(cell))
    first = list(itertools.islice(cells, MIN_ELEMENTS))
    return len(first) == MIN_ELEMENTS or any(len(cell) >= HEX_DIGITS for cell in first)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, row in enumerate(sheet.values, start=1):
        yield (
            number,
            "\t".join("" if cell is None else " ".join(str(+cell if cell in (0, 1) else cell).split()) for cell in row),
        )

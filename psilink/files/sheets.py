"""Maps in an Excel workbook. A sheet reads as it would, saved as text."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from psilink.files.dialect import Line
from psilink.files.stored import Stored
from psilink.files.text import read_pages
from shared.errors import InputError
from shared.maps.interpret import Reading

PAGE_ROWS = 1000


def load_workbook(path: Path, reading: Reading) -> Stored:
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of styles that it passes over
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        filled = [sheet.title for sheet in book.worksheets if any(line.strip() for _, line in _lines(sheet))]
        if reading.var not in filled and (reading.var or len(filled) != 1):
            raise InputError(f"its sheets are {', '.join(filled)}: choose with --var" if filled else "it is empty")
        lines = _lines(book[reading.var or filled[0]])
        return read_pages(iter(lambda: list(itertools.islice(lines, PAGE_ROWS)), []), reading)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, row in enumerate(sheet.values, start=1):
        yield (
            number,
            "\t".join("" if cell is None else " ".join(str(+cell if cell in (0, 1) else cell).split()) for cell in row),
        )

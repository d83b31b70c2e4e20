"""How a table of numbers is written, judged from its first lines; and each line's numbers, given that."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shared.errors import InputError

COMMENT = re.compile(r"\s*(%|//|#(?![A-Z#][^\s,;]*[,;\t]))")  # but #DIV/0! in a first cell is a fault, not a comment
PADDING = " ;,\t"  # what spreadsheets end short rows with
SPACED_DECIMAL_COMMAS = re.compile(r"(?!.*(, |\.\d*,)).*[\d\N{DEGREE SIGN}ij)] +[-+.(]?\d.*")
COUNTED = 1000  # so many numbers in a row show that they count

Line = tuple[int, str]  # with its number


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    columns: slice  # those of the numbers: after empty ones and row labels, or as the user says
    header_line: int | None  # of a header whose cells may be numbers
    width: int  # the most numbers in a row

    @classmethod
    def of(cls, head: Sequence[Line], columns: slice | None) -> "Dialect":
        """`head` holds no comments."""
        delimiter = _delimiter([line for _, line in head[:100]])
        if columns:
            return cls(delimiter, columns, None, columns.stop - columns.start)
        wide = {number: cells for number, line in head if len(cells := _cells(number, line, delimiter)) > 2}
        margin = min((next(at for at, cell in enumerate(cells) if cell) for cells in wide.values()), default=0)
        rows = [cells[margin:] for cells in wide.values() if _number(cells[-1]) is not None]
        # Row labels are words all the way down, or stand under the empty corner of a header such as pandas writes.
        top = wide[min(wide)][margin:] if len(wide) > 1 else None
        has_corner = top is not None and not top[0] and (_number(top[-1]) is None or counts(top[1:]))
        has_labels = has_corner or (len(rows) > 1 and all(_is_label(cells[0]) for cells in rows))
        width = max(map(len, rows), default=0) - has_labels
        return cls(delimiter, slice(margin + has_labels, None), min(wide) if has_corner else None, width)

    def values(self, number: int, line: str) -> list[Any] | None:
        """A row's numbers; an empty list for a blank line, and None for a title."""
        if number == self.header_line:
            return None
        if "_" not in line:  # which Python would take for a digit separator
            plain = (line if self.delimiter == "," else line.replace(",", ".")).rstrip(PADDING)
            try:
                if numbers := list(map(float, plain.split(self.delimiter.strip(" ") or None)[self.columns])):
                    return numbers
            except ValueError:
                pass  # it is not a row of bare real numbers
        all_cells = _cells(number, line, self.delimiter)
        cells = all_cells[self.columns]
        values = [_number(cell) for cell in cells]
        if cells and None not in values:
            return values
        found = len(values) - values.count(None)
        if 2 * found > len(values) or (found and len(values) >= self.width):
            bad = values.index(None)
            raise InputError(f"line {number}, value {bad + 1}: {cells[bad]!r} is not a number")
        return None if all_cells else []


def counts(values: Any) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [_number(each) if isinstance(each, str) else each for each in values[:COUNTED]]
    return len(numbers) > 3 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _delimiter(lines: Sequence[str]) -> str:
    """The line with the most numbers shows it."""
    sample = _bare(max(lines, key=lambda line: len(re.findall(r"\d+", line)), default=""))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(";\t| ," if SPACED_DECIMAL_COMMAS.fullmatch(sample) else ";\t|, ")
    try:
        return sniffer.sniff(sample.replace('"', "").replace("'", ""), "".join(sniffer.preferred)).delimiter
    except csv.Error:  # one column
        return ","


def _bare(line: str) -> str:
    return line.replace("[", "").replace("]", "").rstrip(PADDING)


def _cells(number: int, line: str, delimiter: str) -> list[str]:
    """Less brackets, quotes and the empty cells at the end."""
    bare = _bare(line)
    try:
        cells = (
            bare.split() if delimiter == " " else next(csv.reader([bare], delimiter=delimiter, skipinitialspace=True))
        )
    except csv.Error as error:
        raise InputError(f"line {number}: {error}") from None
    cells = [cell.strip(" \t\"'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> complex | float | None:
    if "_" in cell or re.fullmatch(r"\(.*,.*[^ij]\)", cell):  # the second could be a pair, or one negative number
        return None
    if bracketed := re.fullmatch(r"\(([\d.]+)\)", cell):  # as spreadsheets write a negative number
        cell = f"-{bracketed[1]}"
    spelled = cell.replace(",", ".").removesuffix("\N{DEGREE SIGN}")
    try:
        return (
            complex(spelled.replace("i", "j").replace(" ", ""))
            if cell.endswith(("i", "j", "i)", "j)"))
            else float(spelled)
        )
    except ValueError:
        return None


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and _number(cell) is None

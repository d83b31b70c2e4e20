"""Maps in text: tables of numbers as spreadsheets and scripts save them, and OpenSourceRIS hex lines."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.hex_patterns import HEX_DIGITS, from_hex

HEX_LINE = re.compile(r"""["'\s]*(?:[!#]?0x([0-9a-f]*)(?!\w)|([!#]?0x\w+)|(?=\d*[a-f])([0-9a-f]{64})(?!\w))""", re.I)
COMMENT = re.compile(r"\s*(%|//|#(?![A-Z#][^\s,;]*[,;\t]))")  # but #DIV/0! in a first cell is a fault, not a comment
SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{NO-BREAK SPACE}": " ", "\x1a": None, "\ufeff": None}
)

Row = tuple[int, list[str]]  # a line's number and its cells


def parse_text(text: str, shape: tuple[int, int] | None) -> tuple[NDArray[Any], str | None]:
    """One table [rows, columns] or several [N, rows, columns], and their unit if the text states one."""
    lines = text.translate(SIGNS).splitlines()
    if any(HEX_LINE.match(line) for line in lines):
        return _hex_maps(lines), "state"
    unit = "deg" if re.search(r"\d ?\N{DEGREE SIGN}\"?(?:[,;\t]|\s+-?\d).*\d ?\N{DEGREE SIGN}", text) else None
    blocks, titled = _blocks(list(_rows(lines)))
    if not blocks:
        raise InputError("it holds no table of numbers")
    heights = [len(block) for block in blocks]
    rows = [row for block in blocks for row in block]
    for number, values in rows:
        if len(values) != len(rows[0][1]):
            raise InputError(f"line {number} has {len(values)} values, but line {rows[0][0]} has {len(rows[0][1])}")
    table = _without_counters(np.array([values for _, values in rows]), shape)
    if shape and table.shape[1] == shape[1] and len(table) % shape[0] == 0:
        return table.reshape(-1, *shape), unit
    if titled and len(set(heights)) == 1 and len(table) == len(rows):
        return table.reshape(len(blocks), heights[0], -1), unit
    tall = [height for height in heights if height > 1]
    if not shape and (titled or len(set(tall)) < len(tall)):
        raise InputError(f"its {len(blocks)} groups of rows could be one map or several: give --shape")
    return table, unit


def _hex_maps(lines: list[str]) -> NDArray[Any]:
    maps = []
    for number, line in enumerate(lines, start=1):
        if match := HEX_LINE.match(line):
            digits = match[1] or match[3] or ""
            if len(digits) != HEX_DIGITS:
                raise InputError(f"line {number}: a pattern has {HEX_DIGITS} hex digits and nothing else")
            maps.append(from_hex(digits))
        elif re.search(r"[0-9a-f]{24}", line, re.I) and not COMMENT.match(line):
            raise InputError(f"line {number} looks like a pattern, but does not start with !0x")
    return np.array(maps)


def _rows(lines: list[str]) -> Iterator[Row]:
    """Each line's cells, less comments, brackets and the empty cells that spreadsheets pad rows with."""
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if not COMMENT.match(line)]
    bare = [re.sub(r"[\[\]]", "", line).rstrip(" ;,\t\r") for _, line in numbered]
    # The line with the most numbers shows the delimiter. A comma is one only if nothing else is.
    sample = max(bare[:100], key=lambda line: len(re.findall(r"\d+", line)), default="")
    spaced = re.search(r"[\d\N{DEGREE SIGN}ij)] +[-+.(]?\d", sample) and not re.search(r', |",|,"|\.\d*,', sample)
    delimiter = next((each for each in ";\t|" if each in sample), " " if spaced else ",")
    for (number, _), line in zip(numbered, bare, strict=True):
        try:
            cells = (
                line.split()
                if delimiter == " "
                else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            )
        except csv.Error as error:
            raise InputError(f"line {number}: {error}") from None
        cells = [cell.strip(" \t\"'") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        yield number, cells


def _number(cell: str) -> complex | float | None:
    spelled = cell.replace(",", ".").removesuffix("\N{DEGREE SIGN}")
    try:
        return (
            None
            if "_" in cell
            else complex(spelled.replace("i", "j").replace(" ", ""))
            if cell.endswith(("i", "j", ")"))
            else float(spelled)
        )
    except ValueError:
        return None


def _blocks(rows: list[Row]) -> tuple[list[list[tuple[int, list[Any]]]], bool]:
    """The runs of numeric rows, and whether a title stands between two of them."""
    wide = [cells for _, cells in rows if len(cells) > 2]
    margin = min((next(at for at, cell in enumerate(cells) if cell) for cells in wide), default=0)
    tables = [cells[margin:] for cells in wide if _number(cells[-1]) is not None]
    # Row labels are words all the way down, or stand under the empty corner of a header such as pandas writes.
    has_corner = (
        bool(wide)
        and not wide[0][margin]
        and len(wide) > 1
        and (_number(wide[0][-1]) is None or _counts(wide[0][margin + 1 :]))
    )
    margin += has_corner or (len(tables) > 1 and all(_is_label(cells[0]) for cells in tables))
    blocks: list[list[tuple[int, list[Any]]]] = [[]]
    titled = after_title = False
    for number, all_cells in rows:
        cells = [] if has_corner and all_cells is wide[0] else all_cells[margin:]
        values = [_number(cell) for cell in cells]
        if cells and None not in values:
            titled |= after_title and len(blocks) > 1
            blocks[-1].append((number, values))
            after_title = False
            continue
        numbers = len(values) - values.count(None)
        if 2 * numbers > len(values) or (numbers and len(values) >= max(map(len, tables), default=0) - margin):
            bad = values.index(None)
            raise InputError(f"line {number}, value {bad + 1}: {cells[bad]!r} is not a number")
        after_title |= any(all_cells)
        if blocks[-1]:
            blocks.append([])
    return [block for block in blocks if block], titled


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and _number(cell) is None


def _counts(values: Any) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [_number(each) if isinstance(each, str) else each for each in values]
    return len(numbers) > 3 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _without_counters(table: NDArray[Any], shape: tuple[int, int] | None) -> NDArray[Any]:
    """A first row or column that counts may be labels, or a phase ramp. Only --shape can tell."""
    if shape is None:
        for name, lines in (("row", table), ("column", table.T)):
            if len(lines) > 1 and _counts(lines[0]) and not _counts(lines[1]):
                raise InputError(f"its first {name} counts up, and could be labels or states: give --shape")
        return table
    if table.shape[1] - 1 in (shape[1], shape[0] * shape[1]) and (_counts(table[:, 0]) or _counts(table[1:, 0])):
        table = table[:, 1:]
    return table[1:] if len(table) % shape[0] == 1 and table.shape[1] == shape[1] and _counts(table[0]) else table

"""Maps in text: tables of numbers as spreadsheets and scripts save them, lines of digits, and hex patterns."""

import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psilink.files.dialect import COMMENT, Dialect, Line, counts
from psilink.files.stored import Stored
from shared.arrays import States
from shared.errors import InputError
from shared.maps.batching import join
from shared.maps.hex_patterns import HEX_DIGITS, PATTERN, from_hex, in_text
from shared.maps.interpret import Reading
from shared.maps.units import Unit

PAGE_CHARACTERS = 1 << 18  # read at once
HEX_START = re.compile(r"""["'\s]*(?:[!#]0x\w*|0x\w{9,}|(?=\d*[a-f])[0-9a-f]{64}(?!\w))""", re.I)
RECORD_START = re.compile(r"""["'\s]*[-+]?\d[\d.,:T-]*["']?[,;\t]""")  # a number in a first cell
DIGIT_LINE = re.compile(r"""["'\s]*([0-9]{4,})["'\s,;]*""")  # no state or phase has so many digits
DEGREE_ROW = re.compile(r"\d ?\N{DEGREE SIGN}\"?(?:[,;\t]|\s+-?\d).*\d ?\N{DEGREE SIGN}")
SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{NO-BREAK SPACE}": " ", "\x1a": None, "\ufeff": None}
)


def load_text(path: Path, reading: Reading) -> Stored:
    with path.open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), "replace") as stream:
        return read_pages(_pages(stream), reading)


def read_pages(rest: Iterator[list[Line]], reading: Reading) -> Stored:
    """One table [rows, columns] or several [N, rows, columns]. The first page shows how they are written."""
    head = next(rest, [])
    pages: Iterator[list[Line]] = itertools.chain([head], rest)
    head = [each for each in head if not COMMENT.match(each[1]) or HEX_START.match(each[1])]
    numeric = [line for _, line in head if re.search(r"\d", line)]
    if any(map(HEX_START.match, numeric)) or 2 * sum(bool(in_text(x, PATTERN)) for x in numeric) > len(numeric):
        return Stored(
            join(maps for page in pages if len(maps := _hex_maps(page, reading.columns))), Unit.STATE, 1, True
        )
    runs = [match[1] for line in numeric if (match := DIGIT_LINE.fullmatch(line))]
    is_digits = 2 * len(runs) > len(numeric)
    if is_digits:
        pages, head = map(_spaced, pages), _spaced(head)
    groups = _Groups(Dialect.of(head, reading.columns))
    maps = _as_maps(join(groups.rows(pages)), groups, reading.shape)
    in_degrees = reading.unit is None and any(DEGREE_ROW.search(line) for line in numeric)
    return Stored(maps, Unit.STATE if is_digits else Unit.DEG if in_degrees else None, is_stack=True)


def _spaced(page: list[Line]) -> list[Line]:
    return [(number, " ".join(match[1]) if (match := DIGIT_LINE.fullmatch(line)) else line) for number, line in page]


def _pages(stream: io.TextIOWrapper) -> Iterator[list[Line]]:
    numbers = itertools.count(1)
    while text := stream.read(PAGE_CHARACTERS) + stream.readline():
        yield [(next(numbers), line) for line in text.translate(SIGNS).splitlines()]


def _hex_maps(page: list[Line], columns: slice | None) -> States:
    """A line's pattern may stand in any column. After one that starts the line, the rest is a remark."""
    maps: list[States] = []
    for number, line in page:
        text = " ".join(re.split(r"\s*[,;\t|]\s*|\s+", line.strip())[columns]) if columns else line
        start = HEX_START.match(text)
        if COMMENT.match(line) and not start:
            continue
        found = in_text(start[0] if start else text)
        if len(found) > 1:
            raise InputError(f"line {number} holds {len(found)} patterns: choose with --columns")
        if not found and (start or re.search(r"[0-9a-f]{24}", line, re.I) or RECORD_START.match(line)):
            raise InputError(f"line {number}: a pattern has {HEX_DIGITS} hex digits and nothing else")
        maps += map(from_hex, found)
    return np.array(maps, np.uint8)


class _Groups:
    """Reads a table's rows, and notes how blank lines and titles group them."""

    def __init__(self, dialect: Dialect) -> None:
        self.heights = Counter[int]()  # how many groups have each number of rows
        self.titled = False  # whether a title stands between two groups
        self._dialect, self._height, self._after_title = dialect, 0, False
        self._first: tuple[int, int] | None = None  # the first row's line and width

    def rows(self, pages: Iterable[list[Line]]) -> Iterator[NDArray[Any]]:
        """Each page's rows [n, columns]."""
        kind = None
        for page in pages:
            if rows := [row for number, line in page if not COMMENT.match(line) and (row := self._row(number, line))]:
                values = np.array(rows)
                kind = kind or values.dtype
                if not np.can_cast(values.dtype, kind):
                    raise InputError(
                        f"its values are real up to line {page[0][0] - 1}, and some later ones are complex"
                    )
                yield values.astype(kind, copy=False)
        self._end_group()
        if not self.heights:
            raise InputError("it holds no table of numbers")

    def _row(self, number: int, line: str) -> list[Any] | None:
        values = self._dialect.values(number, line)
        if not values:
            self._end_group()
            self._after_title |= values is None
            return None
        if (last := self._dialect.columns.stop) and len(values) < self._dialect.width:
            raise InputError(f"line {number} ends before column {last}")
        first_line, width = self._first = self._first or (number, len(values))
        if len(values) != width:
            raise InputError(f"line {number} has {len(values)} values, but line {first_line} has {width}")
        self.titled |= self._after_title and number > first_line
        self._height, self._after_title = self._height + 1, False
        return values

    def _end_group(self) -> None:
        if self._height:
            self.heights[self._height] += 1
        self._height = 0


def _as_maps(rows: NDArray[Any], groups: _Groups, shape: tuple[int, int] | None) -> NDArray[Any]:
    table, count = _without_counters(rows, shape), groups.heights.total()
    if shape and table.shape[1] == shape[1] and len(table) % shape[0] == 0:
        return table.reshape(-1, *shape)
    if groups.titled and len(groups.heights) == 1 and len(table) == len(rows):
        return table.reshape(count, -1, table.shape[1])
    if not shape and (groups.titled or any(height > 1 and alike > 1 for height, alike in groups.heights.items())):
        raise InputError(f"its {count} groups of rows could be one map or several: give --shape")
    return table


def _without_counters(table: NDArray[Any], shape: tuple[int, int] | None) -> NDArray[Any]:
    """A first row or column that counts may be labels, or a phase ramp. Only --shape can tell."""
    if shape is None:
        for name, lines in (("row", table), ("column", table.T)):
            if len(lines) > 1 and counts(lines[0]) and not counts(lines[1]):
                raise InputError(f"its first {name} counts up, and could be labels or states: give --shape")
        return table
    if table.shape[1] - 1 in (shape[1], shape[0] * shape[1]) and (counts(table[:, 0]) or counts(table[1:, 0])):
        table = table[:, 1:]
    return table[1:] if len(table) % shape[0] == 1 and table.shape[1] == shape[1] and counts(table[0]) else table

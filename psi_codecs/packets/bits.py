"""Fields of any width, packed with the most significant bit first."""

import numpy as np

from shared.arrays import Integers, States
from shared.errors import InputError

Fields = list[tuple[int, int]]  # (value, width in bits)


def joined(bits: States) -> tuple[int, int]:
    return int.from_bytes(np.packbits(bits).tobytes()) >> -bits.size % 8, bits.size


def packed(fields: Fields) -> bytes:
    """With zeros to fill the last byte."""
    number = total = 0
    for value, width in fields:
        if value >> width:
            raise OverflowError(f"{value} does not fit a field of {width} bits")
        number, total = number << width | int(value), total + width
    return (number << -total % 8).to_bytes((total + 7) // 8)


class BitReader:
    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def number(self, width: int) -> int:
        start, self.position = self.position, self.position + width
        if self.position > 8 * len(self._data):
            raise InputError("it is cut short")
        return (
            int.from_bytes(self._data[start // 8 : (self.position + 7) // 8]) >> -self.position % 8 & (1 << width) - 1
        )

    def digits(self, count: int, width: int) -> Integers:
        total = count * width
        bits = np.unpackbits(np.frombuffer((self.number(total) << -total % 8).to_bytes((total + 7) // 8), np.uint8))
        digits: Integers = from_bits(bits[:total].reshape(count, width), [width])[:, 0]
        return digits


def to_bits(values: Integers, widths: list[int]) -> States:
    """Whole numbers [N, F] -> their bits [N, sum(widths)], the most significant first."""
    field, shift = _bit_places(widths)
    return (values[:, field] >> shift & 1).astype(np.uint8)


def from_bits(bits: States, widths: list[int]) -> Integers:
    """The inverse of `to_bits`."""
    _, shift = _bit_places(widths)
    totals = np.pad(np.cumsum(bits.astype(np.int64) << shift, axis=1), [(0, 0), (1, 0)])
    return np.diff(totals[:, np.cumsum([0, *widths])], axis=1)


def _bit_places(widths: list[int]) -> tuple[Integers, Integers]:
    field = np.repeat(np.arange(len(widths)), widths)
    return field, np.cumsum(widths)[field] - 1 - np.arange(len(field))

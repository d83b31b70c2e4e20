"""The packet format, for links that are reliable but slow. docs/packets.md lays out its fields.

A packet holds one map, describes itself, and ends in a checksum. Its own fields give its length, so a
file is packets one after another. Reading one takes neither torch nor a model.
"""

import binascii
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from psi_codecs.packets.beam_list import BeamFormat, from_bits, to_bits
from psi_codecs.packets.corrections import Corrections, decode_corrections
from psi_codecs.packets.deflated import inflate_corrections
from shared.arrays import Integers, States
from shared.errors import InputError
from shared.surface import MAX_ELEMENTS, Surface

VERSION = 2  # only a packet with deflated corrections has it, and all others have version 1. chain.py has version 3
MAX_BEAMS = 16
CHECKSUM_BYTES = 2
MAX_PACKET_BYTES = MAX_ELEMENTS + 16

Fields = list[tuple[int, int]]  # (value, width in bits)


@dataclass(frozen=True)
class RawBody:
    """Each element's state, to its first `kept_bits` bits."""

    kept_bits: int
    digits: Integers  # [M]


@dataclass(frozen=True)
class BeamBody:
    format: BeamFormat
    numbers: Integers  # [len(format.widths)]
    corrections: Corrections | bytes | None = None  # bytes: deflated


def raw_body_bits(surface: Surface, kept_bits: int) -> int:
    return 4 + kept_bits * surface.elements


def beam_body_bits(beams: BeamFormat, correction_bits: int | None = None) -> int:
    if correction_bits is None:
        return 10 + beams.bits
    return 10 + beams.bits + 7 + _length_width(beams.surface) + correction_bits


def _length_width(surface: Surface) -> int:
    return (surface.elements * surface.bits // 8).bit_length()


def _header(surface: Surface, version: int) -> Fields:
    rows, cols = surface.shape
    is_usual = rows == cols and rows.bit_count() == 1
    shape = [(0, 1), (rows.bit_length() - 1, 3)] if is_usual else [(1, 1), (rows - 1, 14), (cols - 1, 14)]
    return [(version, 3), (surface.bits - 1, 3), *shape]


def joined(bits: States) -> tuple[int, int]:
    return int.from_bytes(np.packbits(bits).tobytes()) >> -bits.size % 8, bits.size


def _checksum(content: bytes) -> bytes:
    return binascii.crc_hqx(content, 0xFFFF).to_bytes(CHECKSUM_BYTES)


def write_packet(surface: Surface, body: RawBody | BeamBody) -> bytes:
    fields = _header(surface, 2 if isinstance(body, BeamBody) and isinstance(body.corrections, bytes) else 1)
    if isinstance(body, RawBody):
        digits = to_bits(body.digits[:, None], [body.kept_bits])
        fields += [(0, 1), (body.kept_bits - 1, 3), joined(digits)]
    else:
        beams, corrections = body.format, body.corrections
        fields += [(1, 1), (beams.beams - 1, 4), (beams.precision, 2), (beams.precision - beams.later_precision, 1)]
        fields += [
            (beams.curved, 1),
            (corrections is not None, 1),
            *zip(body.numbers.tolist(), beams.widths, strict=True),
        ]
        if isinstance(corrections, bytes):
            fields += [(len(corrections), _length_width(surface)), (int.from_bytes(corrections), 8 * len(corrections))]
        elif corrections:
            # The number's highest bits fill the rest of the last byte, and the others follow it.
            spare = -(sum(width for _, width in fields) + 7 + _length_width(surface)) % 8
            length = (max(corrections.number.bit_length() - spare, 0) + 7) // 8
            fields += [(corrections.confidence, 5), (corrections.floor, 2), (length, _length_width(surface))]
            fields.append((corrections.number, spare + 8 * length))
    content = packed(fields)
    return content + _checksum(content)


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


@dataclass(frozen=True)
class Packet:
    surface: Surface
    body: RawBody | BeamBody
    size_bytes: int

    @classmethod
    def parse(cls, data: bytes, has_checksum: bool = True) -> "Packet":
        """The packet at the start of `data`, checked but not yet decoded."""
        reader = BitReader(data)
        if (version := reader.number(3)) not in range(1, VERSION + 1):
            raise InputError(f"it has version {version}, where one of 1 to {VERSION} belongs")
        bits = reader.number(3) + 1
        rows, cols = (reader.number(14) + 1, reader.number(14) + 1) if reader.number(1) else [1 << reader.number(3)] * 2
        surface = Surface(rows, cols, bits)
        body = _read_beams(reader, surface, version) if reader.number(1) else _read_raw(reader, surface)
        reader.number(-reader.position % 8)
        end = reader.position // 8
        if not has_checksum:
            return cls(surface, body, end)
        if reader.number(8 * CHECKSUM_BYTES).to_bytes(CHECKSUM_BYTES) != _checksum(data[:end]):
            raise InputError("its checksum is wrong")
        return cls(surface, body, end + CHECKSUM_BYTES)

    def states(self) -> States:
        """[H, W]"""
        surface, body = self.surface, self.body
        if isinstance(body, RawBody):
            states = (body.digits << (surface.bits - body.kept_bits)).astype(np.uint8)
        elif isinstance(body.corrections, bytes):
            states = inflate_corrections(body.corrections, body.format.field(body.numbers[None])[0], surface)
        elif body.corrections:
            states = decode_corrections(body.corrections, body.format.field(body.numbers[None])[0], surface)
        else:
            states = body.format.states(body.numbers[None])
        return states.reshape(surface.shape)


def _read_raw(reader: BitReader, surface: Surface) -> RawBody:
    if (kept_bits := reader.number(3) + 1) > surface.bits:
        raise InputError("it has more bits than its surface")
    return RawBody(kept_bits, reader.digits(surface.elements, kept_bits))


def _read_beams(reader: BitReader, surface: Surface, version: int) -> BeamBody:
    count, precision, drop, curved, corrected = (reader.number(width) for width in (4, 2, 1, 1, 1))
    if drop > precision:
        raise InputError("its precision is below the least")
    beams = BeamFormat(surface, count + 1, precision, precision - drop, bool(curved))
    numbers = np.array([reader.number(width) for width in beams.widths])
    if not corrected:
        return BeamBody(beams, numbers)
    if version == 2:
        length = reader.number(_length_width(surface))
        return BeamBody(beams, numbers, reader.number(8 * length).to_bytes(length))
    confidence, floor, length = (reader.number(width) for width in (5, 2, _length_width(surface)))
    return BeamBody(beams, numbers, Corrections(confidence, floor, reader.number(-reader.position % 8 + 8 * length)))


def states_of(packets: Sequence[Packet]) -> States:
    """The states [n, H, W] of packets for one surface. Plain beam lists of one format are rendered together."""
    states = np.empty((len(packets), *packets[0].surface.shape), np.uint8)
    lists: dict[BeamFormat, dict[int, Integers]] = defaultdict(dict)
    for row, packet in enumerate(packets):
        if isinstance(packet.body, BeamBody) and packet.body.corrections is None:
            lists[packet.body.format][row] = packet.body.numbers
        else:
            states[row] = packet.states()
    for form, numbers in lists.items():
        states[list(numbers)] = form.states(np.array(list(numbers.values())))
    return states

"""The packet format, for links that are reliable but slow. docs/packet-format.md lays out its fields.

A packet holds one map, describes itself, and ends in a checksum. Its own fields give its length, so a
file is packets one after another. Reading one takes neither torch nor a model.
"""

import binascii
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from psi_codecs.packets.beam_list import BeamFormat
from psi_codecs.packets.bits import BitReader, Fields, joined, packed, to_bits
from psi_codecs.packets.corrections import Corrections, decode_corrections
from psi_codecs.packets.deflated import inflate_corrections
from psi_codecs.packets.deflated_map import DEFLATED_MAP_VERSION, inflate_map
from psi_codecs.patterns.kinds import PATTERNS, Pattern
from shared.arrays import Integers, States
from shared.boards.board import Board
from shared.boards.carrier import carrier_of
from shared.errors import InputError
from shared.surface import MAX_ELEMENTS, Surface

GENERAL_VERSION, STREAMED_VERSION = 4, 6  # chain.py has version 3, and deflated_map.py version 5
NEWEST_VERSION = STREAMED_VERSION  # a packet gets the oldest version that can hold it
RAW, BEAMS, BEAMS_DEFLATED, FIRST_PATTERN = range(4)  # the kinds of body
KIND_BITS, SIDE_BITS, OLD_SIDE_BITS = 4, 16, 14
MAX_BEAMS = 16
CHECKSUM_BYTES = 2
MAX_PACKET_BYTES = MAX_ELEMENTS + 16


@dataclass(frozen=True)
class RawBody:
    """The state of each element, or each state of a pattern, to its first `kept_bits` bits."""

    kept_bits: int
    digits: Integers  # [M] or [n]
    pattern: Pattern | None = None


@dataclass(frozen=True)
class BeamBody:
    format: BeamFormat
    numbers: Integers  # [len(format.widths)]
    corrections: Corrections | bytes | None = None  # bytes: deflated


def raw_body_bits(body: RawBody) -> int:
    return (KIND_BITS if body.pattern else 1) + 3 + body.kept_bits * len(body.digits)


def beam_body_bits(beams: BeamFormat, correction_bits: int | None = None) -> int:
    if correction_bits is None:
        return 10 + beams.bits
    return 10 + beams.bits + 7 + _length_width(beams.surface) + correction_bits


def correction_bits(corrections: Corrections | bytes) -> int:
    """As `beam_body_bits` takes them."""
    if isinstance(corrections, bytes):
        return 8 * len(corrections)
    return corrections.number.bit_length()


def _length_width(surface: Surface) -> int:
    return (surface.elements * surface.bits // 8).bit_length()


def _header(surface: Surface, kind: int, is_streamed: bool = False) -> Fields:
    rows, cols = surface.shape
    is_general = is_streamed or kind >= FIRST_PATTERN or max(rows, cols) > 1 << OLD_SIDE_BITS
    side_bits = SIDE_BITS if is_general else OLD_SIDE_BITS
    is_usual = rows == cols and rows.bit_count() == 1 and rows < 256
    shape = [(0, 1), (rows.bit_length() - 1, 3)] if is_usual else [(1, 1), (rows - 1, side_bits), (cols - 1, side_bits)]
    version = STREAMED_VERSION if is_streamed else GENERAL_VERSION if is_general else 1 + (kind == BEAMS_DEFLATED)
    return [(version, 3), (surface.bits - 1, 3), *shape, (kind, KIND_BITS) if is_general else (kind != RAW, 1)]


def with_checksum(content: bytes, surface: Surface) -> bytes:
    """It starts from the board's id, so that a packet is refused for any other board, and for none."""
    start = int(surface.board.id, 16) & 0x7FFF if surface.board else 0xFFFF
    return content + binascii.crc_hqx(content, start).to_bytes(CHECKSUM_BYTES)


def write_packet(surface: Surface, body: RawBody | BeamBody) -> bytes:
    if isinstance(body, RawBody):
        fields = _header(surface, FIRST_PATTERN + list(PATTERNS).index(body.pattern.name) if body.pattern else RAW)
        fields += [(body.kept_bits - 1, 3), joined(to_bits(body.digits[:, None], [body.kept_bits]))]
    else:
        beams, corrections = body.format, body.corrections
        is_streamed = isinstance(corrections, Corrections) and corrections.is_streamed
        fields = _header(surface, BEAMS_DEFLATED if isinstance(corrections, bytes) else BEAMS, is_streamed)
        fields += [(beams.beams - 1, 4), (beams.precision, 2), (beams.precision - beams.later_precision, 1)]
        fields += [
            (beams.curved, 1),
            (corrections is not None, 1),
            *zip(body.numbers.tolist(), beams.widths, strict=True),
        ]
        if isinstance(corrections, bytes):
            fields += [(len(corrections), _length_width(surface)), (int.from_bytes(corrections), 8 * len(corrections))]
        elif corrections:
            fields += [(corrections.confidence, 5), (corrections.floor, 2)]
            fields += _number_fields(corrections.number, surface, sum(width for _, width in fields))
    return with_checksum(packed(fields), surface)


def _number_fields(number: int, surface: Surface, position: int) -> Fields:
    """Its highest bits fill the rest of the last byte, and the others follow it."""
    spare = -(position + _length_width(surface)) % 8
    length = (max(number.bit_length() - spare, 0) + 7) // 8
    return [(length, _length_width(surface)), (number, spare + 8 * length)]


@dataclass(frozen=True)
class Packet:
    surface: Surface
    body: RawBody | BeamBody
    size_bytes: int

    @classmethod
    def parse(cls, data: bytes, board: Board | None = None, has_checksum: bool = True) -> "Packet":
        """The packet at the start of `data`, checked but not yet decoded. For a board, its surface is the carrier."""
        reader = BitReader(data)
        if (version := reader.number(3)) not in (1, 2, GENERAL_VERSION, DEFLATED_MAP_VERSION, STREAMED_VERSION):
            raise InputError(f"it has version {version}, and this release reads versions 1 to {NEWEST_VERSION}")
        bits = reader.number(3) + 1
        if version == DEFLATED_MAP_VERSION:
            surface, body = _of_whole_map(inflate_map(data, reader, board.bits if board else bits), bits, board)
        else:
            is_general = version >= GENERAL_VERSION
            surface = _read_surface(reader, bits, SIDE_BITS if is_general else OLD_SIDE_BITS, board)
            kind = reader.number(KIND_BITS) if is_general else version * reader.number(1)
            if kind in (BEAMS, BEAMS_DEFLATED):
                body = _read_beams(reader, surface, kind, version == STREAMED_VERSION)
            else:
                body = _read_raw(reader, surface, kind)
        reader.number(-reader.position % 8)
        end = reader.position // 8
        if not has_checksum:
            return cls(surface, body, end)
        reader.number(8 * CHECKSUM_BYTES)
        if data[: end + CHECKSUM_BYTES] != with_checksum(data[:end], surface):
            raise InputError("its checksum is wrong")
        return cls(surface, body, end + CHECKSUM_BYTES)

    def states(self) -> States:
        """[H, W]"""
        surface, body = self.surface, self.body
        if isinstance(body, RawBody):
            states = (body.digits << (surface.bits - body.kept_bits)).astype(np.uint8)
            states = body.pattern.expand(states[None], surface) if body.pattern else states
        elif isinstance(body.corrections, bytes):
            states = inflate_corrections(body.corrections, body.format.field(body.numbers[None])[0], surface)
        elif body.corrections:
            states = decode_corrections(body.corrections, body.format.field(body.numbers[None])[0], surface)
        else:
            states = body.format.states(body.numbers[None])
        return states.reshape(surface.shape)


def _read_surface(reader: BitReader, bits: int, side_bits: int, board: Board | None) -> Surface:
    rows, cols = [reader.number(side_bits) + 1 for _ in range(2)] if reader.number(1) else [1 << reader.number(3)] * 2
    surface = carrier_of(board, bits) if board else Surface(rows, cols, bits)
    if surface.shape != (rows, cols):
        raise InputError("its shape is not the board's")
    return surface


def _of_whole_map(states: States, bits: int, board: Board | None) -> tuple[Surface, RawBody | BeamBody]:
    real = board or Surface(states.shape[0], states.shape[1], bits)
    if states.shape != real.shape:
        raise InputError("its shape is not the board's")
    surface = carrier_of(board, bits) if board else real
    return surface, RawBody(bits, surface.carried(real.checked_states(states[None])).ravel())


def _read_raw(reader: BitReader, surface: Surface, kind: int) -> RawBody:
    pattern = dict(enumerate(PATTERNS.values(), FIRST_PATTERN)).get(kind)
    if not (line := surface if kind == RAW else pattern and pattern.line(surface)):
        raise InputError(f"no body of kind {kind} fits its surface")
    if (kept_bits := reader.number(3) + 1) > surface.bits:
        raise InputError("it has more bits than its surface")
    return RawBody(kept_bits, reader.digits(line.elements, kept_bits), pattern)


def _read_beams(reader: BitReader, surface: Surface, kind: int, is_streamed: bool) -> BeamBody:
    count, precision, drop, curved, corrected = (reader.number(width) for width in (4, 2, 1, 1, 1))
    if drop > precision:
        raise InputError("its precision is below the least")
    beams = BeamFormat(surface, count + 1, precision, precision - drop, bool(curved))
    numbers = np.array([reader.number(width) for width in beams.widths])
    if not corrected:
        return BeamBody(beams, numbers)
    if kind == BEAMS_DEFLATED:
        length = reader.number(_length_width(surface))
        return BeamBody(beams, numbers, reader.number(8 * length).to_bytes(length))
    confidence, floor, length = (reader.number(width) for width in (5, 2, _length_width(surface)))
    number = reader.number(-reader.position % 8 + 8 * length)
    return BeamBody(beams, numbers, Corrections(confidence, floor, number, is_streamed))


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

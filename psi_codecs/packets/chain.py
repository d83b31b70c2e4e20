"""Packets of version 3, each of which refers to the packet before it. docs/packet-format.md lays out their fields.

A chain starts with a packet of another version. Each later one has a counter, and a checksum that goes on from that
of all the packets before, so it cannot be read without them.
"""

import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

import numpy as np

from psi_codecs.packets.beam_list import TURN_BITS, unit_vectors
from psi_codecs.packets.bits import BitReader, Fields, joined, packed, to_bits
from psi_codecs.packets.deflated import deflate_corrections, inflate_corrections
from psi_codecs.packets.format import CHECKSUM_BYTES, MAX_PACKET_BYTES, Packet, RawBody
from shared.arrays import Integers, States
from shared.boards.board import Board
from shared.errors import InputError
from shared.surface import Surface

CHAINED_VERSION, COUNTER_BITS, CHAIN_CHECKSUM_BYTES = 3, 3, 3


class Kind(IntEnum):
    CHANGES = 0  # the map before, with some elements changed
    TURNED = 1  # the same, after a number of states is added to all elements
    DEFLATED = 2  # the map before, turned, with deflated corrections
    WHOLE = 3  # a packet of another version, less its checksum


class BrokenChain(InputError):
    """A packet refers to one that did not come before it."""


class Reference(NamedTuple):
    """What a packet leaves for the next."""

    packet: Packet
    checksum: int  # CRC-32 of the chain so far
    number: int = 0  # in the chain, from 0

    def after(self, content: bytes, packet: Packet) -> "Reference":
        return Reference(packet, zlib.crc32(content, self.checksum), self.number + 1)


def turned_by(turn: int, states: States, surface: Surface) -> States:
    turned: States = ((states.astype(int) + turn) % surface.levels).astype(np.uint8)
    return turned


def write_changes(reference: Reference, turn: int, turned: States, states: States) -> bytes:
    """The shorter way from the map before, `turned` [M] by so many states, to `states` [M]."""
    surface, places = reference.packet.surface, np.flatnonzero(states != turned)
    widths = _change_widths(surface)
    steps = (states[places].astype(int) - turned[places] - 1) % surface.levels
    changes = [_gamma(len(places)), joined(to_bits(np.column_stack([places, steps]), widths))]
    listed = _write(reference, Kind.TURNED if turn else Kind.CHANGES, [(turn, surface.bits)] * bool(turn) + changes)
    if len(places) < 8:
        return listed
    content = deflate_corrections(states, _field(turned, surface), surface)
    fields = [(turn, surface.bits), _gamma(len(content)), (int.from_bytes(content), 8 * len(content))]
    return min(listed, _write(reference, Kind.DEFLATED, fields), key=len)


def write_whole(reference: Reference, packet: bytes) -> bytes:
    content = packet[:-CHECKSUM_BYTES]
    return _write(reference, Kind.WHOLE, [(int.from_bytes(content), 8 * len(content))])


def read_packet(data: bytes, reference: Reference | None, board: Board | None = None) -> Reference:
    """The packet, of any version, at the start of `data`."""
    reader = BitReader(data)
    if reader.number(3) != CHAINED_VERSION:
        packet = Packet.parse(data, board)
        return Reference(packet, zlib.crc32(data[: packet.size_bytes]))
    kind, counter = Kind(reader.number(2)), reader.number(COUNTER_BITS)
    if reference is None or counter != (reference.number + 1) % (1 << COUNTER_BITS):
        raise BrokenChain("the packet that it refers to is missing")
    surface = reference.packet.surface
    if kind == Kind.WHOLE:
        whole = Packet.parse(data[1:], board, has_checksum=False)
        surface, body, reader.position = whole.surface, whole.body, 8 * (1 + whole.size_bytes)
    else:
        body = RawBody(surface.bits, _read_changes(reader, kind, reference.packet))
    reader.number(-reader.position % 8)
    end = reader.position // 8
    if reader.number(8 * CHAIN_CHECKSUM_BYTES).to_bytes(CHAIN_CHECKSUM_BYTES) != _checksum(data[:end], reference):
        raise BrokenChain("its checksum is wrong, or the packet that it refers to is missing")
    return reference.after(data[:end], Packet(surface, body, end + CHAIN_CHECKSUM_BYTES))


def read_packets(stream: BinaryIO, board: Board | None = None) -> Iterator[Packet]:
    """The packets that a stream holds, one after another. A damaged one is refused."""
    ahead, start, count, reference = b"", 0, 0, None
    while ahead := ahead + stream.read(MAX_PACKET_BYTES - len(ahead)):
        count += 1
        try:
            reference = read_packet(ahead, reference, board)
        except InputError as error:
            hint = f". If it was made with{'out this' * bool(board)} --board, read it in the same way" * (count == 1)
            raise InputError(f"packet {count}, at byte {start}, is damaged or is no packet: {error}{hint}") from None
        yield reference.packet
        ahead, start = ahead[reference.packet.size_bytes :], start + reference.packet.size_bytes


def _read_changes(reader: BitReader, kind: Kind, before: Packet) -> States:
    surface = before.surface
    turn = reader.number(surface.bits) if kind != Kind.CHANGES else 0
    states, count = turned_by(turn, before.states().ravel(), surface), _read_gamma(reader)
    if kind == Kind.DEFLATED:
        return inflate_corrections(reader.number(8 * count).to_bytes(count), _field(states, surface), surface)
    widths = _change_widths(surface)
    places, steps = np.divmod(reader.digits(count, sum(widths)), 1 << widths[1])
    if places.max(initial=0) >= surface.elements:
        raise InputError("it changes an element that its surface lacks")
    if len(set(places.tolist())) < count:
        raise InputError("it changes an element twice")
    states[places] = (states[places] + steps + 1) % surface.levels
    return states


def _write(reference: Reference, kind: Kind, fields: Fields) -> bytes:
    counter = (reference.number + 1) % (1 << COUNTER_BITS)
    content = packed([(CHAINED_VERSION, 3), (kind, 2), (counter, COUNTER_BITS), *fields])
    return content + _checksum(content, reference)


def _checksum(content: bytes, reference: Reference) -> bytes:
    return zlib.crc32(content, reference.checksum).to_bytes(4)[-CHAIN_CHECKSUM_BYTES:]


def _change_widths(surface: Surface) -> list[int]:
    """Of an element's place, and of its step in states less one."""
    return [(surface.elements - 1).bit_length(), (surface.levels - 2).bit_length()]


def _gamma(count: int) -> tuple[int, int]:
    """The Elias gamma code of count + 1, as a field."""
    return count + 1, 2 * (count + 1).bit_length() - 1


def _read_gamma(reader: BitReader) -> int:
    zeros = 0
    while not reader.number(1):
        zeros += 1
    return (1 << zeros) + reader.number(zeros) - 1


def _field(states: States, surface: Surface) -> Integers:
    """States [M] as the field [M, 2] of a beam list that predicts them."""
    field: Integers = 256 * unit_vectors(states.astype(int) << (TURN_BITS - surface.bits))
    return field

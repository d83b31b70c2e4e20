"""Maps to packets and back, from Python. Neither direction needs torch."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from psi_codecs.packets import compressor
from psi_codecs.packets.format import read_packets, states_of
from shared.arrays import States
from shared.errors import InputError
from shared.maps.batching import batch_size, batches, join
from shared.maps.interpret import Maps, Reading, interpret
from shared.options import DIGITAL_CHANNEL, SendOptions
from shared.surface import Surface


def compress(
    maps: ArrayLike,
    *,
    bits: int | None = None,
    unit: str | None = None,
    max_loss_db: float | None = None,
    lossless: bool = False,
) -> list[bytes]:
    """One packet for each of `maps` ([H, W] or [N, H, W]): each within `max_loss_db` (1 if not given), or exact."""
    read = interpret(np.asarray(maps), Reading(bits, unit))
    return [packet for _, packets in compress_batches(read, max_loss_db, lossless) for packet in packets]


def compress_batches(maps: Maps, max_loss_db: float | None, lossless: bool) -> Iterator[tuple[States, list[bytes]]]:
    """Each batch [n, H, W], with its packets."""
    target_db = SendOptions(max_loss_db=max_loss_db, lossless=lossless, channel=DIGITAL_CHANNEL).target_loss_db
    return ((batch, compressor.compress(batch, maps.surface, target_db)) for batch in batches(maps.states))


def decompress(packets: bytes | Iterable[bytes]) -> States:
    """The states [N, H, W] of one packet, or of several for the same surface, joined or in a list."""
    return decompress_stream(io.BytesIO(packets if isinstance(packets, bytes | bytearray) else b"".join(packets)))[0]


def decompress_stream(stream: BinaryIO) -> tuple[States, Surface]:
    rest = read_packets(stream)
    if (first := next(rest, None)) is None:
        raise InputError("there is no packet")
    surface, packets = first.surface, itertools.chain([first], rest)

    def decoded() -> Iterator[States]:
        while batch := list(itertools.islice(packets, batch_size(surface.elements))):
            if other := next((packet.surface for packet in batch if packet.surface != surface), None):
                raise InputError(f"the packets are for different surfaces: {surface} and {other}")
            yield states_of(batch)

    return join(decoded()), surface

"""Maps to packets and back, from Python. Neither direction needs torch."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from psi_codecs.packets import compressor
from psi_codecs.packets.chain import read_packets
from psi_codecs.packets.chain_compressor import ChainCompressor
from psi_codecs.packets.format import states_of
from shared.arrays import States
from shared.errors import InputError
from shared.maps.batching import batch_size, batches, join
from shared.maps.interpret import Maps, Reading, interpret
from shared.options import DIGITAL_CHANNEL, SendOptions
from shared.scores import CommonPhase
from shared.surface import Surface


def compress(
    maps: ArrayLike,
    *,
    bits: int | None = None,
    unit: str | None = None,
    max_loss_db: float | None = None,
    lossless: bool = False,
    track: bool = False,
    common_phase: str = CommonPhase.COUNTS,
) -> list[bytes]:
    """One packet for each of `maps` ([H, W] or [N, H, W]): each within `max_loss_db` (1 if not given), or exact.

    With `track`, each packet after the first refers to the one before.
    """
    read = interpret(np.asarray(maps), Reading(bits, unit))
    options = SendOptions(
        max_loss_db=max_loss_db, lossless=lossless, channel=DIGITAL_CHANNEL, track=track, common_phase=common_phase
    )
    return list(compress_maps(read, options))


def compress_maps(maps: Maps, options: SendOptions) -> Iterator[bytes]:
    target_db, common_phase = options.target_loss_db, options.common_phase
    if options.track:
        return map(ChainCompressor(maps.surface, target_db, common_phase).compress, maps.states)
    each_batch = (compressor.compress(x, maps.surface, target_db, False, common_phase) for x in batches(maps.states))
    return itertools.chain.from_iterable(each_batch)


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

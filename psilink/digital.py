"""Maps to packets and back, from Python. Neither direction needs torch."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from psi_codecs.packets.chain import read_packets
from psi_codecs.packets.format import states_of
from psilink.files.boards import BoardLike, as_board
from shared.arrays import States
from shared.boards.board import Board
from shared.boards.carrier import best_carrier
from shared.errors import InputError
from shared.maps.batching import batch_size, batches, join
from shared.maps.interpret import Maps, Reading, interpret
from shared.options import DIGITAL_CHANNEL, SendOptions
from shared.scores import CommonPhase
from shared.surface import Surface, are_states


def compress(
    maps: ArrayLike,
    *,
    bits: int | None = None,
    unit: str | None = None,
    board: BoardLike = None,
    max_loss_db: float | None = None,
    lossless: bool = False,
    track: bool = False,
    common_phase: str = CommonPhase.COUNTS,
) -> list[bytes]:
    """One packet for each of `maps` ([H, W] or [N, H, W]): each within `max_loss_db` (1 if not given), or exact.

    With `track`, each packet after the first refers to the one before. Packets for a `board` are read with it too.
    """
    read = interpret(np.asarray(maps), Reading(bits, unit, board=as_board(board)))
    options = SendOptions(
        max_loss_db=max_loss_db, lossless=lossless, channel=DIGITAL_CHANNEL, track=track, common_phase=common_phase
    )
    return list(compress_maps(read, options))


def compress_maps(maps: Maps, options: SendOptions) -> Iterator[bytes]:
    # Here, so that decompressing does not wait for Numba to be imported.
    from psi_codecs.packets import compressor
    from psi_codecs.packets.chain_compressor import ChainCompressor

    target_db, common_phase = options.target_loss_db, options.common_phase
    carrier = best_carrier(maps.surface, are_states(maps.requested), options.lossless)
    carried = map(carrier.carried, batches(maps.requested))
    if options.track:
        return map(ChainCompressor(carrier, target_db, common_phase).compress, itertools.chain.from_iterable(carried))
    return itertools.chain.from_iterable(
        compressor.compress(x, carrier, target_db, False, common_phase) for x in carried
    )


def decompress(packets: bytes | Iterable[bytes], *, board: BoardLike = None) -> States:
    """The states [N, H, W] of one packet, or of several for the same surface, joined or in a list."""
    content = packets if isinstance(packets, bytes | bytearray) else b"".join(packets)
    return decompress_stream(io.BytesIO(content), as_board(board))[0]


def decompress_stream(stream: BinaryIO, board: Board | None = None) -> tuple[States, Surface]:
    rest = read_packets(stream, board)
    if (first := next(rest, None)) is None:
        raise InputError("there is no packet")
    surface = board or first.surface

    def decoded() -> Iterator[States]:
        for carrier, packets in itertools.groupby(itertools.chain([first], rest), lambda packet: packet.surface):
            if not board and carrier != surface:
                raise InputError(f"the packets are for different surfaces: {surface} and {carrier}")
            while batch := list(itertools.islice(packets, batch_size(surface.elements))):
                yield carrier.driven(states_of(batch))

    return join(decoded()), surface

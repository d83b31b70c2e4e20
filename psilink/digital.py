"""Maps to packets and back, from Python. Neither direction needs torch."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from shared import compressor
from shared.arrays import States
from shared.delivery import batches
from shared.errors import InputError
from shared.maps.interpret import Maps, Reading, interpret
from shared.maps.units import Unit
from shared.options import SendOptions
from shared.packets import split_packets


def compress(
    maps: ArrayLike,
    *,
    bits: int | None = None,
    unit: str | None = None,
    max_loss_db: float | None = None,
    lossless: bool = False,
) -> list[bytes]:
    """One packet for each of `maps` ([H, W] or [N, H, W]): each within `max_loss_db` (1 if not given), or exact."""
    return compress_maps(interpret(np.asarray(maps), Reading(bits, unit)), max_loss_db, lossless)


def compress_maps(maps: Maps, max_loss_db: float | None, lossless: bool) -> list[bytes]:
    target_db = SendOptions(max_loss_db=max_loss_db, lossless=lossless, digital=True).target_loss_db
    runs = batches(len(maps.states), maps.surface)
    return [packet for at in runs for packet in compressor.compress(maps.states[at], maps.surface, target_db)]


def decompress(packets: bytes | Iterable[bytes]) -> States:
    """The states [N, H, W] of one packet, or of several for the same surface, joined or in a list."""
    return decompress_maps(packets if isinstance(packets, bytes | bytearray) else b"".join(packets)).states


def decompress_maps(data: bytes) -> Maps:
    packets = list(split_packets(data))
    surfaces = {packet.surface for packet in packets}
    if len(surfaces) != 1:
        raise InputError(
            f"the packets are for different surfaces: {', '.join(map(str, surfaces))}"
            if packets
            else "there is no packet"
        )
    return Maps(np.stack([packet.states() for packet in packets]), packets[0].surface, Unit.STATE)

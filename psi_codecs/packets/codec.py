"""Packets as the codec of the digital channel."""

from typing import Any

import numpy as np

from psi_codecs.base import Codec, Decoded, EncodedBatch
from psi_codecs.packets.compressor import compress
from psi_codecs.packets.format import MAX_PACKET_BYTES, VERSION, Packet
from shared.arrays import Floats, Integers, States
from shared.delivery import PACKET_CODEC
from shared.errors import InputError
from shared.link.frames import Frame, StreamSettings
from shared.surface import Surface

MAX_ENTROPY_CODED_WORK = 5000  # in elements: beyond it, the shortest corrections would miss a 20 ms deadline


class PacketCodec(Codec):
    name = label = PACKET_CODEC
    id = f"packet-{VERSION}"
    digital = True

    def lengths(self, surface: Surface) -> range:
        return range(8, 8 * MAX_PACKET_BYTES + 1, 8)

    def frame_mib(self, settings: StreamSettings) -> float:
        return 1 + settings.surface.elements / 4000

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        surface = settings.surface
        is_slow = surface.elements * (1 + surface.levels / 128) > MAX_ENTROPY_CODED_WORK
        return _Packets(compress(states, surface, settings.max_loss_db, deflated=is_slow))

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        content = np.packbits(frame.received).tobytes()
        packet = Packet.parse(content)
        if packet.size_bytes != len(content) or packet.surface != frame.settings.surface:
            raise InputError("a frame holds exactly one packet, for the frame's own surface")
        return Decoded(packet.states())


class _Packets(EncodedBatch):
    def __init__(self, packets: list[bytes]) -> None:
        self._packets, self.own_lengths = packets, np.array([8 * len(packet) for packet in packets])

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return np.stack([np.unpackbits(np.frombuffer(self._packets[index], np.uint8)) for index in indices])

"""Packets as the codec of the digital channel."""

import pkgutil
from typing import Any

import numpy as np

from psi_codecs.base import NO_MAP, Codec, Decoded, EncodedBatch, EncoderSession
from psi_codecs.packets.chain import BrokenChain, read_packet
from psi_codecs.packets.format import MAX_PACKET_BYTES, NEWEST_VERSION
from shared.arrays import States
from shared.delivery import PACKET_CODEC
from shared.errors import InputError
from shared.link.frames import Frame, StreamSettings
from shared.surface import Surface


class PacketCodec(Codec):
    name = label = PACKET_CODEC
    id = f"packet-{NEWEST_VERSION}"
    digital = True
    encoder = "psi_codecs.packets.encoder:PacketEncoder"  # by name, since an IRS has no Numba to import it with

    def lengths(self, surface: Surface) -> range:
        return range(8, 8 * MAX_PACKET_BYTES + 1, 8)

    def frame_mib(self, settings: StreamSettings) -> float:
        return 1 + settings.surface.elements / 4000

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return self.encoder_session().read(states, settings)

    def encoder_session(self) -> EncoderSession:
        session: EncoderSession = pkgutil.resolve_name(self.encoder)()
        return session

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        content, surface = np.packbits(frame.received).tobytes(), frame.settings.surface
        try:
            reference = read_packet(content, state, surface.board)
        except BrokenChain:
            return Decoded(np.zeros(surface.shape, np.uint8), NO_MAP)
        held = reference.packet.surface
        if (reference.packet.size_bytes, held.shape, held.bits) != (len(content), surface.shape, surface.bits):
            raise InputError("a frame holds exactly one packet, for the frame's own surface")
        return Decoded(reference.packet.states(), state=reference)


class ChainedPacketCodec(PacketCodec):
    """For `--track`: each packet refers to the one before."""

    id = f"chained-packet-{NEWEST_VERSION}"
    label = "chained packet"
    keeps_state = True
    encoder = "psi_codecs.packets.encoder:ChainEncoder"

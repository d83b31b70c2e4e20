"""Packets as the codec of the digital channel."""

from typing import Any

import numpy as np

from psi_codecs.base import NO_MAP, Codec, Decoded, EncodedBatch, EncoderSession
from psi_codecs.packets.chain import BrokenChain, read_packet
from psi_codecs.packets.chain_compressor import ChainCompressor
from psi_codecs.packets.compressor import compress
from psi_codecs.packets.format import MAX_PACKET_BYTES, NEWEST_VERSION
from shared.arrays import Floats, Integers, States
from shared.delivery import PACKET_CODEC
from shared.errors import InputError
from shared.link.feedback import Feedback
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.outcomes import Outcome
from shared.surface import Surface

UNHEARD_CHAIN_PACKETS = 100
MAX_ENTROPY_CODED_WORK = 5000  # in elements: beyond it, the shortest corrections would miss a 20 ms deadline


class PacketCodec(Codec):
    name = label = PACKET_CODEC
    id = f"packet-{NEWEST_VERSION}"
    digital = True

    def lengths(self, surface: Surface) -> range:
        return range(8, 8 * MAX_PACKET_BYTES + 1, 8)

    def frame_mib(self, settings: StreamSettings) -> float:
        return 1 + settings.surface.elements / 4000

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return _Packets(
            compress(states, settings.surface, settings.max_loss_db, _is_slow(settings), settings.common_phase)
        )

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
    """For `--track`. A chain starts afresh when the sender hears that it broke, or with no feedback, now and then."""

    id = f"chained-packet-{NEWEST_VERSION}"
    label = "chained packet"
    keeps_state = True

    def encoder_session(self) -> EncoderSession:
        return _Chain()


class _Chain(EncoderSession):
    def __init__(self) -> None:
        self._settings: StreamSettings | None = None

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        if settings != self._settings:
            self._settings = settings
            self._chain = ChainCompressor(
                settings.surface, settings.max_loss_db, settings.common_phase, _is_slow(settings)
            )
        reference = self._chain.reference
        if settings.feedback == Feedback.NONE and reference and reference.number + 1 >= UNHEARD_CHAIN_PACKETS:
            self._chain.reference = None
        self._states, self._batch = states, _Packets([self._chain.compress(each) for each in states])
        return self._batch

    def hear(self, answer: Answer) -> None:
        if answer.outcome != Outcome.APPLIED:
            self._chain.reference = None
        if answer.outcome == Outcome.UNSURE:  # the map goes again
            self._batch.hold([self._chain.compress(each) for each in self._states])


def _is_slow(settings: StreamSettings) -> bool:
    return settings.surface.elements * (1 + settings.surface.levels / 128) > MAX_ENTROPY_CODED_WORK


class _Packets(EncodedBatch):
    def __init__(self, packets: list[bytes]) -> None:
        self.hold(packets)

    def hold(self, packets: list[bytes]) -> None:
        self._packets, self.own_lengths = packets, np.array([8 * len(packet) for packet in packets])

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return np.stack([np.unpackbits(np.frombuffer(self._packets[index], np.uint8)) for index in indices])

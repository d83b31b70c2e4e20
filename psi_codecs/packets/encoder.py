"""The base station's side of the packet codecs."""

import numpy as np

from psi_codecs.base import EncodedBatch, EncoderSession
from psi_codecs.packets.chain_compressor import ChainCompressor
from psi_codecs.packets.compressor import compress
from shared.arrays import Floats, Integers, States
from shared.link.feedback import Feedback
from shared.link.frames import Answer, StreamSettings
from shared.link.outcomes import Outcome

UNHEARD_CHAIN_PACKETS = 100
MAX_ENTROPY_CODED_WORK = 5000  # in elements: beyond it, the shortest corrections would miss a 20 ms deadline


class PacketEncoder(EncoderSession):
    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return _Packets(
            compress(states, settings.surface, settings.max_loss_db, _is_slow(settings), settings.common_phase)
        )


class ChainEncoder(EncoderSession):
    """A chain starts afresh when the sender hears that it broke, or with no feedback, now and then."""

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

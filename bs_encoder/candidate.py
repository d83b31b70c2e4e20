"""One codec as a candidate to carry a batch of maps: its symbols at any length, and what they would achieve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from psi_codecs.base import Codec, EncodedBatch, ForecastingBatch
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.link.channel import keyed_draw
from shared.link.frames import StreamSettings

CHECKED_DRAWS = 8


@dataclass(frozen=True)
class CodecCandidate:
    codec: Codec
    batch: EncodedBatch
    states: States  # [N, H, W]
    settings: StreamSettings

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Maps [n] at R lengths -> [n, R]. A codec with no forecast of its own is decoded."""
        if isinstance(self.batch, ForecastingBatch):
            return self.batch.expected_gains(indices, lengths)
        return np.stack([self._check(indices, symbols) for symbols in lengths], axis=1)

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """What `expected_gains` cannot pass."""
        if isinstance(self.batch, ForecastingBatch):
            return self.batch.gain_limits(indices, lengths)
        return np.ones((len(indices), len(lengths)))

    def _check(self, indices: Integers, symbols: int) -> Floats:
        """Each map's mean gain [n] over a few fixed draws, which are unrelated to the real one."""
        settings = self.settings.at(symbols)
        if symbols not in self.codec.lengths(settings.surface):
            return np.full(len(indices), -1.0)
        draw = keyed_draw(settings.link, symbols, [[0, 0, 0, 1 + trial] for trial in range(CHECKED_DRAWS)])
        means = []
        for states, latent in zip(self.states[indices], self.batch.latents(indices, symbols), strict=True):
            applied = self.codec.decode(draw.receive(latent), draw.reliability, settings.for_irs())
            means.append(scores.gains(states[None], applied, settings.surface).mean())
        return np.array(means)

"""One codec's offer to carry a batch of maps: its symbols at any length, and what they would achieve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bs_encoder.plan import Plan
from psi_codecs.model import EncodedBatch, ForecastingBatch
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.link.channel import keyed_draw
from shared.link.frames import Frame, Header
from shared.models.bundle import Bundle

REHEARSALS = 8


@dataclass(frozen=True)
class Offer:
    bundle: Bundle
    batch: EncodedBatch
    states: States  # [N, H, W]
    plan: Plan
    replica: Callable[[Frame], States]  # the base station's own copy of the IRS's decoder

    def header(self, symbols: int) -> Header:
        options = self.plan.options
        return Header(self.bundle.id, self.plan.surface, symbols, options.link.noise_power, options.objective)

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Maps [n] at R lengths -> [n, R]. A codec with no forecast of its own is rehearsed."""
        if isinstance(self.batch, ForecastingBatch):
            return self.batch.expected_gains(indices, lengths)
        return np.stack([self._rehearse(indices, symbols) for symbols in lengths], axis=1)

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """What `expected_gains` cannot pass."""
        if isinstance(self.batch, ForecastingBatch):
            return self.batch.gain_limits(indices, lengths)
        return np.ones((len(indices), len(lengths)))

    def _rehearse(self, indices: Integers, symbols: int) -> Floats:
        """Each map's mean gain [n] over a few fixed draws, which are unrelated to the real one."""
        if symbols not in self.bundle.lengths(self.plan.surface):
            return np.full(len(indices), -1.0)
        header = self.header(symbols)
        draw = keyed_draw(self.plan.options.link, symbols, [[0, 0, 0, 1 + trial] for trial in range(REHEARSALS)])
        means = []
        for states, latent in zip(self.states[indices], self.batch.latents(indices, symbols), strict=True):
            heard = zip(draw.receive(latent), draw.reliability, strict=True)
            applied = np.stack([self.replica(Frame(header, *each)) for each in heard])
            means.append(scores.gains(states[None], applied, self.plan.surface).mean())
        return np.array(means)

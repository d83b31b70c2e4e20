"""One codec as a candidate to carry a batch of maps: its forecasts, and checks of them by really decoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from bs_encoder.sequential_check import DRAWS_A_ROUND, SequentialCheck
from psi_codecs.base import Codec, EncodedBatch
from shared.arrays import Flags, Floats, Integers, States
from shared.link.channel import random_draw
from shared.link.feedback import min_confidence
from shared.link.frames import Frame, StreamSettings
from shared.nulls import LeakLimit
from shared.randomness import Purpose, rng_for


@dataclass(frozen=True)
class CodecCandidate:
    codec: Codec
    batch: EncodedBatch
    states: States  # [N, H, W]
    settings: StreamSettings
    seed: int
    first_index: int
    check_due: Callable[[], None]  # raises if the work is no longer wanted
    escape_symbols: int = 0  # of each length, so many go to naming the codec
    leak_limits: Sequence[LeakLimit] = ()  # for each map, if its nulls are to be kept
    _latents: dict[tuple[int, int], Floats] = field(default_factory=dict)  # by index and length

    def latents(self, indices: Integers, symbols: int) -> list[Floats]:
        """As `EncodedBatch.latents`. What was checked is what is sent."""
        if new := [index for index in indices.tolist() if (index, symbols) not in self._latents]:
            made = self.batch.latents(np.array(new), symbols - self.escape_symbols)
            self._latents.update(((index, symbols), latent) for index, latent in zip(new, made, strict=True))
        return [self._latents[index, symbols] for index in indices.tolist()]

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Maps [n] at R lengths -> [n, R]; -inf at a length that the codec cannot send."""
        self.check_due()
        able, own = self.codec.lengths(self.settings.surface), [each - self.escape_symbols for each in lengths]
        return np.where([each in able for each in own], self.batch.expected_gains(indices, own), -np.inf)

    def min_confidence(self, symbols: int) -> float:
        """The longest frame is applied as decoded, since there is nothing better to send in its place."""
        is_longest = symbols == self.codec.lengths(self.settings.surface)[-1]
        return 0.0 if is_longest else min_confidence(self.settings.max_loss_db, self.settings.feedback)

    def checked_gains(self, indices: Integers, symbols: int, target_gain: float, doubted: Flags) -> Floats:
        """The mean gain [n] of maps [n], decoded over draws that are unrelated to the real ones."""
        each_map = zip(indices.tolist(), self.latents(indices, symbols), doubted, strict=True)
        return np.array([self._check(index, latent, target_gain, doubt) for index, latent, doubt in each_map])

    def _check(self, index: int, latent: Floats, target_gain: float, doubted: bool) -> float:
        settings, least = self.settings.at(len(latent)), self.min_confidence(len(latent))
        limit = self.leak_limits[index] if self.leak_limits else None
        check = SequentialCheck(target_gain, settings.feedback, doubted, limit)
        rng, for_irs = rng_for(Purpose.CHECK, self.seed, self.first_index + index, len(latent)), settings.for_irs()
        while True:
            self.check_due()
            draw = random_draw([settings.link], len(latent), rng, DRAWS_A_ROUND)
            for received, reliability in zip(draw.receive(latent), draw.reliability, strict=True):
                decoded = self.codec.decode_frame(Frame(self.codec.id, for_irs, received, reliability))
                gain = settings.gains(self.states[index, None], decoded.states[None]).item()
                leak = limit.leaks(decoded.states[None]).item() if limit else 0.0
                if (verdict := check.verdict_after(gain, leak, decoded.confidence >= least)) is not None:
                    return verdict

"""One codec as a candidate to carry a batch of maps: its forecasts, and checks of them by really decoding."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from psi_codecs.base import Codec, EncodedBatch
from shared.arrays import Flags, Floats, Integers, States
from shared.link.channel import random_draw
from shared.link.feedback import Feedback, min_confidence
from shared.link.frames import Frame, StreamSettings
from shared.nulls import LeakLimit
from shared.randomness import Purpose, rng_for

DRAWS_A_ROUND = 2
DOUBTED_DRAWS, UNDECIDED_DRAWS = 4, 6  # the further draws for a forecast in doubt; and for a mean near the target
MAX_SEARCHING_DRAWS = 48
MIN_TAKEN_SHARE = 0.7
CLEAR_SHARE = 0.9  # of the loss that is allowed: a first draw that loses less confirms a forecast by itself
LEAK_DRAWS = 8  # a leak varies from draw to draw far more than a gain does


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
        """A sequential test of the mean gain. A `doubted` forecast has to pass it by a standard error.

        A frame that leaks too much counts as one that misses the target by as much.
        """
        settings, least = self.settings.at(len(latent)), self.min_confidence(len(latent))
        gains, taken = list[float](), list[bool]()
        # Where a bad landing stays, rarer ones are enough to miss a tighter target, and take more draws to find.
        searching = (
            0 if settings.feedback == Feedback.STATES else min(0.4 / max(1 - target_gain, 1e-9), MAX_SEARCHING_DRAWS)
        )
        limit, leaked = self.leak_limits[index] if self.leak_limits else None, np.empty(0)
        needed = max(searching + doubted * DOUBTED_DRAWS, LEAK_DRAWS if limit else 0)
        frames = self._arrivals(index, latent, settings)
        while True:
            decoded = self.codec.decode_frame(next(frames))
            applied = decoded.states[None]
            gains.append(settings.gains(self.states[index, None], applied).item())
            taken.append(decoded.confidence >= least)
            if limit:
                leaked = np.append(leaked, limit.leaks(applied))
            if not needed and taken == [True] and 1 - gains[0] <= CLEAR_SHARE * (1 - target_gain):
                return gains[0]
            if len(gains) % DRAWS_A_ROUND:
                continue
            # A frame that is declined delivers nothing; but if that is rare and it is sent again, it loses nothing.
            forgiven = settings.feedback != Feedback.NONE and fmean(taken) >= MIN_TAKEN_SHARE
            counted = [gain * is_taken for gain, is_taken in zip(gains, taken, strict=True) if is_taken or not forgiven]
            mean = fmean(counted)
            error = math.sqrt(fmean([(gain - mean) ** 2 for gain in counted]) / (len(counted) - 1))
            if limit and any(taken):
                excess = limit.excess(leaked[taken].mean() + leaked[taken].std() / math.sqrt(sum(taken)))
                if excess > (1 if len(gains) >= needed else 4):
                    return min(mean, 1 / (1 + (1 / target_gain - 1) * excess))
            passes = len(gains) >= needed and mean - doubted * error >= target_gain
            if passes or mean + 2 * error < target_gain or len(gains) >= needed + UNDECIDED_DRAWS:
                return mean

    def _arrivals(self, index: int, latent: Floats, settings: StreamSettings) -> Iterator[Frame]:
        """A map's symbols [k] over one draw after another."""
        rng, for_irs = rng_for(Purpose.CHECK, self.seed, self.first_index + index, len(latent)), settings.for_irs()
        while True:
            self.check_due()
            draw = random_draw([settings.link], len(latent), rng, DRAWS_A_ROUND)
            for received, reliability in zip(draw.receive(latent), draw.reliability, strict=True):
                yield Frame(self.codec.id, for_irs, received, reliability)

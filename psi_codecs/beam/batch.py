"""Choosing which of its candidates a map is sent as, from the encoder's forecasts."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from psi_codecs.base import EncodedBatch
from psi_codecs.beam.candidates import CANDIDATES, CURVED_BEAMS, Candidates, usable
from shared.arrays import Flags, Floats, Integers, States
from shared.link.channel import Draw, random_draw
from shared.link.feedback import Feedback, max_failure_risk
from shared.link.frames import StreamSettings
from shared.randomness import Purpose, rng_for

if TYPE_CHECKING:
    from psi_codecs.beam.encoder import BeamEncoder

UNSAFE_DISCOUNT = 0.7  # of the forecast of a candidate that fails more often than a loss target allows
TELLING_SYMBOLS = 20  # in a shorter frame a wrong beam fits as well as the right one, so no failure is reported
HOPE = 0.01  # added to a share under a loss target, so that what may well meet it gets its check
SCREENED_SYMBOLS = 88  # frames from this length carry so many beams that forecasts are not trusted
SCREENING_DRAWS = 4
SCREENING_SLACK = 0.02  # of gain

Decode = Callable[[Floats, Floats, StreamSettings], States]


class _Rules(NamedTuple):
    """What R lengths allow on one stream."""

    usable: Flags  # [R, candidates]
    seen: Flags  # [R, candidates, 1]: those that the encoder is shown
    max_risks: Floats | None  # [R, 1, 1], under a loss target


@lru_cache(maxsize=256)
def _rules(encoder: "BeamEncoder", settings: StreamSettings, lengths: tuple[int, ...]) -> _Rules:
    tiers, target_db = [encoder.config.tier_at(length) for length in lengths], settings.max_loss_db
    seen = np.ones((len(lengths), CANDIDATES, 1), bool)
    seen[[not tier.finds_curvature for tier in tiers], :CURVED_BEAMS] = False
    max_risks = None
    if target_db is not None:
        feedbacks = (settings.feedback if length >= TELLING_SYMBOLS else Feedback.NONE for length in lengths)
        max_risks = np.array([max_failure_risk(target_db, feedback) for feedback in feedbacks])[:, None, None]
    return _Rules(np.array([usable(tier) for tier in tiers]), seen, max_risks)


class BeamBatch(EncodedBatch):
    decode: Decode | None = None  # the bundle's decoder, to screen candidates with

    def __init__(self, encoder: "BeamEncoder", states: States, settings: StreamSettings) -> None:
        self.candidates = Candidates(states, settings.surface)
        self._encoder, self._states, self._settings = encoder, states, settings
        self._forecasts: list[dict[int, Floats]] = [{} for _ in states]  # for each map, by length: [candidates]

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        clean, rules = self._clean_gains(indices, lengths)
        tokens = int(clean.nonzero()[2].max()) + 1
        # A short frame's forecast must not depend on whether a longer one has had the curved ones fitted.
        features = self.candidates.features[indices, None, :tokens] * rules.seen[:, :tokens]
        outputs = self._encoder.forecast(features, self._settings, tuple(lengths))
        shares = outputs[..., 0]
        if rules.max_risks is not None:
            unsafe = (outputs[..., 1:] > rules.max_risks).any(axis=3)
            shares = np.where(unsafe, UNSAFE_DISCOUNT * shares, np.minimum(shares + HOPE, 1))
        clean[..., :tokens] *= shares
        for index, by_length in zip(indices.tolist(), clean, strict=True):
            self._forecasts[index].update(zip(lengths, by_length, strict=True))
        gains: Floats = clean.max(axis=2)
        return gains

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        limits: Floats = self._clean_gains(indices, lengths)[0].max(axis=2)
        return limits

    def latents(self, indices: Integers, symbols: int) -> Floats:
        if any(symbols not in self._forecasts[index] for index in indices.tolist()):
            self.expected_gains(indices, [symbols])
        chosen = np.array([self._forecasts[index][symbols].argmax() for index in indices.tolist()])
        latents = self.latents_of(indices, chosen, symbols)
        # Under a loss target, rate control checks the choice. One flat beam is never hard to find.
        if self.decode and symbols >= SCREENED_SYMBOLS and self._settings.max_loss_db is None:
            settings = self._settings.at(symbols)
            draw = random_draw([settings.link], symbols, rng_for(Purpose.SCREENING, symbols), SCREENING_DRAWS)
            for row in np.flatnonzero(chosen != CURVED_BEAMS):
                latents[row] = self._screened(indices[row, None], latents[row], settings, draw)
        return latents

    def latents_of(self, indices: Integers, chosen: Integers, symbols: int) -> Floats:
        """The symbols [n, k] of one candidate [n] of each map [n]."""
        emphasis = self._encoder.config.tier_at(symbols).emphasis
        pairs = zip(indices.tolist(), chosen.tolist(), strict=True)
        return np.array([self.candidates.symbols(index, candidate, symbols, emphasis) for index, candidate in pairs])

    def prepare(self, indices: Integers, symbols: int) -> int:
        """Fit the candidates that a frame of this length could carry. Returns how many there may be."""
        tier = self._encoder.config.tier_at(symbols)
        self.candidates.extend(indices, tier.beams, tier.finds_curvature)
        return CURVED_BEAMS + tier.beams

    def _clean_gains(self, indices: Integers, lengths: Sequence[int]) -> tuple[Floats, _Rules]:
        """The gain [n, R, candidates] on a perfect link, or 0 where the rules let a length not carry a candidate."""
        self.prepare(indices, max(lengths))
        rules = _rules(self._encoder, self._settings, tuple(lengths))
        return self.candidates.gains[indices, None] * rules.usable, rules

    def _screened(self, index: Integers, latent: Floats, settings: StreamSettings, draw: Draw[Floats]) -> Floats:
        """Analysis by synthesis, for one map [1]: `latent`, unless it decodes clearly worse than it is forecast to.

        A fit can match a map through beams that all but cancel, and which the decoder cannot tell apart. Then the
        other candidates are decoded too, in the order of their forecasts.
        """

        def decoded_gains(symbols: Floats, draws: slice) -> Floats:
            assert self.decode
            applied = self.decode(draw.receive(symbols)[draws], draw.reliability[draws], settings.for_irs())
            return settings.gains(self._states[index], applied)

        forecasts = self._forecasts[index[0]][settings.symbols]
        first, *others = np.argsort(-forecasts, kind="stable")[: np.count_nonzero(forecasts)]
        gains = np.empty(0)
        for number in range(SCREENING_DRAWS):
            gains = np.append(gains, decoded_gains(latent, slice(number, number + 1)))
            if gains.mean() > forecasts[first] - SCREENING_SLACK:
                return latent
        to_beat = gains.mean()
        for candidate in others:
            if self.candidates.gains[index[0], candidate] > to_beat:
                rival = self.latents_of(index, np.array([candidate]), settings.symbols)[0]
                if (gain := decoded_gains(rival, slice(None)).mean()) > to_beat:
                    latent, to_beat = rival, gain
        return latent

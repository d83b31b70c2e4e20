"""The sender's shadow of the IRS's tracker: the same filter, which hears every frame without noise.

Where no feedback tells what the maps lose, a second shadow stands in for it. That one hears the frames over draws of
the link that are unrelated to the real ones, and so shows how well this route can be followed at this rate.
"""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.beams import phasors
from psi_codecs.track.codec import TrackCodec
from psi_codecs.track.follower import Follower
from psi_codecs.track.frames import FrameKind, ignores_common_phase, layout_of
from psi_codecs.track.roster import Track, unknown_beams
from psi_codecs.track.state import (
    AMPLITUDE,
    COMMON_TOKENS,
    PHASE,
    SLOPES,
    SLOTS,
    TURN,
    VALUES,
    Estimate,
    advanced,
)
from shared.arrays import Complexes, Floats
from shared.link.channel import mean_reliability, random_draw
from shared.link.frames import Frame, StreamSettings
from shared.randomness import Purpose, rng_for
from shared.scores import CommonPhase, decibels, loss_share

LATER_MAPS = 2  # a frame is also judged by what it is worth so many maps on
LOST_POWER, LOST_MAPS = 0.06, 4  # a beam with this share of the power, for each dB of target, is announced again


class Situation(NamedTuple):
    """What the sender knows before it chooses. Losses are shares of the gain, and nothing is negative."""

    fit_loss: float  # of the sender's own beams
    shadow_loss: float  # of the shadow against those beams, were this map to get nothing
    aligned_loss: float  # the same, but for the common phase
    later_loss: float  # the same, `LATER_MAPS` on, as the sender foresees its beams
    variance: float  # that the shadow's covariance gives its field
    beams: float
    turn_variance: float
    weakness: float  # the mean of 1 / (|field|^2 + 0.1): weak spots flip with any error
    surprise: float  # what the sender's own filter would have lost without this map
    usual_symbols: float  # a map, lately
    silent_maps: float  # this and the next three have a little added, since the encoder takes logarithms
    maps_since_news: float  # since a beam was announced
    fresh_phase: float
    announced: float
    heard_ratio: float  # the last maps' loss over their forecast, as heard or as the second shadow had it


class Shadow:
    def __init__(self, codec: TrackCodec, settings: StreamSettings, drop: float) -> None:
        self._drop = drop
        self._codec, self._settings, self._layout = codec, settings, layout_of(settings)
        self.track: Track | None = None
        self._noisy_track: Track | None = None
        self._rng = rng_for(Purpose.SHADOW)
        self.heard_ratio, self._usual_symbols = 1.0, 4.0
        self._silent_maps = self._maps_since_news = self._lost_maps = 0

    def hear(self, kind: FrameKind, symbols: Floats, step: int) -> None:
        self._usual_symbols += 0.1 * (len(symbols) - self._layout.announcing_symbols(kind) - self._usual_symbols)
        self._silent_maps = 0 if len(symbols) else self._silent_maps + 1
        self._maps_since_news = 0 if kind.announced else self._maps_since_news + 1
        reliability = np.full(len(symbols), mean_reliability(self._settings.link), np.float32)
        frame = Frame("", self._settings.for_irs(), reliability * symbols, reliability, step=step, kind=kind.number)
        track = self._codec.moved_on(self.track, frame)
        self.track = track and self._codec.updated(track, frame)[0]

    def noisy_loss_db(self, follower: Follower, wanted: Floats, kind: FrameKind, symbols: Floats, step: int) -> float:
        """What the last map would lose at the second shadow. The mean `wanted` [T, 8] is that for the surface."""
        frame = random_arrival(kind, symbols, step, self._settings, self._drop, self._rng)
        if not (track := self._codec.moved_on(self._noisy_track, frame)):
            return follower.loss_db
        self._noisy_track = self._codec.updated(track, frame)[0]
        held = follower.field_of(self._noisy_track.estimate.mean)
        # The map as it would be, had it moved as the beams are foreseen to.
        turned = np.angle(follower.field_of(wanted) * follower.field.conj())
        target = follower.target * phasors(turned - np.float32(follower.common_rad))
        agreement = complex(np.vdot(follower.rounded(held), target)) / len(target)
        return -2 * decibels(abs(agreement) if self._settings.common_phase == CommonPhase.FREE else agreement.real)

    def lost_beams(self, beams: Floats, target_db: float) -> list[int]:
        """Of the sender's `beams` [L, 8], the strongest that the shadow has lost for some maps, if any."""
        if not self.track:
            return []
        lost_powers = beams[:, AMPLITUDE] ** 2 * unknown_beams(beams, self.track, self._layout)
        self._lost_maps = self._lost_maps + 1 if lost_powers.max() > LOST_POWER * target_db else 0
        return [int(lost_powers.argmax())] if self._lost_maps % LOST_MAPS == LOST_MAPS - 1 else []

    def situation(self, follower: Follower, wanted: Sequence[Floats], kind: FrameKind, step: int) -> Situation:
        """Before a frame of this kind. `wanted` are the means [T, 8] for the surface: now, and `LATER_MAPS` on."""
        loss_db, aligned_db, later_db, variance, turn_variance = 20.0, 20.0, 20.0, 1.0, 0.01
        if track := self.track:
            mean = advanced(track.estimate.mean, step - track.step)
            means = *wanted, mean, advanced(mean, LATER_MAPS)
            now, later, held, held_later = (follower.field_of(each) for each in means)
            target, is_free = follower.rounded(now), ignores_common_phase(self._settings)
            aligned_db = follower.loss_of(aligned(held, now), target)
            loss_db = aligned_db if is_free else follower.loss_of(held, target)
            held_later = aligned(held_later, later) if is_free or kind.fresh_phase else held_later
            later_db = follower.loss_of(held_later, follower.rounded(later))
            variances, powers = track.estimate.variances[COMMON_TOKENS:], mean[COMMON_TOKENS:, AMPLITUDE] ** 2
            variance = float(variances[:, : PHASE + 1].sum() + powers @ variances[:, SLOPES].sum(axis=1))
            variance += float(track.estimate.variances[:COMMON_TOKENS, :VALUES].ravel()[1:].sum())
            if is_free or kind.fresh_phase:
                variance -= _shared_phase_variance(track.estimate)
            turn_variance = float(powers @ variances[:, TURN])
        return Situation(
            fit_loss=loss_share(follower.loss_db),
            shadow_loss=loss_share(loss_db),
            aligned_loss=loss_share(aligned_db),
            later_loss=loss_share(later_db),
            variance=max(variance, 0),
            beams=follower.estimate.beam_count,
            turn_variance=max(10 * turn_variance, 0),
            weakness=float(np.mean(1 / (np.abs(follower.field) ** 2 + 0.1))),
            surprise=loss_share(follower.surprise_db),
            usual_symbols=self._usual_symbols,
            silent_maps=self._silent_maps + 0.5,
            maps_since_news=min(self._maps_since_news, 30) + 0.5,
            fresh_phase=kind.fresh_phase + 0.2,
            announced=kind.announced + 0.2,
            heard_ratio=self.heard_ratio,
        )


def random_arrival(
    kind: FrameKind, symbols: Floats, step: int, settings: StreamSettings, drop: float, rng: "np.random.Generator"
) -> Frame:
    """Symbols [k] over one random draw of the link. A frame that is dropped arrives as silence."""
    if not len(symbols) or rng.random() < drop:
        return Frame("", settings.for_irs(), symbols[:0], symbols[:0], step=step)
    draw = random_draw([settings.link], len(symbols), rng)
    return Frame("", settings.for_irs(), draw.receive(symbols)[0], draw.reliability[0], step=step, kind=kind.number)


def _shared_phase_variance(estimate: Estimate) -> float:
    """The part of the beams' errors in phase that only turns the whole field."""
    phases, amplitudes = slice(COMMON_TOKENS * SLOTS + PHASE, None, SLOTS), estimate.mean[COMMON_TOKENS:, AMPLITUDE]
    return float(amplitudes @ estimate.covariance[phases, phases] @ amplitudes / (amplitudes @ amplitudes + 1e-6))


def aligned(field: Complexes, wanted: Complexes) -> Complexes:
    """`field` [n], with the common phase that best matches `wanted` [n]."""
    return field * cmath.exp(1j * cmath.phase(complex(np.vdot(field, wanted))))

"""Which beams the IRS's tracker follows: those that were announced, until a complete list omits them."""

from typing import NamedTuple

import numpy as np

from psi_codecs.track.angle_code import AngleCode, wrapped
from psi_codecs.track.frames import ACCELERATION_LEVER, ACCELERATION_SAMPLES, SYMBOL_SCALE, FrameKind, FrameLayout
from psi_codecs.track.state import (
    ACCELERATION,
    AMPLITUDE,
    ANNOUNCED,
    COMMON_TOKENS,
    MAX_BEAMS,
    PHASE,
    RATES,
    SLOTS,
    VALUES,
    Estimate,
    shared_acceleration,
)
from shared.arrays import Complexes, Flags, Floats, Integers

MEMORY = 9  # the running statistics that the tracker keeps for each token
MAX_FOLLOWED = MAX_BEAMS + 2
FADED_AMPLITUDE = 0.3
LOST_SURPRISE = 0.6  # the mean square of the innovations, over that of the samples
SAME_BEAM_DISTANCES = np.array([1.2, 1.2, 0.45])  # in each slope (radians rms), and in the turn
# Variances of what an announcement leaves unsaid.
NEW_BEAM_VARIANCES = np.array([0.15, 0.15, 0, 0, 0.04**2, 0.05**2, 0.004**2, 0.004**2])
CURVATURE_VARIANCES = np.array([[0, 0, 0, 0, 0, 1e-4, 1e-4, 1e-4], [0.05] * 4 + [0] * 4])
DRIFT_VARIANCE = 0.003  # is added to a known beam's amplitude when it is announced again


class Track(NamedTuple):
    """All that the IRS remembers of a stream."""

    estimate: Estimate
    memory: Floats  # [T, MEMORY]
    step: int  # the number of the last map

    @classmethod
    def empty(cls, step: int) -> "Track":
        return cls(Estimate.empty(), np.zeros((COMMON_TOKENS, MEMORY), np.float32), step)

    @property
    def is_lost(self) -> bool:
        """Whether the samples have lately been far from what it expected."""
        return bool(self.memory[0, -1] > LOST_SURPRISE)

    def only(self, tokens: Integers) -> "Track":
        return Track(self.estimate.only(tokens), self.memory[tokens], self.step)


def with_announcements(
    track: Track, kind: FrameKind, received: Floats, reliability: Floats, layout: FrameLayout
) -> Track:
    """The track, which has been moved on to this map, with what the frame's first symbols [k] announce."""
    noise = 1 - reliability + 0.01 * reliability  # 1% stands for what the search's grid leaves
    matched = (SYMBOL_SCALE * received / noise).astype(np.float32).view(np.complex64)
    acceleration = 0.0
    if kind.accelerating:
        matched, acceleration = matched[:-ACCELERATION_SAMPLES], np.angle(matched[-ACCELERATION_SAMPLES:].sum())
    if kind.complete and track.is_lost:  # its rates would lead the new beams astray
        track = Track.empty(track.step)
    estimate, split = track.estimate, kind.curved * len(layout.curvature_code.rows)
    if kind.complete:
        estimate = _with_curvature(estimate, matched[:split], layout)
    known = estimate.mean[COMMON_TOKENS:, ANNOUNCED]
    expected = known if kind.complete or kind.again else known[:0]
    heard, variances = _decoded(layout.beam_code, matched[split:], expected, layout.beam_scale)
    tokens, unheard = [], list(range(COMMON_TOKENS, len(estimate.mean)))
    for values, errors in zip(heard, variances, strict=True):
        gaps = _gaps(values, estimate.mean[unheard][:, ANNOUNCED], layout.beam_scale)
        distances = np.abs(gaps / (SAME_BEAM_DISTANCES + 2 * np.sqrt(errors))).max(axis=1)
        if (kind.complete or kind.again) and distances.min(initial=1) < 1:
            tokens.append(unheard.pop(nearest := int(distances.argmin())))
            estimate = _fused(estimate, tokens[-1], gaps[nearest], errors)
        else:
            mean, prior = np.zeros((1, SLOTS)), NEW_BEAM_VARIANCES.copy()
            mean[0, ANNOUNCED], mean[0, RATES] = values, estimate.shared_rates
            mean[0, ACCELERATION] = acceleration / ACCELERATION_LEVER or shared_acceleration(track.estimate.mean)
            # The beam's own token, if the tracker has lost its turn, has faded at about the same slopes.
            is_near = np.abs(gaps[:, :2]).max(axis=1) < 2 * SAME_BEAM_DISTANCES[0]
            is_replaced = kind.again & is_near & (estimate.mean[unheard, AMPLITUDE] < FADED_AMPLITUDE)
            if is_replaced.any():
                del unheard[int(is_replaced.argmax())]
            prior[ANNOUNCED] += errors
            prior[[AMPLITUDE, PHASE]] *= 3 / kind.announced if kind.complete else 0.5
            tokens.append(len(estimate.mean))
            estimate = estimate.with_tokens(mean, prior)
    memory = np.vstack([track.memory, np.zeros((len(estimate.mean) - len(track.memory), MEMORY), np.float32)])
    unheard.sort(key=lambda token: -estimate.mean[token, AMPLITUDE])  # the weakest make room
    kept = [*range(COMMON_TOKENS), *unheard[: 0 if kind.complete else MAX_FOLLOWED - len(tokens)], *tokens]
    return Track(estimate, memory, track.step).only(np.array(kept))


def unknown_beams(beams: Floats, track: Track, layout: FrameLayout) -> Flags:
    """Which of `beams` [L, 8] are like none that the track holds -> [L]."""
    gaps = _gaps(beams[:, None, ANNOUNCED], track.estimate.mean[COMMON_TOKENS:, ANNOUNCED], layout.beam_scale)
    unknown: Flags = np.abs(gaps / SAME_BEAM_DISTANCES).max(axis=2).min(axis=1) > 1
    return unknown


def _decoded(code: AngleCode, matched: Complexes, expected: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Values [n, 3] in the state's units, and their variances."""
    angles_rad, variances = code.decode(matched.reshape(-1, len(code.rows)), expected / np.where(scale, scale, 1))
    return angles_rad * scale, variances * scale**2


def _gaps(values: Floats, known: Floats, scale: Floats) -> Floats:
    """From known values [n, 3] to these [3], the short way round."""
    return wrapped((values - known) / np.where(scale, scale, 1)) * scale


def _with_curvature(estimate: Estimate, matched: Complexes, layout: FrameLayout) -> Estimate:
    """As announced; with no samples, there is none."""
    known, variances = estimate.mean[:1, 1:VALUES], np.zeros((COMMON_TOKENS, SLOTS))
    values: Floats = np.zeros((1, 3))
    if matched.size:
        values, errors = _decoded(layout.curvature_code, matched, known, layout.curvature_scale)
        if estimate.variances[0, 1:VALUES].any() and np.abs(values - known).max() < SAME_BEAM_DISTANCES[0]:
            return estimate
        variances[:] = CURVATURE_VARIANCES
        variances[0, 1:VALUES] = errors
    mean, covariance = estimate.mean.copy(), estimate.covariance.copy()
    entries = np.arange(1, COMMON_TOKENS * SLOTS)  # all but the common phase
    mean.ravel()[entries], covariance[entries], covariance[:, entries] = 0, 0, 0
    mean[:1, 1:VALUES], covariance[entries, entries] = values, variances.ravel()[entries]
    return Estimate(mean, covariance)


def _fused(estimate: Estimate, token: int, gaps: Floats, variances: Floats) -> Estimate:
    """A Kalman update of one beam's announced values. A gap that its covariance cannot explain widens that first."""
    entries, amplitude = SLOTS * token + np.array(ANNOUNCED), SLOTS * token + np.array([AMPLITUDE, PHASE])
    covariance = estimate.covariance.copy()
    covariance[entries, entries] += np.maximum(gaps**2 / 2 - variances - covariance[entries, entries], 0)
    covariance[amplitude, amplitude] += DRIFT_VARIANCE
    gain = np.linalg.solve(covariance[np.ix_(entries, entries)] + np.diag(variances + 1e-6), covariance[entries])
    shift = (gaps @ gain).reshape(-1, SLOTS)
    shift[:, [AMPLITUDE, PHASE]] = 0  # the samples that follow measure these
    gain.reshape(3, -1, SLOTS)[..., [AMPLITUDE, PHASE]] = 0
    kept = np.eye(len(covariance))
    kept[:, entries] -= gain.T
    covariance = kept @ covariance @ kept.T + gain.T * variances @ gain  # Joseph's form, which holds for any gain
    return Estimate((estimate.mean + shift).astype(np.float32), covariance.astype(np.float32))

"""What a Kalman filter knows of a moving user's beams. The base station's filter and the IRS's share this layout.

The map is the phase of the field of `psi_codecs.beam.beams`, turned by a common phase c. The state has T tokens of
eight numbers: four values, then how fast they change from map to map.

    token 0     c, the curvature's three quadratic terms; -, their three rates
    token 1     the curvature's four cubic terms
    token 2...  a beam: amplitude, phase, two slopes; the turn's own change, the turn, the slopes' rates

A beam's error in phase is held times its amplitude. Together with the error in amplitude, that is the error of the
complex amplitude, which a sample measures linearly however weak the beam is.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.beams import Beams, phasors
from shared.arrays import Complexes, Flags, Floats, Integers

SLOTS, VALUES, COMMON_TOKENS = 8, 4, 2
AMPLITUDE, PHASE, SLOPE_Y, SLOPE_X, ACCELERATION, TURN, RATE_Y, RATE_X = range(SLOTS)
SLOPES, RATES = slice(SLOPE_Y, SLOPE_X + 1), slice(RATE_Y, RATE_X + 1)
ANNOUNCED = [SLOPE_Y, SLOPE_X, TURN]
MAX_BEAMS = 16
RATE_DECAY, ACCELERATION_DECAY = 0.995, 0.96  # from map to map

# What one map adds to a token, as a matrix on that token.
MOTION = np.zeros((SLOTS, SLOTS), np.float32)
MOTION[[PHASE, SLOPE_Y, SLOPE_X, TURN], [TURN, RATE_Y, RATE_X, ACCELERATION]] = 1
MOTION[[RATE_Y, RATE_X], [RATE_Y, RATE_X]] = RATE_DECAY - 1
MOTION[ACCELERATION, ACCELERATION] = ACCELERATION_DECAY - 1


class Estimate(NamedTuple):
    mean: Floats  # [T, 8]
    covariance: Floats  # [8T, 8T]

    @classmethod
    def empty(cls) -> "Estimate":
        """No beams, and no curvature for sure."""
        return cls(np.zeros((COMMON_TOKENS, SLOTS), np.float32), np.zeros([COMMON_TOKENS * SLOTS] * 2, np.float32))

    @property
    def beam_count(self) -> int:
        return len(self.mean) - COMMON_TOKENS

    @property
    def variances(self) -> Floats:
        """[T, 8]"""
        return self.covariance.diagonal().reshape(-1, SLOTS)

    @property
    def shared_rates(self) -> Floats:
        """[2]: the slopes' rates, as a mean over the beams by their power. A new beam starts with them."""
        powers = self.mean[COMMON_TOKENS:, AMPLITUDE] ** 2
        rates: Floats = powers @ self.mean[COMMON_TOKENS:, RATES] / (powers.sum() + 1e-3)
        return rates

    def with_tokens(self, mean: Floats, variances: Floats) -> "Estimate":
        """Further tokens, both [n, 8], whose errors are unrelated to any other."""
        known = len(self.covariance)
        covariance = np.diag(np.append(np.zeros(known), variances).astype(np.float32))
        covariance[:known, :known] = self.covariance
        return Estimate(np.vstack([self.mean, mean], dtype=np.float32), covariance)

    def only(self, tokens: Integers | Flags) -> "Estimate":
        entries = np.arange(self.mean.size).reshape(-1, SLOTS)[tokens].ravel()
        return Estimate(self.mean[tokens], self.covariance[np.ix_(entries, entries)])


def advanced(mean: Floats, maps: int = 1) -> Floats:
    """[T, 8], so many maps later, or earlier."""
    return mean @ transition(maps).T


def shared_acceleration(mean: Floats) -> float:
    """Of the beams in a mean [T, 8], by their power, in radians a map squared."""
    powers = mean[COMMON_TOKENS:, AMPLITUDE] ** 2
    return float(powers @ mean[COMMON_TOKENS:, ACCELERATION] / (powers.sum() + 1e-3))


@lru_cache(maxsize=32)
def transition(maps: int) -> Floats:
    return np.linalg.matrix_power(np.eye(SLOTS) + MOTION, maps).astype(np.float32)


def beams_of(mean: Floats) -> Beams:
    """A state's mean [T, 8] as the beams of one map, with the common phase in each."""
    beams = mean[None, COMMON_TOKENS:]
    plane = beams[..., PHASE:VALUES] + np.array([mean[0, 0], 0, 0], np.float32)
    return Beams(beams[..., AMPLITUDE], plane, mean[:COMMON_TOKENS, :VALUES].reshape(1, -1)[:, 1:])


def samples_of(mean: Floats, terms: Floats) -> Complexes:
    """The I/Q samples [n] of a state's mean [T, 8], for `FrameLayout.sample_terms` [14, n]."""
    beams, common = mean[COMMON_TOKENS:], mean[:COMMON_TOKENS, :VALUES].ravel()
    shared_rad = common[0] + common[1:] @ terms[SLOTS - 1 :]
    return beams[:, AMPLITUDE] @ phasors(beams[:, PHASE:] @ terms[: SLOTS - 1] + shared_rad)

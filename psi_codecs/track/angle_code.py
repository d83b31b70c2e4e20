"""A short analog code for three angles at once, such as a beam's two slopes and its turn per map.

I/Q sample i is exp(j m_i . theta), for rows m_i of small whole numbers. The coarse rows are decoded by maximum
likelihood over a grid. Where an angle must be known more exactly, fine rows with larger multipliers follow, and each
stage of them is unwrapped with the estimate so far.
"""

import math
from functools import lru_cache

import numpy as np

from psi_codecs.beam.beams import phasors
from shared.arrays import Complexes, Floats
from shared.link.channel import LinkModel, capacity_bits

# Chosen by annealing, for the least union bound on a wrong decision in Rayleigh fading at each length.
COARSE_ROWS = (
    (2, 1, -2), (1, -2, -2), (-1, -1, 0), (0, -2, -1), (-1, -1, -1), (3, 0, 3),
    (2, 1, 2), (1, -3, 3), (3, -2, 0), (-1, 2, 1), (0, 1, -1), (2, 0, -3),
)  # fmt: skip
FINE_ROWS = ((2, 1, -1), (1, -2, 1), (2, 2, 1))
FINE_GROWTH = 4  # of the multipliers, from stage to stage
COARSE_BITS = 17.0  # the capacity that the coarse rows get in Rayleigh fading: one code in 2,000 then fails at 15 dB
MIN_COARSE_SAMPLES, MAX_COARSE_SAMPLES = 7, 96
COARSE_LEVER = 7.0  # the largest error over the surface, in radians rms, for each radian of error in an angle
GRID_POINTS = 24
EXPECTED_BONUS = 7.0  # in log-likelihood, for angles that the decoder expects


class AngleCode:
    def __init__(self, levers: tuple[float, ...], design_snr_db: float) -> None:
        """`levers` [3] say how much each angle matters, as `COARSE_LEVER` does."""
        wanted = math.ceil(COARSE_BITS / capacity_bits(LinkModel(design_snr_db)))
        coarse = min(max(wanted, MIN_COARSE_SAMPLES), MAX_COARSE_SAMPLES)
        stages = np.ceil(np.log(np.maximum(np.array(levers) / COARSE_LEVER, 1)) / math.log(FINE_GROWTH))
        fine = [
            np.resize(FINE_ROWS, (max(3 * coarse // 8, 3), 3)) * FINE_GROWTH ** np.minimum(stage, stages)
            for stage in range(1, int(stages.max()) + 1)
        ]
        blocks = [np.resize(COARSE_ROWS, (coarse, 3)), *fine]
        self.rows: Floats = np.vstack(blocks).astype(float)  # [n, 3]
        self._ends = np.cumsum([len(block) for block in blocks]).tolist()
        self._grid = math.tau / GRID_POINTS * np.arange(GRID_POINTS)
        first, second, self._third = (phasors(-np.outer(self._grid, axis)) for axis in blocks[0].T)
        self._first_two = (first[:, None] * second).reshape(-1, coarse)

    def encode(self, angles_rad: Floats) -> Complexes:
        """[L, 3] -> I/Q samples [L, n] of unit size."""
        return phasors(angles_rad @ self.rows.T)

    def decode(self, matched: Complexes, expected_rad: Floats) -> tuple[Floats, Floats]:
        """The angles [L, 3], within +-pi, and their variances [L, 3].

        In `matched` [L, n], the real part of sample * exp(-j phase) is the log-likelihood of that phase.
        `expected_rad` [E, 3] are tried too, and win a close call.
        """
        coarse = self._ends[0]
        scores = ((self._first_two * matched[:, None, :coarse]) @ self._third.T).real.reshape(len(matched), -1)
        best = self._grid[np.column_stack(np.unravel_index(scores.argmax(axis=1), [GRID_POINTS] * 3))]
        for end in self._ends[:-1]:
            best, _ = self._newton_step(best, matched[:, :end])
        starts = np.concatenate([best[:, None], np.tile(expected_rad, (len(matched), 1, 1))], axis=1)
        tried, _ = self._newton_step(starts, matched[:, None])
        likelihood = (matched[:, None] * phasors(-tried @ self.rows.T)).real.sum(axis=2)
        likelihood[:, 1:] += EXPECTED_BONUS
        angles_rad, covariance = self._newton_step(tried[np.arange(len(matched)), likelihood.argmax(axis=1)], matched)
        return wrapped(angles_rad), covariance.diagonal(axis1=1, axis2=2)

    def _newton_step(self, angles_rad: Floats, matched: Complexes) -> tuple[Floats, Floats]:
        """Weighted least squares on the phase errors of the first samples: [..., 3], and its covariance."""
        rows, weights = self.rows[: matched.shape[-1]], np.abs(matched)
        errors_rad = np.angle(matched * phasors(-angles_rad @ rows.T))
        covariance = np.linalg.inv((rows.T * weights[..., None, :]) @ rows + np.eye(3))
        return angles_rad + (covariance @ ((weights * errors_rad) @ rows)[..., None])[..., 0], covariance


def wrapped(angles_rad: Floats) -> Floats:
    """Within +-pi."""
    return (angles_rad + math.pi) % math.tau - math.pi


angle_code = lru_cache(maxsize=8)(AngleCode)

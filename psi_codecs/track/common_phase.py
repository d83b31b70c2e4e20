"""Telling a common phase that turns smoothly from one that jumps."""

import math

import numpy as np

from shared.arrays import Floats

JUMP_RAD = 0.9  # away from where the phase was heading
SMOOTHING, JUMPY_SHARE = 0.15, 0.3
STEADY_JUMPS = 4  # so many like jumps in a row are a new turn

# A bank of fading-memory alpha-beta-gamma filters, from the quickest to the calmest.
MEMORIES = np.array([0.2, 0.4, 0.55, 0.7, 0.8])
GAINS = np.array([1 - MEMORIES**3, 1.5 * (1 - MEMORIES) ** 2 * (1 + MEMORIES), (1 - MEMORIES) ** 3])
ONE_MAP_ON = np.array([[1, 1, 0.5], [0, 1, 1], [0, 0, 1]])
JUDGED_MAPS, ERROR_SMOOTHING = 2, 0.1  # each is judged by how well it foresees the phase so many maps on


class PhasePredictor:
    """Foresees a phase with whichever filter of the bank has lately done best: a calm one, where it is noisy."""

    def __init__(self, step_rad: float) -> None:
        self.step_rad, self.acceleration_rad = step_rad, 0.0  # to the next map, and its change from map to map
        self._filters = np.outer([0, step_rad, 0], np.ones(len(MEMORIES)))  # phase less the last map's; its two rates
        self._errors = 1e-4 * MEMORIES
        self._foreseen: list[Floats] = []

    def take(self, step_rad: float) -> None:
        self._filters = ONE_MAP_ON @ self._filters
        self._filters[0] -= step_rad
        self._filters -= GAINS * self._filters[0]
        self._foreseen = [each - step_rad for each in self._foreseen]
        if len(self._foreseen) == JUDGED_MAPS:
            self._errors += ERROR_SMOOTHING * (self._foreseen.pop(0) ** 2 - self._errors)
        self._foreseen.append(np.array([1, JUDGED_MAPS, JUDGED_MAPS**2 / 2]) @ self._filters)
        _, rate_rad, self.acceleration_rad = self._filters[:, self._errors.argmin()].tolist()
        self.step_rad = rate_rad + self.acceleration_rad / 2


class CommonPhaseSplit:
    """Splits each map's step in the common phase into a drift, which the beams' turns carry, and a jump."""

    def __init__(self, step_rad: float) -> None:
        self.drift, self._last_step_rad = PhasePredictor(step_rad), step_rad
        self.jumps_rad = 0.0  # their sum, which a frame with a fresh phase sends
        self.has_jumped = False  # in the last map
        self._jumpy_share, self._steady_jumps = 0.0, 0

    def take(self, step_rad: float) -> bool:
        """Returns whether the drift has changed abruptly, so that the beams' turns must be announced again."""
        is_rough = abs(math.remainder(step_rad - self._last_step_rad, math.tau)) > JUMP_RAD
        self._jumpy_share += SMOOTHING * (is_rough - self._jumpy_share)
        self._last_step_rad, off_rad = step_rad, math.remainder(step_rad - self.drift.step_rad, math.tau)
        is_jumpy = self._jumpy_share > JUMPY_SHARE
        self._steady_jumps = self._steady_jumps + 1 if abs(off_rad) > JUMP_RAD and not (is_rough or is_jumpy) else 0
        has_turned = self._steady_jumps == STEADY_JUMPS
        self.has_jumped = (is_jumpy or abs(off_rad) > JUMP_RAD) and not has_turned
        if self.has_jumped:
            self.jumps_rad, self.drift = (self.jumps_rad + off_rad) % math.tau, PhasePredictor(self.drift.step_rad)
        elif has_turned:
            self.drift = PhasePredictor(step_rad)
        else:
            self.drift.take(self.drift.step_rad + off_rad)
        return has_turned

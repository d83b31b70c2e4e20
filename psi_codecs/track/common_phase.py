"""Telling a common phase that turns smoothly from one that jumps."""

import math

JUMP_RAD = 0.9  # away from where the phase was heading
SMOOTHING, JUMPY_SHARE = 0.15, 0.3
STEADY_JUMPS = 4  # so many like jumps in a row are a new turn


class CommonPhaseSplit:
    """Splits each map's step in the common phase into a drift, which the beams' turns carry, and a jump."""

    def __init__(self, step_rad: float) -> None:
        self.drift_rad = self._last_step_rad = step_rad
        self.acceleration_rad = 0.0  # of the drift, smoothed
        self.jumps_rad = 0.0  # their sum, which a frame with a fresh phase sends
        self.has_jumped = False  # in the last map
        self._jumpy_share, self._steady_jumps = 0.0, 0

    def take(self, step_rad: float) -> bool:
        """Returns whether the drift has changed abruptly, so that the beams' turns must be announced again."""
        is_rough = abs(math.remainder(step_rad - self._last_step_rad, math.tau)) > JUMP_RAD
        self._jumpy_share += SMOOTHING * (is_rough - self._jumpy_share)
        self._last_step_rad, off_rad = step_rad, math.remainder(step_rad - self.drift_rad, math.tau)
        is_jumpy = self._jumpy_share > JUMPY_SHARE
        self._steady_jumps = self._steady_jumps + 1 if abs(off_rad) > JUMP_RAD and not (is_rough or is_jumpy) else 0
        has_turned = self._steady_jumps == STEADY_JUMPS
        self.has_jumped = (is_jumpy or abs(off_rad) > JUMP_RAD) and not has_turned
        if self.has_jumped:
            self.jumps_rad, self.acceleration_rad = (self.jumps_rad + off_rad) % math.tau, 0.0
        else:
            self.drift_rad = step_rad
            self.acceleration_rad += (not has_turned) * (off_rad - self.acceleration_rad) / 2
        return has_turned

    def ahead_rad(self, maps: int) -> float:
        """How far the phase is expected to turn over the next maps."""
        return maps * (self.drift_rad + (maps + 1) / 2 * self.acceleration_rad)

"""Choosing each map's codec and length from the link's statistics, never from its draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shared.arrays import Floats, Integers

RUNGS_AT_ONCE = 18  # forecasts cost less in bulk, but longer lengths take more work to forecast
EQUAL_GAIN = 0.998  # within 0.01 dB, the shorter length is as good

# (maps [n], R lengths) -> expected gains [n, R]
Forecast = Callable[[Integers, Sequence[int]], Floats]


class Choices(NamedTuple):
    """For each of n maps: the index of a codec, a length, and the gain expected of them."""

    codec: Integers
    length: Integers
    gain: Floats


@dataclass(frozen=True)
class RateControl:
    forecasts: Sequence[Forecast]  # one for each codec on offer
    lengths: Sequence[int]  # ascending
    target_gain: float

    def choose(self, maps: Integers, at_least: int = 0) -> Choices:
        """For each map, the shortest length expected to meet the target, or else the best there is."""
        lengths = [length for length in self.lengths if length >= at_least] or self.lengths[-1:]
        gains = np.zeros((len(maps), len(lengths), len(self.forecasts)))
        unmet = np.arange(len(maps))
        for start in range(0, len(lengths), RUNGS_AT_ONCE):
            rungs = slice(start, start + RUNGS_AT_ONCE)
            for codec, forecast in enumerate(self.forecasts):
                gains[unmet, rungs, codec] = forecast(maps[unmet], lengths[rungs])
            unmet = unmet[gains[unmet].max(axis=(1, 2)) < self.target_gain]
            if not unmet.size:
                break
        by_length = gains.max(axis=2)
        enough = np.full(len(maps), self.target_gain)
        enough[unmet] = EQUAL_GAIN * by_length[unmet].max(axis=1)
        rung = (by_length >= enough[:, None]).argmax(axis=1)
        chosen = gains[np.arange(len(maps)), rung]
        return Choices(chosen.argmax(axis=1), np.array(lengths)[rung], chosen.max(axis=1))

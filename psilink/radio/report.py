"""What `demodulate` says of a recording."""

from collections import Counter
from typing import Any

from shared.link.outcomes import Outcome
from shared.radio.header import NUMBERS
from shared.radio.receiver import Burst

MEASURES = "snr_db", "frequency_offset", "gain_db"


class BurstReport:
    def __init__(self) -> None:
        self.map_indices: list[int] = []  # of the maps that were taken. A gap of 16 or more is counted too short
        self.start_samples: list[int] = []
        self.unsure, self._index, self._sums = 0, -1, Counter[str]()

    def add(self, burst: Burst, outcome: str) -> None:
        number = burst.number - bool(burst.frame.step)  # a track's steps count from 1
        self._index += (number - self._index - 1) % NUMBERS + 1
        if outcome != Outcome.APPLIED:
            self.unsure += 1
            return
        self.map_indices.append(self._index)
        self.start_samples.append(burst.start_sample)
        self._sums.update({name: getattr(burst, name) for name in MEASURES})

    def summary(self, damaged: int) -> dict[str, Any]:
        count = len(self.map_indices)
        return {
            "version": 1,
            "maps": count,
            "missed_maps": self.map_indices[-1] - self.map_indices[0] + 1 - count,
            "unsure_bursts": self.unsure,
            "damaged_bursts": damaged,
            **{name: self._sums[name] / count for name in MEASURES},
            "map_indices": self.map_indices,
            "start_samples": self.start_samples,
        }

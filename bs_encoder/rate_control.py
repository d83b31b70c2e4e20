"""Choosing each map's codec and length from the link's statistics, never from its draw."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from shared.arrays import Floats, Integers

# The ladder is climbed a few rungs at a time, since longer lengths take more work to forecast. For
# a few maps the calls cost more than the work, so they start with a long stride.
STRIDE, FIRST_STRIDE_FOR_FEW, FEW_MAPS = 3, 18, 4
EQUAL_GAIN = 0.998  # within 0.01 dB, the shorter length is as good


class Forecaster(Protocol):
    """Both methods take maps [n] and R lengths, and give [n, R]."""

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats: ...

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """What the expected gains cannot pass, at less cost."""


class Choices(NamedTuple):
    """For each of n maps: the index of a codec, a length, and the gain expected of them."""

    codec: Integers
    length: Integers
    gain: Floats

    @classmethod
    def fixed(cls, count: int, length: int | Integers) -> "Choices":
        """The first codec, at a length that leaves nothing to expect."""
        return cls(np.zeros(count, int), np.broadcast_to(length, count), np.ones(count))


@dataclass(frozen=True)
class RateControl:
    codecs: Sequence[Forecaster]
    lengths: Sequence[int]  # ascending
    target_gain: float

    def choose(self, indices: Integers, at_least: int = 0) -> Choices:
        """For each map, the shortest length expected to meet the target, or else the best there is."""
        lengths = [length for length in self.lengths if length >= at_least] or self.lengths[-1:]
        gains = self._forecast(indices, lengths)
        by_length = gains.max(axis=2)
        best = by_length.max(axis=1)
        enough = np.where(best >= self.target_gain, self.target_gain, EQUAL_GAIN * best)
        rung = (by_length >= enough[:, None]).argmax(axis=1)
        chosen = gains[np.arange(len(indices)), rung]
        return Choices(chosen.argmax(axis=1), np.array(lengths)[rung], chosen.max(axis=1))

    def _forecast(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Expected gains [n, R, codecs], with -inf for those that could not change the choice."""
        gains = np.full((len(indices), len(lengths), len(self.codecs)), -np.inf)
        first = FIRST_STRIDE_FOR_FEW if len(indices) <= FEW_MAPS else STRIDE
        strides = list(itertools.pairwise([0, *range(first, len(lengths), STRIDE), len(lengths)]))
        unmet = np.arange(len(indices))
        # First only what could meet the target; then, for maps that nothing does, the rest.
        for floor, (start, stop) in itertools.product((self.target_gain, 0), strides):
            for index, codec in enumerate(self.codecs):
                rows = unmet[np.isinf(gains[unmet, start, index])]
                if floor:
                    rows = rows[codec.gain_limits(indices[rows], lengths[start:stop]).max(axis=1) >= floor]
                if rows.size:
                    gains[rows, start:stop, index] = codec.expected_gains(indices[rows], lengths[start:stop])
            unmet = unmet[gains[unmet, start:stop].max(axis=(1, 2)) < self.target_gain]
            if not unmet.size:
                break
        return gains

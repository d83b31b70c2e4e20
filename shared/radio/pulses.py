"""Root-raised-cosine pulses: shaping symbols, and reading them back through the matched filter."""

import math
from functools import lru_cache

import numpy as np

from shared.arrays import Complexes, Floats
from shared.errors import InputError

ROLL_OFF, HALF_SPAN_SYMBOLS = 0.5, 3
USUAL_SAMPLES_PER_SYMBOL, MAX_SAMPLES_PER_SYMBOL = 4, 64
TIMING_STEPS = 128  # in one symbol, at which the matched filter can be read
# The slope of the raised-cosine pulse, per symbol, from two symbols before its peak to two after.
PULSE_SLOPES = np.array([-0.1667, 0.7854, 0, -0.7854, 0.1667], np.float32)


def root_raised_cosine(times: Floats) -> Floats:
    """At times in symbols. It is cut off beyond `HALF_SPAN_SYMBOLS`."""
    t = times + 1e-7  # which steps past the formula's removable poles
    top = np.sin(math.pi * t * (1 - ROLL_OFF)) + 4 * ROLL_OFF * t * np.cos(math.pi * t * (1 + ROLL_OFF))
    return np.where(np.abs(times) <= HALF_SPAN_SYMBOLS, top / (math.pi * t * (1 - (4 * ROLL_OFF * t) ** 2)), 0)


class Pulse:
    """Its taps have unit energy, so a symbol comes out of the matched filter at its own size."""

    def __init__(self, samples_per_symbol: int) -> None:
        if not 2 <= samples_per_symbol <= MAX_SAMPLES_PER_SYMBOL:
            raise InputError(f"a symbol takes 2 to {MAX_SAMPLES_PER_SYMBOL} samples, not {samples_per_symbol}")
        self.samples_per_symbol, self.reach = samples_per_symbol, HALF_SPAN_SYMBOLS * samples_per_symbol
        self._offsets, self._steps = np.arange(-self.reach, self.reach + 1), TIMING_STEPS // samples_per_symbol
        delays = np.arange(self._steps)[:, None] / self._steps
        bank = root_raised_cosine((self._offsets - delays) / samples_per_symbol)
        self._bank = (bank / np.linalg.norm(bank[0])).astype(np.complex64)  # [steps, taps], each a little later
        self.taps = self._bank[0]

    def shape(self, symbols: Complexes) -> Complexes:
        """[n] -> samples [(n - 1) * samples_per_symbol + 1 + 2 * reach], in which the first peaks at `reach`."""
        impulses = np.zeros((len(symbols) - 1) * self.samples_per_symbol + 1, np.complex64)
        impulses[:: self.samples_per_symbol] = symbols
        return np.convolve(impulses, self.taps)

    def filter(self, samples: Complexes) -> Complexes:
        """The matched filter at every sample but the first and the last `reach`."""
        return np.convolve(samples, self.taps, "valid")

    def read(self, samples: Complexes, times: Floats) -> Complexes:
        """The matched filter at times [n] that count in samples, and may lie between them."""
        whole, step = np.divmod(np.rint(times * self._steps).astype(int), self._steps)
        read: Complexes = np.vecdot(self._bank[step], samples.take(whole[:, None] + self._offsets, mode="clip"))
        return read


pulse_of = lru_cache(maxsize=4)(Pulse)

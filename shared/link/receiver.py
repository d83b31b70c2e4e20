"""The link's receiver, which hands a decoder equalised symbols and their reliabilities."""

import numpy as np

from shared.arrays import Floats


def mmse_equaliser(fading: Floats, noise_power: Floats | float) -> tuple[Floats, Floats]:
    """For fading amplitudes |h|: the factor |h| / (|h|^2 + N0), and the reliability |h|^2 / (|h|^2 + N0)."""
    power = fading**2
    total = power + noise_power
    return fading / total, power / total


def combine_repeats(received: Floats, reliability: Floats, period: int) -> tuple[Floats, Floats]:
    """Maximum-ratio combining of a frame [k] that repeats every `period` symbols -> two of [period].

    The result is what the receiver would hand over after one use of a better channel. A symbol that
    was never sent has reliability 0.
    """
    slot = np.arange(len(received)) % period
    over_noise = 1 / (1 + 1e-6 - reliability.astype(float))
    snr = np.bincount(slot, reliability * over_noise, period)
    matched = np.bincount(slot, received * over_noise, period)
    return (matched / (1 + snr)).astype(np.float32), (snr / (1 + snr)).astype(np.float32)

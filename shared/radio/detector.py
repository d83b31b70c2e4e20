"""Finding preambles in a stream of samples, whatever their gain."""

from typing import NamedTuple

import numpy as np

from shared.arrays import Complexes
from shared.radio.burst import PREAMBLE
from shared.radio.pulses import Pulse

# Of the energy in nine symbols, the share that lies along the preamble. Noise passes about once in 2,000 symbols.
LEAST_MATCH = 0.66


class Candidate(NamedTuple):
    time: float  # of the peak of the preamble's first symbol, in samples
    match: float


def find_preambles(samples: Complexes, pulse: Pulse) -> tuple[list[Candidate], int]:
    """The peaks of the normalised correlation, and how many of the first samples need not be searched again."""
    spacing = pulse.samples_per_symbol
    stride = max(each for each in range(1, spacing // 2 + 1) if spacing % each == 0)  # about half a symbol
    apart = spacing // stride
    count = (len(samples) - 2 * pulse.reach - 1) // stride + 1 - (len(PREAMBLE) - 1) * apart
    if count < 3:
        return [], 0
    filtered = np.ascontiguousarray(pulse.filter(samples)[::stride])
    with np.errstate(all="ignore"):  # silence has no energy to divide by
        powers = np.square(np.abs(filtered))
        sums, energies = filtered[:count].copy(), powers[:count].copy()
        for place, symbol in enumerate(PREAMBLE[1:].conj(), start=1):
            sums += symbol * filtered[place * apart :][:count]
            energies += powers[place * apart :][:count]
        matches = np.square(np.abs(sums)) / (len(PREAMBLE) * energies)
    found = []
    # Between two points of the search, a preamble matches less. So the threshold is put on a parabola's peak.
    for at in (np.flatnonzero(matches[1:-1] > 0.85 * LEAST_MATCH) + 1).tolist():
        before, here, after = matches[at - 1 : at + 2].tolist()
        if before < here >= after:
            offset = (after - before) / (2 * (2 * here - before - after))
            if (match := here + (after - before) * offset / 4) > LEAST_MATCH:
                found.append(Candidate(pulse.reach + (at + offset) * stride, match))
    return found, (count - 2) * stride

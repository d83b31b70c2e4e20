"""What the encoder's network is told of a fit: how good it is, and what would make it hard to receive."""

import math

import numpy as np

from psi_codecs.compiled import Complexes2, Floats1, Floats2, Floats3, kernel, single
from shared.arrays import Floats

FEATURES = 11
FAR_APART_RAD = 8.0


@kernel
def features_of(
    amplitude: Floats2, plane: Floats3, curvature: Floats2, field: Complexes2, agreement: Floats1, limits: Floats1
) -> Floats:
    """The arrays of a `Fit`, and the sharpest quadratic terms [3] that a decoder looks for -> [N, FEATURES]."""
    count, beams = amplitude.shape
    features = np.empty((count, FEATURES), np.float32)
    for index in range(count):
        total = amplitude[index] @ amplitude[index]
        weakest, next_weakest, strongest, mean = math.inf, math.inf, -math.inf, 0.0  # logarithms of shares of the power
        gap_rad = FAR_APART_RAD  # beams under a beamwidth (1.8 rad rms) apart are hard to tell apart
        for beam in range(beams):
            share = math.log(amplitude[index, beam] * amplitude[index, beam] / total + 1e-4)
            weakest, next_weakest = min(weakest, share), min(next_weakest, max(weakest, share))
            strongest, mean = max(strongest, share), mean + share / beams
            for other in range(beam):
                one, two = plane[index, beam], plane[index, other]
                gap_rad = min(gap_rad, math.hypot(one[1] - two[1], one[2] - two[2]))
        firmness = single(0)  # weak spots flip with any noise
        for at in range(field.shape[1]):
            power = field[index, at].real * field[index, at].real + field[index, at].imag * field[index, at].imag
            firmness += np.sqrt(power / (power + single(0.1) * total))
        quadratic, cubic = 0.0, 0.0
        for term in range(3):
            quadratic = max(quadratic, abs(curvature[index, term]) / (limits[term] + 0.5))
        for term in range(3, curvature.shape[1]):
            cubic += abs(curvature[index, term])
        row = features[index]
        row[0], row[1], row[2] = 1, 2 * agreement[index] - 1, math.log(1.002 - agreement[index]) / 2 + 1
        row[3], row[4], row[5], row[6] = weakest / 2 + 1, min(next_weakest, strongest) / 2 + 1, strongest, mean / 2 + 1
        row[7], row[8] = math.log(gap_rad + 0.2) - 1, 10 * (0.93 - firmness / field.shape[1])
        row[9], row[10] = min(quadratic, 2), min(cubic, 4) / 2
    return features

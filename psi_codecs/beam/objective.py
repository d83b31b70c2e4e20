"""What a fit of beams minimises, linearised at each element for a Gauss-Newton step.

Only the phase counts. Least squares on exp(j theta) would waste beams on flattening |f|, which no surface sees.
"""

import math

import numpy as np

from psi_codecs.compiled import cos_sin, kernel_part, single, tanh
from shared.arrays import Complexes, Floats

NULL_POWER = 0.05  # below this power, the sum's phase is too fragile to count in full
SIGN_SHARPNESS = 5.0
NO_ARCS = np.zeros((1, 0), np.float32)  # in place of `half_arcs_rad` [N, n], for the error in phase


@kernel_part
def linearised_error(real: Floats, imag: Floats, target: Complexes, half_arcs_rad: Floats) -> Floats:
    """A field's parts and the target, all [n] -> [3, n]: the sensitivity's two parts, and the residual.

    A change df in the field takes Re(sensitivity * df) off the residual. The objective is `_margin_error` if the
    states' arcs [n] are given, and `_phase_error` if that array is empty.
    """
    result = np.empty((3, len(real)), np.float32)
    if len(half_arcs_rad):
        for at in range(len(real)):
            error = _margin_error(real[at], imag[at], target[at].real, target[at].imag, half_arcs_rad[at])
            result[0, at], result[1, at], result[2, at] = error
    else:
        for at in range(len(real)):
            error = _phase_error(real[at], imag[at], target[at].real, target[at].imag)
            result[0, at], result[1, at], result[2, at] = error
    return result


@kernel_part
def _phase_error(real: single, imag: single, cos: single, sin: single) -> tuple[single, single, single]:
    """The objective sum of w^2 sin^2(theta - angle(f)), where w^2 = |f|^2 / (|f|^2 + NULL_POWER)."""
    power = real * real + imag * imag
    weight = single(1) / np.sqrt(power + single(NULL_POWER))
    scale = weight / (np.sqrt(power) + single(1e-9))
    return -imag * scale, -real * scale, (sin * real - cos * imag) * weight


@kernel_part
def _margin_error(
    real: single, imag: single, cos: single, sin: single, half_arc_rad: single
) -> tuple[single, single, single]:
    """A logistic loss on m, the distance of f inside its state's nearest boundary.

    The step is that of iteratively reweighted least squares for tanh(SIGN_SHARPNESS * m) = 1. A 1-bit map is
    real, so each of its beams has a mirror image, and one of each pair is enough to match its signs.
    """
    tilt_rad = abs(single(math.pi / 2) - half_arc_rad)
    tilt_cos, tilt_sin = cos_sin(-tilt_rad if imag * cos < real * sin else tilt_rad)
    inward_real, inward_imag = cos * tilt_cos + sin * tilt_sin, cos * tilt_sin - sin * tilt_cos  # the boundary's normal
    level = tanh(single(SIGN_SHARPNESS) * (real * inward_real - imag * inward_imag))
    weight = np.sqrt(single(1.02) - level * level)
    scale = single(SIGN_SHARPNESS) * weight
    return inward_real * scale, inward_imag * scale, (single(1) - level) * weight

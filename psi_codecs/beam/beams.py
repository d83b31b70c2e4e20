"""A few beams, as the model of a map. The phase at the element (y, x) is that of the field

    f(y, x) = exp(j c(y, x)) * sum over l of a_l exp(j (phi_l + u_l y + v_l x))

Beam l has the amplitude a_l, the phase phi_l and the slopes u_l and v_l. The curvature c is a cubic polynomial that
all beams share, and is zero in the far field.
"""

from dataclasses import dataclass

import numpy as np

from shared.arrays import Complexes, Flags, Floats, Integers


def phasors(angles_rad: Floats) -> Complexes:
    """exp(j * angles) in single precision, several times faster than NumPy's complex exp."""
    result = np.empty(angles_rad.shape, np.complex64)
    result.real, result.imag = np.cos(angles_rad), np.sin(angles_rad)
    return result


@dataclass(slots=True)
class Beams:
    """L beams for each of N maps. Phase coefficients are those of `Aperture.basis`."""

    amplitude: Floats  # [N, L]
    plane: Floats  # [N, L, 3]: phase, slope along y, slope along x
    curvature: Floats  # [N, 7]: the quadratic and cubic phase that all of a map's beams share

    def __getitem__(self, indices: Integers | Flags | slice) -> "Beams":
        return Beams(self.amplitude[indices], self.plane[indices], self.curvature[indices])

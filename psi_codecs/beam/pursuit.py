"""One round of Newtonised orthogonal matching pursuit: what a fit misses, a beam placed there, and all refined."""

import numpy as np

from psi_codecs.beam.aperture import CURVATURE_TERMS
from psi_codecs.beam.fields import add_wave, curvature_phases
from psi_codecs.beam.objective import SIGN_SHARPNESS, linearised_error
from psi_codecs.compiled import Complexes2, Floats2, Floats3, cos_sin, kernel, kernel_part, single, tanh
from shared.arrays import Complexes, Floats

DAMPING = 0.05
MAX_TURN_RAD = 0.7
MIN_AMPLITUDE = 0.01
FIRST_GUESS_GAIN = 1.2  # a new beam's amplitude over its correlation, since taking the phase alone weakens it


@kernel
def missed_part(
    target: Complexes2, field: Complexes2, made: Complexes2, curvature: Floats2, basis: Floats2, is_one_bit: bool
) -> Complexes:
    """What is left of the maps once the fit, with the harmonics of its rounding, is projected out, and then flattened.

    `target`, `field`, `made` (the responses that the field rounds to) and the result are [N, M].
    """
    count, elements = target.shape
    missed = np.empty((count, elements), np.complex64)
    real, imag = np.empty(elements, np.float32), np.empty(elements, np.float32)
    for index in range(count):
        overlap, power = single(0), single(1e-6)
        for at in range(elements):
            value, rounded, wanted = field[index, at], made[index, at], target[index, at]
            size = np.sqrt(value.real * value.real + value.imag * value.imag)
            trust = size / (size + single(0.1))
            soft_sign = tanh(single(SIGN_SHARPNESS) * value.real) * abs(wanted.real)  # 0 at a dead element
            real[at], imag[at] = (soft_sign, single(0)) if is_one_bit else (trust * rounded.real, trust * rounded.imag)
            overlap += real[at] * wanted.real + imag[at] * wanted.imag
            power += real[at] * real[at] + imag[at] * imag[at]
        share, curved_rad = overlap / power, curvature_phases(curvature[index], basis)
        for at in range(elements):
            cos, sin = cos_sin(curved_rad[at])
            left = complex(target[index, at].real - share * real[at], target[index, at].imag - share * imag[at])
            missed[index, at] = left * complex(cos, -sin)
    return missed


@kernel
def with_beam(
    amplitude: Floats2, plane: Floats3, slopes: Floats2, missed: Complexes2, basis: Floats2, live_elements: int
) -> tuple[Floats, Floats, Floats]:
    """Amplitudes [N, L] and planes [N, L, 3], with one more beam at `slopes` [N, 2] that matches `missed` [N, M].

    Also returns each new beam's power over that of a mean bin [N].
    """
    count, old = amplitude.shape
    amplitudes, planes = np.empty((count, old + 1), np.float32), np.empty((count, old + 1, 3), np.float32)
    significance = np.empty(count, np.float32)
    for index in range(count):
        for beam in range(old):
            amplitudes[index, beam] = amplitude[index, beam]
            for term in range(3):
                planes[index, beam, term] = plane[index, beam, term]
        down, across, real, imag, power = slopes[index, 0], slopes[index, 1], single(0), single(0), single(1e-6)
        for at in range(missed.shape[1]):
            value, (cos, sin) = missed[index, at], cos_sin(down * basis[1, at] + across * basis[2, at])
            real += value.real * cos + value.imag * sin
            imag += value.imag * cos - value.real * sin
            power += value.real * value.real + value.imag * value.imag
        amplitudes[index, old] = FIRST_GUESS_GAIN * np.hypot(real, imag) / live_elements + 1e-3
        planes[index, old, 0], planes[index, old, 1], planes[index, old, 2] = np.arctan2(imag, real), down, across
        significance[index] = (real * real + imag * imag) / power
    return amplitudes, planes, significance


@kernel_part
def _gauss_newton_step(
    amplitude: Floats,
    plane: Floats,
    curvature: Floats,
    target: Complexes,
    basis: Floats,
    half_arcs_rad: Floats,
    curved: bool,
) -> None:
    """One damped step, in place, for one map's amplitudes [L], planes [L, 3] and curvature [7]."""
    beams, elements = len(amplitude), len(target)
    unknowns = 4 * beams + (CURVATURE_TERMS if curved else 0)
    rows = np.zeros((unknowns + 1, elements), np.float32)  # the Jacobian's, four a beam, and last the residual
    real, imag = np.zeros(elements, np.float32), np.zeros(elements, np.float32)
    curved_rad, norm = curvature_phases(curvature, basis), np.sqrt(amplitude @ amplitude)
    for beam in range(beams):
        size = amplitude[beam] = amplitude[beam] / norm
        cos, sin = rows[4 * beam], rows[4 * beam + 1]
        add_wave(cos, sin, single(1), plane[beam], curved_rad, basis)
        for at in range(elements):
            real[at] += size * cos[at]
            imag[at] += size * sin[at]
    error = linearised_error(real, imag, target, half_arcs_rad)
    # Phases and slopes are solved for times their beam's amplitude, so that all rows weigh alike.
    for beam in range(beams):
        cos, sin = rows[4 * beam], rows[4 * beam + 1]
        for at in range(elements):
            cos[at], sin[at] = (
                cos[at] * error[0, at] - sin[at] * error[1, at],
                -cos[at] * error[1, at] - sin[at] * error[0, at],
            )
        for term in range(1, 3):
            row = rows[4 * beam + 1 + term]
            for at in range(elements):
                row[at] = sin[at] * basis[term, at]
    for term in range(unknowns - 4 * beams):
        row = rows[4 * beams + term]
        for at in range(elements):
            row[at] = -(real[at] * error[1, at] + imag[at] * error[0, at]) * basis[3 + term, at]
    for at in range(elements):
        rows[unknowns, at] = error[2, at]
    change = _damped_solution(rows @ rows.T, single(DAMPING * elements))
    for beam in range(beams):
        amplitude[beam] = max(amplitude[beam] + change[4 * beam], MIN_AMPLITUDE)
        for term in range(3):
            plane[beam, term] += min(max(change[4 * beam + 1 + term] / amplitude[beam], -MAX_TURN_RAD), MAX_TURN_RAD)
    for term in range(unknowns - 4 * beams):
        curvature[term] += change[4 * beams + term]


@kernel_part
def _damped_solution(products: Floats, damping: np.float32) -> Floats:
    """Solve (J J' + damping I) x = J r in place, by Gaussian elimination, from the `products` of the rows [J; r].

    The matrix is positive definite, and so needs no pivoting. LAPACK's solver would take seconds longer to compile.
    """
    unknowns = len(products) - 1
    for pivot in range(unknowns):
        products[pivot, pivot] += damping
        for row in range(pivot + 1, unknowns):
            factor = products[pivot, row] / products[pivot, pivot]
            above, below = products[pivot, row:], products[row, row:]
            for at in range(len(below)):
                below[at] -= factor * above[at]
    solution = np.empty(unknowns, np.float32)
    for row in range(unknowns - 1, -1, -1):
        rest = products[row, unknowns]
        for col in range(row + 1, unknowns):
            rest -= products[row, col] * solution[col]
        solution[row] = rest / products[row, row]
    return solution


@kernel
def refined(
    amplitude: Floats2,
    plane: Floats3,
    curvature: Floats2,
    target: Complexes2,
    basis: Floats2,
    half_arcs_rad: Floats2,
    curved: bool,
    steps: int,
) -> tuple[Floats, Floats, Floats]:
    """The three arrays of `Beams`, after so many steps on the n elements of `target` [N, n] and `basis` [10, n].

    `half_arcs_rad` is [N, n], or `NO_ARCS`.
    """
    amplitudes, planes, curvatures = amplitude.copy(), plane.copy(), curvature.copy()
    for index in range(len(target)):
        arcs_rad = half_arcs_rad[index % len(half_arcs_rad)]
        for _ in range(steps):
            _gauss_newton_step(
                amplitudes[index], planes[index], curvatures[index], target[index], basis, arcs_rad, curved
            )
    return amplitudes, planes, curvatures

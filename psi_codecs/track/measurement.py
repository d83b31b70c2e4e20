"""The base station's measurement update: an iterated extended Kalman filter, in information form, on a whole map."""

import numpy as np

from psi_codecs.beam.fields import add_wave, curvature_phases
from psi_codecs.beam.objective import linearised_error
from psi_codecs.compiled import Complexes1, Floats1, Floats2, cos_sin, kernel, kernel_part, single
from psi_codecs.track.state import AMPLITUDE, COMMON_TOKENS, PHASE, SLOPE_Y, SLOTS, VALUES, Estimate
from shared.arrays import Complexes, Floats

ITERATIONS = 2
LEAST_ERROR_POWER = 0.02  # of an element's residual
AMPLITUDE_RIDGE = 50.0  # keeps two beams from growing while they all but cancel


def measured(estimate: Estimate, target: Complexes, basis: Floats, half_arcs_rad: Floats, curved: bool) -> Estimate:
    """After a map's responses [n] at the elements of `basis` [10, n], on the objective of `beam.objective`."""
    return Estimate(
        *_measured(estimate.mean, np.ascontiguousarray(estimate.covariance), target, basis, half_arcs_rad, curved)
    )


@kernel_part
def _waves(mean: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The real and imaginary parts of each beam at unit amplitude [L, 2, n], and of their sum [2, n]."""
    beams, elements = len(mean) - COMMON_TOKENS, basis.shape[1]
    waves, field = np.zeros((beams, 2, elements), np.float32), np.zeros((2, elements), np.float32)
    curved_rad = curvature_phases(mean[:COMMON_TOKENS, :VALUES].flatten()[1:], basis)
    for beam in range(beams):
        token = mean[COMMON_TOKENS + beam]
        add_wave(waves[beam, 0], waves[beam, 1], single(1), token[PHASE:VALUES], curved_rad, basis)
        for part in range(2):
            for at in range(elements):
                field[part, at] += token[AMPLITUDE] * waves[beam, part, at]
    return waves, field


@kernel_part
def _cancelling(mean: Floats, basis: Floats) -> Floats:
    """[L, 2]: the gradient, in each complex amplitude, of the beams' power over that of the field."""
    waves, field = _waves(mean, basis)
    gradient, beams_power, field_power = np.empty((len(waves), 2)), 0.0, 1e-6
    for beam in range(len(waves)):
        amplitude, (real, imag) = mean[COMMON_TOKENS + beam, AMPLITUDE], (waves[beam, 0], waves[beam, 1])
        gradient[beam, 0] = (real @ field[0] + imag @ field[1]) / len(real)
        gradient[beam, 1] = (real @ field[1] - imag @ field[0]) / len(real)
        beams_power, field_power = beams_power + amplitude * amplitude, field_power + amplitude * gradient[beam, 0]
    for beam in range(len(waves)):
        gradient[beam, 0] = mean[COMMON_TOKENS + beam, AMPLITUDE] - gradient[beam, 0] * beams_power / field_power
        gradient[beam, 1] *= -beams_power / field_power
    return gradient


@kernel_part
def _linearised(
    mean: Floats, prior: Floats, target: Complexes, basis: Floats, half_arcs_rad: Floats, curved: bool
) -> Floats:
    """[4T + 1, n]: the Jacobian at `mean`, then the residual. Amplitudes' errors are in the frame of `prior`."""
    waves, field = _waves(mean, basis)
    error = linearised_error(field[0], field[1], target, half_arcs_rad)
    rows = np.zeros((VALUES * len(mean) + 1, len(target)), np.float32)
    for token in range(COMMON_TOKENS, len(mean)):
        wave, own, amplitude = waves[token - COMMON_TOKENS], rows[VALUES * token :], mean[token, AMPLITUDE]
        cos, sin = cos_sin(prior[token, PHASE] - mean[token, PHASE])
        for at in range(len(target)):
            real = wave[0, at] * error[0, at] - wave[1, at] * error[1, at]
            imag = wave[0, at] * error[1, at] + wave[1, at] * error[0, at]
            own[AMPLITUDE, at], own[PHASE, at] = real * cos - imag * sin, -real * sin - imag * cos
            own[SLOPE_Y, at], own[SLOPE_Y + 1, at] = -amplitude * imag * basis[1, at], -amplitude * imag * basis[2, at]
    for row in range(1, COMMON_TOKENS * VALUES if curved else 0):
        for at in range(len(target)):
            rows[row, at] = -(field[0, at] * error[1, at] + field[1, at] * error[0, at]) * basis[2 + row, at]
    for at in range(len(target)):
        rows[-1, at] = error[2, at]
    return rows


@kernel_part
def _shifted(mean: Floats, shift: Floats) -> Floats:
    """[T, 8] and [8T]. A beam's first two shifts are those of its complex amplitude, along and across it."""
    result = np.empty(mean.shape, np.float32)
    for token in range(len(mean)):
        for slot in range(SLOTS):
            result[token, slot] = mean[token, slot] + shift[SLOTS * token + slot]
        if token >= COMMON_TOKENS:
            along, across = result[token, AMPLITUDE], shift[SLOTS * token + PHASE]
            result[token, PHASE] = (mean[token, PHASE] + np.arctan2(across, along) + np.pi) % (2 * np.pi) - np.pi
            result[token, AMPLITUDE] = np.hypot(along, across)
    return result


@kernel
def _measured(
    prior: Floats2, covariance: Floats2, target: Complexes1, basis: Floats2, half_arcs_rad: Floats1, curved: bool
) -> tuple[Floats, Floats]:
    """With H the information in the map about the 4T values, and P their covariance, each pass solves with I + H P."""
    count, size = VALUES * len(prior), prior.size
    places = [row // VALUES * SLOTS + row % VALUES for row in range(count)]  # of the values in the state
    of_values, among_values = np.empty((count, size)), np.empty((count, count))
    for row in range(count):
        for col in range(size):
            of_values[row, col] = covariance[places[row], col]
        for col in range(count):
            among_values[row, col] = covariance[places[row], places[col]]
    mean, shift = prior.copy(), np.zeros(size)
    excess = _cancelling(mean, basis)
    information, pull = np.empty((count, count)), np.empty(count)
    for _ in range(ITERATIONS):
        rows = _linearised(mean, prior, target, basis, half_arcs_rad, curved)
        products = rows @ rows.T
        weight = 1 / max(products[count, count] / len(target), LEAST_ERROR_POWER)
        for row in range(count):
            pull[row] = weight * products[row, count]
            for col in range(count):
                information[row, col] = weight * products[row, col]
                pull[row] += information[row, col] * shift[places[col]]
            if row >= COMMON_TOKENS * VALUES and row % VALUES <= PHASE:
                information[row, row] += AMPLITUDE_RIDGE
                pull[row] -= AMPLITUDE_RIDGE * excess[row // VALUES - COMMON_TOKENS, row % VALUES]
        system = information @ among_values
        for row in range(count):
            system[row, row] += 1
        solver = np.linalg.inv(system).copy()
        shift = (solver @ pull) @ of_values
        mean = _shifted(prior, shift)
    learnt, posterior = of_values.T @ (solver @ information @ of_values), np.empty((size, size), np.float32)
    for row in range(size):
        for col in range(size):
            posterior[row, col] = (
                covariance[row, col] + covariance[col, row] - learnt[row, col] - learnt[col, row]
            ) / 2
    return mean, posterior

"""Fitting a few beams to a map, by Newtonised orthogonal matching pursuit (NOMP) on the phase error.

The model of the map theta, at the element (y, x), is the phase of

    f(y, x) = exp(j c(y, x)) * sum over l of a_l exp(j (phi_l + u_l y + v_l x))

Beam l has the amplitude a_l, the phase phi_l and the slopes u_l and v_l. The curvature c is a cubic
polynomial that all beams share, and is zero in the far field. Each new beam starts at the peak of an
oversampled DFT of what the fit misses. Damped Gauss-Newton steps then refine all beams together.

The steps minimise the error in phase alone. Least squares on exp(j theta) would waste beams on
flattening |f|, which no surface sees.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psi_codecs.beam.aperture import CURVATURE_TERMS, Aperture, aperture_of, aperture_on
from shared.arrays import Complexes, Flags, Floats, Integers, States
from shared.scores import gains
from shared.surface import Surface

OVERSAMPLING = 2
NULL_POWER = 0.05  # below this power, the sum's phase is too fragile to count in full
SIGN_SHARPNESS = 5.0
DAMPING = 0.05
MAX_TURN_RAD = 0.7
MIN_CURVATURE_ADVANTAGE = 0.015  # the agreement that a curved fit must gain over a flat one to be worth sending
FITTED_ELEMENTS = 2048  # a scattered sample of a larger surface fixes a few beams as well as all of it


def phasors(angles_rad: Floats) -> Complexes:
    """exp(j * angles) in single precision, several times faster than NumPy's complex exp."""
    result = np.empty(angles_rad.shape, np.complex64)
    result.real, result.imag = np.cos(angles_rad), np.sin(angles_rad)
    return result


@dataclass(frozen=True)
class Beams:
    """L beams for each of N maps. Phase coefficients are those of `Aperture.basis`."""

    amplitude: Floats  # [N, L]
    plane: Floats  # [N, L, 3]: phase, slope along y, slope along x
    curvature: Floats  # [N, 7]: the quadratic and cubic phase that all of a map's beams share

    def __getitem__(self, indices: Integers | Flags) -> "Beams":
        return Beams(self.amplitude[indices], self.plane[indices], self.curvature[indices])

    def waves(self, basis: Floats) -> Complexes:
        """Each beam at unit amplitude, at the n elements of `basis` [10, n] -> [N, L, n]."""
        return phasors(self.plane @ basis[:3] + self.curvature[:, None] @ basis[3:])

    def field(self, basis: Floats) -> Complexes:
        """The beams' sum at the n elements of `basis` [10, n] -> [N, n]."""
        return _weighted_sum(self.amplitude, self.waves(basis))


@dataclass(frozen=True)
class Fit:
    """Maps, and the beams fitted to them so far."""

    surface: Surface
    states: States  # [N, M]
    target: Complexes  # [N, M]: their responses
    beams: Beams
    curved: bool = False
    significance: Floats | None = None  # [N]: the newest beam's power over that of a mean bin

    @classmethod
    def empty(cls, states: States, surface: Surface) -> "Fit":
        """No beams yet, for maps [N, H, W]."""
        count = len(states)
        flat = states.reshape(count, -1)
        return cls(
            surface,
            flat,
            surface.live_phasors(flat),
            Beams(*(np.zeros((count, *shape), np.float32) for shape in ([0], [0, 3], [CURVATURE_TERMS]))),
        )

    def __getitem__(self, indices: Integers | Flags) -> "Fit":
        significance = None if self.significance is None else self.significance[indices]
        return Fit(
            self.surface, self.states[indices], self.target[indices], self.beams[indices], self.curved, significance
        )

    @cached_property
    def field(self) -> Complexes:
        """[N, M]"""
        return self.beams.field(aperture_on(self.surface.grid).basis)

    @cached_property
    def made(self) -> Complexes:
        """[N, M]: the responses of the states that the beams round to."""
        return self.surface.live_phasors(self.surface.snapped(self.surface.nearest_states(np.angle(self.field))))

    @cached_property
    def agreement(self) -> Floats:
        """[N]: the mean cosine of the error in the rounded states. Its square is the gain."""
        if self.surface.board:  # where errors do not weigh alike
            maps = self.states, self.surface.nearest_states(np.angle(self.field))
            wanted, made = (each.reshape(-1, *self.surface.shape) for each in maps)
            return np.sqrt(gains(wanted, made, self.surface))
        agreement: Floats = np.vecdot(self.made, self.target).real / self.surface.live_elements
        return agreement

    def with_curvature(self) -> "Fit":
        """An empty fit that starts from an estimate of each map's curvature, and goes on refining it."""
        beams = Beams(self.beams.amplitude, self.beams.plane, _estimate_curvature(self.target, self.surface))
        return Fit(self.surface, self.states, self.target, beams, curved=True)

    def with_another_beam(self) -> "Fit":
        """Add the strongest beam in what the fit misses, then refine all beams together."""
        aperture, beams = aperture_on(self.surface.grid), self.beams
        missed = self._missed() if beams.amplitude.size else self.target
        if self.curved:
            missed = missed * phasors(-beams.curvature[:, None] @ aperture.basis[3:])[:, 0]
        slopes = strongest_slopes(missed[:, None], aperture)
        peak = np.vecdot(phasors(slopes[:, None] @ aperture.basis[1:3])[:, 0], missed)
        strength = np.abs(peak)
        beams = Beams(
            np.column_stack([beams.amplitude, strength * (1.2 / self.surface.live_elements) + 1e-3]),
            np.concatenate([beams.plane, np.column_stack([np.angle(peak), slopes])[:, None]], axis=1),
            beams.curvature,
        )
        sample = aperture.scattered(FITTED_ELEMENTS, self.surface.live)
        target, basis = self.target[:, sample], aperture.basis[:, sample]
        # With few states, all that counts is to stay clear of the nearest boundary between them.
        depth, beam_count = self.surface.depth, beams.amplitude.shape[1]
        by_margin = depth == 1 or (depth == 2 and beam_count > 3)
        half_arcs_rad = self.surface.half_arcs_rad(self.states[:, sample], sample) if by_margin else None
        for _ in range(2 if beam_count > 1 and depth > 2 else 3):
            beams = _refine(beams, target, basis, half_arcs_rad, self.curved)
        significance = strength**2 / (np.vecdot(missed, missed).real + 1e-6)
        return Fit(self.surface, self.states, self.target, beams, self.curved, significance)

    def _missed(self) -> Complexes:
        """What is left of the maps once the fit, with the harmonics of its rounding, is projected out."""
        if self.surface.bits == 1:
            made = np.tanh(SIGN_SHARPNESS * self.field.real).astype(np.complex64) * (self.target != 0)
        else:
            size = np.abs(self.field)
            made = self.made * (size / (size + 0.1))
        share = np.vecdot(made, self.target).real / (np.vecdot(made, made).real + 1e-6)
        missed: Complexes = self.target - share[:, None] * made
        return missed


def _weighted_sum(amplitude: Floats, waves: Complexes) -> Complexes:
    return (amplitude[:, None] @ waves.view(np.float32))[:, 0].view(np.complex64)


def strongest_slopes(values: Complexes, aperture: Aperture) -> Floats:
    """The slopes [N, 2] at the peak of the oversampled spectrum of `values` [N, n, M], summed over n."""
    slopes, maps = aperture.slope_grid(OVERSAMPLING), values.reshape(*values.shape[:2], *aperture.shape)
    if aperture.grid.places is None:
        bins = _strongest_bins(maps, [len(axis) for axis in slopes])
    else:  # a non-uniform DFT
        each_axis = zip(slopes, aperture.places, strict=True)
        down, across = (phasors(-math.tau * np.outer(np.fft.fftfreq(len(x)), places)) for x, places in each_axis)
        bins = _peak(np.abs(down @ maps @ across.T).sum(axis=1))
    return np.stack([axis[at] for axis, at in zip(slopes, bins, strict=True)], 1, dtype=np.float32)


def _strongest_bins(values: Complexes, sizes: list[int]) -> tuple[Integers, ...]:
    """The row and column [N] of the peak in the zero-padded 2-D DFT of `values` [N, n, H, W], summed over n."""
    # NumPy's FFT is several times faster on input that is padded already, and stays in single
    # precision only if it has a factor to scale by.
    rows, cols = values.shape[2:]
    padded: NDArray[Any] = np.zeros((*values.shape[:2], *sizes), np.complex64)
    padded[..., :rows, :cols] = values
    np.fft.fft(padded[..., :cols], axis=2, norm="forward", out=padded[..., :cols])
    return _peak(np.abs(np.fft.fft(padded, norm="forward", out=padded)).sum(axis=1))


def _peak(spectra: Floats) -> tuple[Integers, ...]:
    """[N, A, B] -> a row and a column [N]. Of equal peaks, such as a 1-bit map's mirror pair, the first."""
    flat = spectra.reshape(len(spectra), -1)
    return np.unravel_index((flat >= 0.9999 * flat.max(axis=1, keepdims=True)).argmax(axis=1), spectra.shape[1:])


def _estimate_curvature(target: Complexes, surface: Surface) -> Floats:
    """A curvature [N, 7] with no cubic terms.

    This is the high-order ambiguity function: a chirp times its own shifted conjugate is a plane wave,
    whose slopes give the curvature.
    """
    grids = target.reshape(-1, *surface.shape)
    own, cross = np.zeros((2, 2, len(grids)))
    lags = [side // 3 if side > 3 else 0 for side in surface.shape]
    for axis, lag in enumerate(lags):
        if not lag:
            continue
        along = grids.swapaxes(1, 1 + axis)
        sizes = [OVERSAMPLING * side if side > 1 else 1 for side in along.shape[1:]]
        bins = _strongest_bins((along[:, lag:] * along[:, :-lag].conj())[:, None], sizes)
        slopes = [math.tau * np.fft.fftfreq(size)[at] for size, at in zip(sizes, bins, strict=True)]
        # A 1-bit map cannot tell a chirp from its conjugate; a focus curves the same way on both axes.
        sign = np.copysign(1, slopes[0]) if surface.bits == 1 else 1
        own[axis], cross[axis] = sign * slopes[0] / (2 * lag), sign * slopes[1]
    per_element = np.column_stack([*own, cross.sum(axis=0) / max(sum(lags), 1)])
    quadratic: Floats = (per_element * aperture_of(surface.shape).curvature_scale).astype(np.float32)
    return np.pad(quadratic, [(0, 0), (0, CURVATURE_TERMS - 3)])


def fit_error(field: Complexes, target: Complexes, half_arcs_rad: Floats | float | None) -> tuple[Complexes, Floats]:
    """The sensitivity and residual of one of the two objectives below: given the states' arcs, the second."""
    return _phase_error(field, target) if half_arcs_rad is None else _margin_error(field, target, half_arcs_rad)


def _phase_error(field: Complexes, target: Complexes) -> tuple[Complexes, Floats]:
    """The objective sum of w^2 sin^2(theta - angle(f)), where w^2 = |f|^2 / (|f|^2 + NULL_POWER).

    Both [N, n] -> its sensitivity and residual [N, n]: a change df takes Re(sensitivity * df) off the residual.
    """
    size = np.abs(field) + 1e-9
    turned_back = field.conj() / np.sqrt(size**2 + NULL_POWER)
    return turned_back * (-1j / size), (target * turned_back).imag


def _margin_error(field: Complexes, target: Complexes, half_arcs_rad: Floats | float) -> tuple[Complexes, Floats]:
    """As `_phase_error`, for a logistic loss on m, the distance of f inside its state's nearest boundary.

    The step is that of iteratively reweighted least squares for tanh(SIGN_SHARPNESS * m) = 1. A 1-bit map is
    real, so each of its beams has a mirror image, and one of each pair is enough to match its signs.
    """
    inward_normal = target.conj()
    if np.any(tilt_rad := np.float32(math.pi / 2 - half_arcs_rad)):
        inward_normal = inward_normal * phasors(np.copysign(tilt_rad, (field * inward_normal).imag))
    level = np.tanh(SIGN_SHARPNESS * (field * inward_normal).real)
    weight = np.sqrt(1.02 - level**2)
    return inward_normal * (SIGN_SHARPNESS * weight), (1 - level) * weight


def _refine(
    beams: Beams, target: Complexes, basis: Floats, half_arcs_rad: Floats | float | None, curved: bool
) -> Beams:
    """One damped Gauss-Newton step, on the n elements of `target` [N, n] and `basis` [10, n]."""
    (count, beam_count), elements = beams.amplitude.shape, basis.shape[1]
    amplitude = beams.amplitude / np.sqrt(np.vecdot(beams.amplitude, beams.amplitude))[:, None]
    waves = beams.waves(basis)
    field = _weighted_sum(amplitude, waves)
    sensitivity, residual = fit_error(field, target, half_arcs_rad)
    waves *= sensitivity[:, None]
    # Phases and slopes are solved for times their beam's amplitude, so that all columns weigh alike.
    jacobian = np.empty((count, 4 * beam_count + CURVATURE_TERMS * curved, elements), np.float32)
    jacobian[:, :beam_count] = waves.real
    turning = -waves.imag
    for term in range(3):
        np.multiply(turning, basis[term], out=jacobian[:, (1 + term) * beam_count : (2 + term) * beam_count])
    if curved:
        jacobian[:, -CURVATURE_TERMS:] = -(field * sensitivity).imag[:, None] * basis[3:]
    normal = jacobian @ jacobian.mT + DAMPING * elements * np.eye(jacobian.shape[1], dtype=np.float32)
    change = np.linalg.solve(normal, jacobian @ residual[..., None])[..., 0]
    amplitude = np.maximum(amplitude + change[:, :beam_count], 0.01)
    turn = change[:, beam_count : 4 * beam_count].reshape(count, 3, beam_count).mT / amplitude[..., None]
    curvature = beams.curvature + change[:, -CURVATURE_TERMS:] if curved else beams.curvature
    return Beams(amplitude, beams.plane + turn.clip(-MAX_TURN_RAD, MAX_TURN_RAD), curvature)

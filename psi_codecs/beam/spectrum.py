"""Where a map's two-dimensional spectrum peaks: the slopes of its strongest beam, and its curvature."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psi_codecs.beam.aperture import CURVATURE_TERMS, Aperture, aperture_of
from psi_codecs.beam.beams import phasors
from psi_codecs.compiled import Complexes2, Complexes4, Floats1, kernel, kernel_part, single
from shared.arrays import Complexes, Floats
from shared.surface import Surface

OVERSAMPLING = 2
FFT_FROM_SIDES = 96  # rows plus columns; on a smaller surface, two matrix products are quicker


class Spectrum:
    """An oversampled DFT of values at some rows and columns."""

    def __init__(self, slopes: list[Floats], places: list[Floats]) -> None:
        """For each axis: the slopes that its bins stand for, and the places of its values, in grid points."""
        self._slopes = [each.astype(np.float32) for each in slopes]
        is_even = all(np.array_equal(each, np.arange(len(each))) for each in places)
        self._matrices = None
        if not is_even or sum(map(len, places)) < FFT_FROM_SIDES:
            frequencies = (np.fft.fftfreq(len(each)) for each in slopes)
            down, across = (phasors(-math.tau * np.outer(*each)) for each in zip(frequencies, places, strict=True))
            self._matrices = down, across.T.copy()

    def peak(self, values: Complexes) -> Floats:
        """Values [N, n, H, W] -> the slopes [N, 2] at which their magnitude spectra, summed over n, peak."""
        if self._matrices:
            return _peaks_by_matrices(values, *self._matrices, *self._slopes)
        # NumPy's FFT is several times faster on input that is padded already, and stays in single
        # precision only if it has a factor to scale by.
        rows, cols = values.shape[2:]
        padded: NDArray[Any] = np.zeros((*values.shape[:2], *map(len, self._slopes)), np.complex64)
        padded[..., :rows, :cols] = values
        np.fft.fft(padded[..., :cols], axis=2, norm="forward", out=padded[..., :cols])
        return _peaks(np.fft.fft(padded, norm="forward", out=padded), *self._slopes)


@lru_cache(maxsize=4)
def _spectrum_of(aperture: Aperture) -> Spectrum:
    return Spectrum(aperture.slope_grid(OVERSAMPLING), aperture.places)


def strongest_slopes(values: Complexes, aperture: Aperture) -> Floats:
    """The slopes [N, 2] at the peak of the oversampled spectrum of `values` [N, n, M], summed over n."""
    return _spectrum_of(aperture).peak(values.reshape(values.shape[:2] + aperture.shape))


@lru_cache(maxsize=8)
def _lag_spectrum(rows: int, cols: int, lag: int) -> Spectrum:
    """For the products of rows that are `lag` apart. Its slopes are in radians an element."""
    slopes = [math.tau * np.fft.fftfreq(OVERSAMPLING * side if side > 1 else 1) for side in (rows, cols)]
    return Spectrum(slopes, [np.arange(rows - lag, dtype=float), np.arange(cols, dtype=float)])


def estimate_curvature(target: Complexes, surface: Surface) -> Floats:
    """Maps' responses [N, M] -> a curvature [N, 7] with no cubic terms.

    This is the high-order ambiguity function: a chirp times its own shifted conjugate is a plane wave,
    whose slopes give the curvature.
    """
    grids, curvature = target.reshape(-1, 1, *surface.shape), np.zeros((len(target), CURVATURE_TERMS), np.float32)
    lags = [side // 3 if side > 3 else 0 for side in surface.shape]
    for axis, lag in enumerate(lags):
        if not lag:
            continue
        along = grids.swapaxes(2, 2 + axis)
        products = np.multiply(along[:, :, lag:], along[:, :, :-lag].conj(), order="C")
        slopes = _lag_spectrum(*along.shape[2:], lag).peak(products)
        if surface.bits == 1:  # which cannot tell a chirp from its conjugate; a focus curves the same way on both axes
            slopes *= np.copysign(1, slopes[:, :1])
        curvature[:, axis] = slopes[:, 0] / (2 * lag)
        curvature[:, 2] += slopes[:, 1] / sum(lags)
    curvature[:, :3] *= aperture_of(surface.shape).curvature_scale
    return curvature


@kernel_part
def _add_magnitudes(total: Floats, spectrum: Complexes) -> None:
    """Both [A * B]."""
    for at in range(len(total)):
        total[at] += np.sqrt(spectrum[at].real * spectrum[at].real + spectrum[at].imag * spectrum[at].imag)


@kernel_part
def _slopes_at_peak(magnitudes: Floats, down: Floats, across: Floats) -> tuple[float, float]:
    """Of equal peaks in `magnitudes` [A * B], such as a 1-bit map's mirror pair, the first."""
    as_integers, most = magnitudes.view(np.int32), np.int32(0)  # which rank alike, and are compared many at once
    for at in range(len(magnitudes)):
        most = max(most, as_integers[at])
    least, at = single(0.9999) * np.int32(most).view(np.float32), 0
    while magnitudes[at] < least:
        at += 1
    return down[at // len(across)], across[at % len(across)]


@kernel
def _peaks(spectra: Complexes4, down: Floats1, across: Floats1) -> Floats:
    slopes = np.empty((len(spectra), 2), np.float32)
    for index in range(len(spectra)):
        total = np.zeros(len(down) * len(across), np.float32)
        for each in range(spectra.shape[1]):
            _add_magnitudes(total, spectra[index, each].reshape(-1))
        slopes[index, 0], slopes[index, 1] = _slopes_at_peak(total, down, across)
    return slopes


@kernel
def _peaks_by_matrices(
    values: Complexes4, down_matrix: Complexes2, across_matrix: Complexes2, down: Floats1, across: Floats1
) -> Floats:
    slopes = np.empty((len(values), 2), np.float32)
    for index in range(len(values)):
        total = np.zeros(len(down) * len(across), np.float32)
        for each in range(values.shape[1]):
            _add_magnitudes(total, (down_matrix @ values[index, each] @ across_matrix).reshape(-1))
        slopes[index, 0], slopes[index, 1] = _slopes_at_peak(total, down, across)
    return slopes

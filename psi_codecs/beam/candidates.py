"""The ways in which a map could be sent: its best one beam, two beams, and so on, flat or curved."""

import math

import numpy as np

from psi_codecs.beam.aperture import CURVATURE_TERMS, aperture_of
from psi_codecs.beam.config import MAX_BEAMS
from psi_codecs.beam.fit import MIN_CURVATURE_ADVANTAGE, Beams, Fit
from psi_codecs.beam.sampling import MAX_SAMPLES
from psi_codecs.beam.tables import frame_symbols
from shared.arrays import Flags, Floats, Integers, States
from shared.surface import Surface

CURVED_BEAMS = 3  # the curved candidates come first, then the flat ones
CANDIDATES = CURVED_BEAMS + MAX_BEAMS
FEATURES = 11
MIN_CURVATURE_RAD = 0.2
EXACT_AGREEMENT = 0.9995


class Candidates:
    """The candidates of N maps. Those with many beams are fitted on demand, since long frames are rare."""

    def __init__(self, states: States, surface: Surface) -> None:
        count = len(states)
        self.surface = surface
        self.features = np.zeros((count, CANDIDATES, FEATURES), np.float32)
        self.gains = np.zeros((count, CANDIDATES), np.float32)  # on a perfect link; 0 where there is none
        # Each candidate's beams, with amplitude 0 for those that it lacks.
        shapes = [MAX_BEAMS], [MAX_BEAMS, 3], [CURVATURE_TERMS]
        self._beams = Beams(*(np.zeros((count, CANDIDATES, *shape), np.float32) for shape in shapes))
        self._empty = Fit.empty(states, surface)
        self._flat_beams = np.zeros(count, int)  # fitted so far; MAX_BEAMS once more would not help
        self._tried_curvature = np.zeros(count, bool)

    def extend(self, indices: Integers, beams: int, finds_curvature: bool) -> None:
        """Make sure that these maps have their candidates with up to `beams` beams."""
        for fitted in sorted(set(self._flat_beams[indices].tolist())):
            if fitted < beams:
                self._fit_flat(indices[self._flat_beams[indices] == fitted], fitted, beams)
        if finds_curvature and (untried := indices[~self._tried_curvature[indices]]).size:
            self._tried_curvature[untried] = True
            self._fit_curved(untried)

    def symbols(self, indices: Integers, chosen: Integers, length: int, emphasis: float) -> Floats:
        """The unscaled latent [n, length] of one candidate [n] of each map [n]."""
        beams = self._stored(
            indices, chosen, int(np.where(chosen < CURVED_BEAMS, chosen, chosen - CURVED_BEAMS).max()) + 1
        )
        stressed = Beams(beams.amplitude**emphasis, beams.plane, beams.curvature)
        distinct = frame_symbols(stressed, self.surface.grid.shape, chosen < CURVED_BEAMS)
        return distinct[:, np.arange(length) % (2 * MAX_SAMPLES)]

    def _stored(self, indices: Integers, candidate: Integers | int, count: int) -> Beams:
        all_beams = self._beams
        return Beams(
            all_beams.amplitude[indices, candidate, :count],
            all_beams.plane[indices, candidate, :count],
            all_beams.curvature[indices, candidate],
        )

    def _fit_flat(self, indices: Integers, fitted: int, beams: int) -> None:
        fit = self._empty[indices]
        if fitted:
            fit = Fit(self.surface, fit.states, fit.target, self._stored(indices, CURVED_BEAMS + fitted - 1, fitted))
        self._flat_beams[indices] = MAX_BEAMS
        for candidate in range(CURVED_BEAMS + fitted, CURVED_BEAMS + beams):
            fit = fit.with_another_beam()
            self._record(indices, candidate, fit)
            if not (promising := _is_promising(fit)).all():
                fit, indices = fit[promising], indices[promising]
            if not indices.size:
                return
        self._flat_beams[indices] = beams

    def _fit_curved(self, indices: Integers) -> None:
        fit = self._empty[indices].with_curvature()
        worthwhile = np.linalg.norm(fit.beams.curvature, axis=1) > MIN_CURVATURE_RAD
        for candidate in range(CURVED_BEAMS):
            if not worthwhile.any():
                return
            fit, indices = fit[worthwhile].with_another_beam(), indices[worthwhile]
            # Each beam must still leave the curved fit ahead of the flat one with as many.
            flat = np.sqrt(self.gains[indices, CURVED_BEAMS : CURVED_BEAMS + candidate + 1].max(axis=1))
            worthwhile = fit.agreement > flat + MIN_CURVATURE_ADVANTAGE
            if worthwhile.any():
                self._record(indices[worthwhile], candidate, fit[worthwhile])
            worthwhile &= _is_promising(fit)

    def _record(self, indices: Integers, candidate: int, fit: Fit) -> None:
        count = fit.beams.amplitude.shape[1]
        self._beams.amplitude[indices, candidate, :count] = fit.beams.amplitude
        self._beams.plane[indices, candidate, :count] = fit.beams.plane
        self._beams.curvature[indices, candidate] = fit.beams.curvature
        self.gains[indices, candidate] = np.maximum(fit.agreement, 1e-3) ** 2
        self.features[indices, candidate] = _describe(fit)


def _is_promising(fit: Fit) -> Flags:
    """[n]: whether another beam could help. It cannot if the fit is exact, or the map looks like noise."""
    assert fit.significance is not None
    noise_like = (fit.significance < math.log(fit.surface.elements) + 5) & (fit.agreement < 0.5)
    promising: Flags = (fit.agreement < EXACT_AGREEMENT) & ~noise_like
    return promising


def _describe(fit: Fit) -> Floats:
    """[n, FEATURES]: how good a fit is, and what would make it hard to receive."""
    beams, field = fit.beams, fit.field
    power = np.sort(beams.amplitude**2, axis=1)
    total = power.sum(axis=1, keepdims=True)
    log_share = np.log(power / total + 1e-4)
    slopes = beams.plane[..., 1] + 1j * beams.plane[..., 2]
    # Beams under a beamwidth (1.8 rad rms) apart are hard to tell apart; the diagonal is pushed away.
    gap = (np.abs(slopes[:, None] - slopes[..., None]) + 8 * np.eye(power.shape[1])).min(axis=(1, 2))
    size = np.abs(field)
    firmness = (size / np.sqrt(size * size + 0.1 * total)).mean(axis=1)  # weak spots flip with any noise
    limit = aperture_of(fit.surface.grid.shape).max_curvature + 0.5
    features = np.empty((len(power), FEATURES), np.float32)
    columns: tuple[Floats | float, ...] = (
        1,
        2 * fit.agreement - 1,
        np.log(1.002 - fit.agreement) / 2 + 1,
        log_share[:, 0] / 2 + 1,
        log_share[:, min(1, power.shape[1] - 1)] / 2 + 1,
        log_share[:, -1],
        log_share.mean(axis=1) / 2 + 1,
        np.log(gap + 0.2) - 1,
        10 * (0.93 - firmness),
        np.minimum(np.abs(beams.curvature[:, :3] / limit).max(axis=1), 2),
        np.minimum(np.abs(beams.curvature[:, 3:]).sum(axis=1), 4) / 2,
    )
    for index, column in enumerate(columns):
        features[:, index] = column
    return features

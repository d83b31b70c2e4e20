"""The ways in which a map could be sent: its best one beam, two beams, and so on, flat or curved."""

import math
from functools import lru_cache

import numpy as np

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.beams import Beams, phasors
from psi_codecs.beam.config import MAX_BEAMS, Tier
from psi_codecs.beam.features import FEATURES, features_of
from psi_codecs.beam.fields import field_of
from psi_codecs.beam.fit import MIN_CURVATURE_ADVANTAGE, Fit
from psi_codecs.beam.sampling import MAX_SAMPLES, sampling_order
from psi_codecs.beam.tables import CURVATURE_AMPLITUDE, CURVATURE_SEQUENCES, SCRAMBLING_RAD
from shared.arrays import Floats, Integers, States
from shared.surface import Surface

CURVED_BEAMS = 3  # the curved candidates come first, then the flat ones
CANDIDATES = CURVED_BEAMS + MAX_BEAMS
MIN_CURVATURE_RAD = 0.2
EXACT_AGREEMENT = 0.9995


def usable(tier: Tier) -> list[bool]:
    """Which candidates the decoder of a tier looks for. It finds a curvature in place of the second beam."""
    curved = [tier.finds_curvature and beams < tier.beams for beams in range(1, CURVED_BEAMS + 1)]
    return curved + [beams <= tier.beams for beams in range(1, MAX_BEAMS + 1)]


class Candidates:
    """The candidates of N maps. Those with many beams are fitted on demand, since long frames are rare."""

    def __init__(self, states: States, surface: Surface) -> None:
        count = len(states)
        self.surface = surface
        self.features = np.zeros((count, CANDIDATES, FEATURES), np.float32)
        self.gains = np.zeros((count, CANDIDATES), np.float32)  # on a perfect link; 0 where there is none
        self._beams: dict[tuple[int, int], Beams] = {}  # by map and candidate
        self._empty = Fit.empty(states, surface)
        self._growing: dict[int, Fit | None] = {}  # each map's last flat fit, while more beams could help
        self._tried_curvature: set[int] = set()
        self._curvature_limits = aperture_of(surface.grid.shape).max_curvature.astype(np.float32)

    def extend(self, indices: Integers, beams: int, finds_curvature: bool) -> None:
        """Make sure that these maps have their candidates with up to `beams` beams."""
        for index in indices.tolist():
            fit = self._growing[index] if index in self._growing else self._empty[index : index + 1]
            while fit and (count := fit.beams.amplitude.shape[1]) < beams:
                fit = fit.with_another_beam()
                self._record(index, CURVED_BEAMS + count, fit)
                fit = fit if _is_promising(fit) else None
            self._growing[index] = fit
            if finds_curvature and index not in self._tried_curvature:
                self._tried_curvature.add(index)
                self._fit_curved(index)

    def symbols(self, index: int, candidate: int, length: int, emphasis: float) -> Floats:
        """The latent [length] of one candidate, of mean square 1. tables.py describes it."""
        beams = self._beams[index, candidate]
        amplitude, basis = beams.amplitude**emphasis, _sampled_basis(self.surface.grid.shape)
        samples = field_of(Beams(amplitude, beams.plane, 0 * beams.curvature), basis)[0]
        if candidate < CURVED_BEAMS:
            wave = phasors(beams.curvature[0] @ CURVATURE_SEQUENCES + SCRAMBLING_RAD)
            samples += CURVATURE_AMPLITUDE * np.linalg.norm(amplitude) * wave
        distinct = samples.view(np.float32)
        latent = distinct[:length] if length <= 2 * MAX_SAMPLES else np.resize(distinct, length)
        return latent / math.sqrt(float(latent @ latent) / length + 1e-20)

    def _fit_curved(self, index: int) -> None:
        fit = self._empty[index : index + 1].with_curvature()
        if math.hypot(*fit.beams.curvature[0].tolist()) <= MIN_CURVATURE_RAD:
            return
        for candidate in range(CURVED_BEAMS):
            fit = fit.with_another_beam()
            # Each beam must still leave the curved fit ahead of the flat one with as many.
            flat_gain = max(self.gains[index, CURVED_BEAMS : CURVED_BEAMS + candidate + 1].tolist())
            if fit.agreement.item() <= math.sqrt(flat_gain) + MIN_CURVATURE_ADVANTAGE:
                return
            self._record(index, candidate, fit)
            if not _is_promising(fit):
                return

    def _record(self, index: int, candidate: int, fit: Fit) -> None:
        beams = self._beams[index, candidate] = fit.beams
        self.gains[index, candidate] = max(fit.agreement.item(), 1e-3) ** 2
        self.features[index, candidate] = features_of(
            beams.amplitude, beams.plane, beams.curvature, fit.field, fit.agreement, self._curvature_limits
        )


@lru_cache(maxsize=4)
def _sampled_basis(shape: tuple[int, int]) -> Floats:
    """[10, MAX_SAMPLES]"""
    return np.ascontiguousarray(aperture_of(shape).basis[:, sampling_order(*shape)])


def _is_promising(fit: Fit) -> bool:
    """Whether another beam could help one map. It cannot if the fit is exact, or the map looks like noise."""
    agreement = fit.agreement.item()
    is_noise = fit.significance.item() < math.log(fit.surface.elements) + 5 and agreement < 0.5
    return bool(agreement < EXACT_AGREEMENT and not is_noise)

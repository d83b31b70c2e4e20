"""Fitting a few beams to a map, by Newtonised orthogonal matching pursuit (NOMP) on the phase error.

beams.py has the model. Each new beam starts at the peak of an oversampled DFT of what the fit misses. Damped
Gauss-Newton steps then refine all beams together.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from psi_codecs.beam.aperture import CURVATURE_TERMS, Aperture, aperture_on
from psi_codecs.beam.beams import Beams
from psi_codecs.beam.fields import field_of, states_of
from psi_codecs.beam.objective import NO_ARCS
from psi_codecs.beam.pursuit import missed_part, refined, with_beam
from psi_codecs.beam.spectrum import estimate_curvature, strongest_slopes
from shared.arrays import Complexes, Flags, Floats, Integers, States
from shared.scores import gains
from shared.surface import Surface

MIN_CURVATURE_ADVANTAGE = 0.015  # the agreement that a curved fit must gain over a flat one to be worth sending
FITTED_ELEMENTS = 2048  # a scattered sample of a larger surface fixes a few beams as well as all of it


@lru_cache(maxsize=4)
def _geometry(surface: Surface) -> tuple[Aperture, Integers | slice, Floats]:
    """The aperture, the n elements that are fitted, and its basis there [10, n]."""
    aperture = aperture_on(surface.grid)
    sample = aperture.scattered(FITTED_ELEMENTS, surface.live)
    return aperture, sample, np.ascontiguousarray(aperture.basis[:, sample])


@dataclass(slots=True)
class Fit:
    """Maps, and the beams fitted to them so far."""

    surface: Surface
    states: States  # [N, M]
    target: Complexes  # [N, M]: their responses
    beams: Beams
    curved: bool
    field: Complexes  # [N, M]: the beams' sum
    made: Complexes  # [N, M]: the responses of the states that it rounds to
    agreement: Floats  # [N]: the mean cosine of the error in those states. Its square is the gain
    significance: Floats  # [N]: the newest beam's power over that of a mean bin

    @classmethod
    def empty(cls, states: States, surface: Surface) -> "Fit":
        """No beams yet, for maps [N, H, W]."""
        count = len(states)
        flat, zeros = states.reshape(count, -1), np.zeros(count, np.float32)
        target = surface.live_phasors(flat)
        beams = Beams(*(np.zeros((count, *shape), np.float32) for shape in ([0], [0, 3], [CURVATURE_TERMS])))
        nothing = np.zeros(target.shape, np.complex64)
        return cls(surface, flat, target, beams, False, nothing, nothing, zeros, zeros)

    def __getitem__(self, indices: Integers | Flags | slice) -> "Fit":
        outcome = self.field[indices], self.made[indices], self.agreement[indices], self.significance[indices]
        return Fit(self.surface, self.states[indices], self.target[indices], self.beams[indices], self.curved, *outcome)

    def with_curvature(self) -> "Fit":
        """An empty fit that starts from an estimate of each map's curvature, and goes on refining it."""
        beams = Beams(self.beams.amplitude, self.beams.plane, estimate_curvature(self.target, self.surface))
        outcome = self.field, self.made, self.agreement, self.significance
        return Fit(self.surface, self.states, self.target, beams, True, *outcome)

    def with_another_beam(self) -> "Fit":
        """Add the strongest beam in what the fit misses, then refine all beams together."""
        surface, beams = self.surface, self.beams
        aperture, sample, sampled_basis = _geometry(surface)
        missed = missed_part(self.target, self.field, self.made, beams.curvature, aperture.basis, surface.bits == 1)
        slopes = strongest_slopes(missed[:, None], aperture)
        amplitude, plane, significance = with_beam(
            beams.amplitude, beams.plane, slopes, missed, aperture.basis, surface.live_elements
        )
        target, depth, count = np.ascontiguousarray(self.target[:, sample]), surface.depth, amplitude.shape[1]
        arcs_rad = NO_ARCS
        if depth == 1 or (depth == 2 and count > 3):  # with few states, all that counts is to stay inside the right one
            arcs_rad = surface.half_arcs_rad(self.states[:, sample], sample)
        steps = 2 if count > 1 and depth > 2 else 3
        arrays = refined(amplitude, plane, beams.curvature, target, sampled_basis, arcs_rad, self.curved, steps)
        return self._with_beams(Beams(*arrays), significance, aperture.basis)

    def _with_beams(self, beams: Beams, significance: Floats, basis: Floats) -> "Fit":
        """The same maps, with these beams in place of its own. `basis` [10, M] is the aperture's."""
        surface = self.surface
        field = field_of(beams, basis)
        rounded = states_of(field, surface.levels)
        made = surface.live_phasors(surface.snapped(rounded))
        if surface.board:  # where errors do not weigh alike
            wanted, applied = (each.reshape(-1, *surface.shape) for each in (self.states, rounded))
            agreement = np.sqrt(gains(wanted, applied, surface), dtype=np.float32)
        else:
            agreement = np.vecdot(made.view(np.float32), self.target.view(np.float32)) / np.float32(surface.elements)
        return Fit(surface, self.states, self.target, beams, self.curved, field, made, agreement, significance)

"""The base station's view of a moving user: an extended Kalman filter that reads every element of every map.

It holds as few beams as keep the map within a loss, adds one when a path appears, and drops one that fades. It takes
the common phase out of each map first, so its beams move smoothly even where an optimiser's common phase jumps.
"""

import cmath
import math
from collections import deque

import numpy as np

from psi_codecs.beam.aperture import aperture_on
from psi_codecs.beam.beams import phasors
from psi_codecs.beam.fields import field_of, states_of, waves_of
from psi_codecs.beam.fit import Fit
from psi_codecs.beam.objective import NO_ARCS
from psi_codecs.beam.spectrum import strongest_slopes
from psi_codecs.track.angle_code import wrapped
from psi_codecs.track.measurement import measured
from psi_codecs.track.state import (
    ACCELERATION,
    AMPLITUDE,
    COMMON_TOKENS,
    MAX_BEAMS,
    MOTION,
    PHASE,
    RATES,
    SLOPES,
    SLOTS,
    TURN,
    VALUES,
    Estimate,
    advanced,
    beams_of,
)
from shared.arrays import Complexes, Floats, States
from shared.scores import decibels
from shared.surface import Surface

READ_ELEMENTS = 768  # a scattered sample of a larger surface
# Standard deviations, for the eight numbers of a token: of one map's surprise, and of a beam that was just found.
BEAM_NOISE = np.array([0.03, 0.03, 0.005, 0.005, 0.012, 0.02, 0.0005, 0.0005], np.float32)
NEW_BEAM_ERROR = np.array([0.1, 0.1, 0.4, 0.4, 0.05, 0.25, 0.01, 0.01], np.float32)
CURVATURE_NOISE = np.array([[0, 0.01, 0.01, 0.01, 0, 0.001, 0.001, 0.001], [0.005] * 4 + [0] * 4], np.float32)
SHARED_RATE_NOISE = 0.005  # of the slopes' rates, for all beams alike
MIN_CURVATURE_RAD = 0.3
RELATED_SHARE = 0.7  # of the power that a map's beams explain: so much of the map before makes a route
MISSED_MAPS = 4  # a new beam has to show in what was missed of these
MIN_SIGNIFICANCE = 16.0  # its power over those maps, beside that of noise in one bin
MIN_BEAM_WORTH, MIN_COARSE_BEAM_WORTH = 0.07, 0.16  # what a beam must gain, as a share of the loss that is allowed
COARSE_BITS = 2  # up to here a map is fitted by margin, and noise is easily taken for beams
KEPT_WORTH, SPARE_SHARE = 0.3, 0.6  # a beam goes below this share of that worth, or if the rest keep this of the loss
URGENT_FACTOR = 2.5  # so many times the allowed loss calls for a beam at once
SMOOTHING, SLOW_SMOOTHING = 0.2, 0.06
TURN_HANDOVER = 0.1  # the share of the strong beams' turn that passes to the common phase with each map
HANDOVER_POWER = 8  # of their coherence: where they turn apart, nothing passes
STRONG_AMPLITUDE, DISTINCT_TURN_RAD = 0.25, 0.25


class Follower:
    def __init__(self, surface: Surface, allowed_loss_db: float, max_beams: int = MAX_BEAMS) -> None:
        self.surface, self.allowed_loss_db, self.max_beams = surface, allowed_loss_db, max_beams
        self._least_worth_db = allowed_loss_db * (
            MIN_COARSE_BEAM_WORTH if surface.depth <= COARSE_BITS else MIN_BEAM_WORTH
        )
        self._aperture = aperture_on(surface.grid)
        self.elements = self._aperture.scattered(READ_ELEMENTS, surface.live)
        self.basis = np.ascontiguousarray(self._aperture.basis[:, self.elements])
        self._half_arcs_rad: Floats = NO_ARCS[0]  # of the last map's states, if it is fitted by margin
        self.estimate, self.curved = Estimate.empty(), False
        self.common_rad = 0.0  # the map is the phase of `field` * exp(j common_rad)
        self.common_step_rad = 0.0  # since the map before
        self.field: Complexes = np.zeros(0, np.complex64)  # at the elements that it reads
        self.target = self.field  # the responses of the last map there
        # Of the last map; smoothed, quickly and slowly; and of the last map had it been predicted and not read.
        self.loss_db = self.usual_loss_db = self.lasting_loss_db = self.surprise_db = 0.0
        self.new_beams = 0  # the last so many tokens were found in this map
        self.kept = np.arange(0)  # the others, as indices into the beams of the map before
        self._worth_db, self._high_loss_db = np.zeros(0), 0.0  # of each beam, smoothed; and the loss's recent peak
        self._missed: deque[Complexes] = deque(maxlen=MISSED_MAPS)

    def start(self, before: States, states: States) -> bool:
        """From two maps [H, W] in a row. Returns whether they lie on one route."""
        fit = self._first_fit(states)
        waves = waves_of(fit.beams, self.basis)[0]
        if self.surface.bits == 1:
            waves = np.vstack([waves, waves.conj()])
        targets = np.stack([self._read(before), self._read(states)], axis=1)
        projections = waves.conj() @ targets
        amplitudes = np.linalg.solve(waves.conj() @ waves.T + 0.02 * len(targets) * np.eye(len(waves)), projections)
        explained = (amplitudes.conj() * projections).real.sum(axis=0)
        count = fit.beams.amplitude.shape[1]
        turns = (amplitudes[:, 1] * amplitudes[:, 0].conj())[:count]
        self.common_rad, self.common_step_rad = 0.0, self._free_angle(complex(turns.sum()))
        mean = np.zeros((COMMON_TOKENS + count, SLOTS), np.float32)
        mean[:COMMON_TOKENS, :VALUES] = np.append(0, fit.beams.curvature).reshape(COMMON_TOKENS, VALUES)
        mean[COMMON_TOKENS:, :VALUES] = np.column_stack([fit.beams.amplitude[0], fit.beams.plane[0]])
        mean[COMMON_TOKENS:, TURN] = wrapped(np.angle(turns) - self.common_step_rad)
        mean[COMMON_TOKENS:] = self._unmirrored(mean[COMMON_TOKENS:], mean[COMMON_TOKENS:])
        errors = np.vstack([10 * fit.curved * CURVATURE_NOISE, np.tile(NEW_BEAM_ERROR, (count, 1))])
        self.estimate, self.curved = Estimate(mean, np.diag(errors.ravel() ** 2)), fit.curved
        self.loss_db = self.usual_loss_db = self.lasting_loss_db = self.surprise_db = _loss_db(float(fit.agreement[0]))
        self._update(targets[:, 1].copy())
        self._missed.clear()
        self._worth_db, self._high_loss_db = np.zeros(0), self.allowed_loss_db
        return bool(explained[0] > RELATED_SHARE * explained[1])

    def follow(self, states: States) -> None:
        """The next map [H, W]."""
        self._predict()
        target, expected = self._read(states), self.field_of(self.estimate.mean)
        common_rad = self._free_angle(complex(np.vdot(expected, target)))
        self.common_rad, self.common_step_rad = common_rad, math.remainder(common_rad - self.common_rad, math.tau)
        self.surprise_db = self.loss_of(expected * cmath.exp(1j * common_rad), target)
        self._update(target)
        self.usual_loss_db += SMOOTHING * (self.loss_db - self.usual_loss_db)
        self.lasting_loss_db += SLOW_SMOOTHING * (self.loss_db - self.lasting_loss_db)
        self._missed.append(self._residual(target))
        self.new_beams, self.kept = 0, np.arange(self.estimate.beam_count)
        if (
            min(self.loss_db, self.usual_loss_db) > self.allowed_loss_db
            or self.loss_db > URGENT_FACTOR * self.allowed_loss_db
        ):
            self._add_beam(target)
        if not self.new_beams:
            self._drop_a_beam(target)

    @property
    def turning_beams(self) -> int:
        """How many strong beams turn at another rate than the strongest. Each needs samples of its own."""
        amplitudes, turns = self.estimate.mean[COMMON_TOKENS:, [AMPLITUDE, TURN]].T
        is_turning = np.abs(wrapped(turns - turns[amplitudes.argmax()])) > DISTINCT_TURN_RAD
        return int((is_turning & (amplitudes > STRONG_AMPLITUDE)).sum())

    def field_of(self, mean: Floats) -> Complexes:
        """That of a state's mean [T, 8], at the n elements that it reads."""
        field: Complexes = field_of(beams_of(mean), self.basis)[0]
        return field

    def loss_of(self, field: Complexes, target: Complexes) -> float:
        """In dB, once a field is rounded to states. Both are at the elements that it reads."""
        return _loss_db(float(np.vdot(self.rounded(field), target).real) / len(target))

    def rounded(self, field: Complexes) -> Complexes:
        states = states_of(field[None], self.surface.levels)[0]
        return self.surface.single_responses.take(self.surface.snapped(states, self.elements))

    def _read(self, states: States) -> Complexes:
        """The responses [n] of a map [H, W]. The last map that is read is the one that is fitted."""
        read = states.ravel()[self.elements]
        if self.surface.depth <= COARSE_BITS:
            self._half_arcs_rad = self.surface.half_arcs_rad(read, self.elements)
        return self.surface.single_responses.take(read)

    def _free_angle(self, correlation: complex) -> float:
        """A 1-bit map shows only the field's real part, in which a common phase cannot be told from the beams' own."""
        return cmath.phase(correlation) if self.surface.bits > 1 else 0.0

    def _unmirrored(self, beams: Floats, known: Floats) -> Floats:
        """On 1 bit a beam and its mirror image make the same map. Takes the one nearer to the strongest known beam."""
        if self.surface.bits > 1 or self.curved:
            return beams
        scale, strongest = self._aperture.slope_scale + 1e-6, known[known[:, AMPLITUDE].argmax(), SLOPES]
        near, far = (np.abs(wrapped((sign * beams[:, SLOPES] - strongest) / scale)).sum(axis=1) for sign in (1, -1))
        mirrored = beams.copy()
        mirrored[far < near, PHASE : TURN + 1] *= -1
        return mirrored

    def _first_fit(self, states: States) -> Fit:
        """The fewest beams that keep within the loss, flat unless a curvature saves two of them."""
        empty = Fit.empty(states[None], self.surface)
        flat = self._grown(empty, self.max_beams)
        count = flat.beams.amplitude.shape[1]
        if count > 2 and np.linalg.norm((curved := empty.with_curvature()).beams.curvature) > MIN_CURVATURE_RAD:
            curved = self._grown(curved, count - 2)
            if _loss_db(float(curved.agreement[0])) <= max(self.allowed_loss_db, _loss_db(float(flat.agreement[0]))):
                return curved
        return flat

    def _grown(self, fit: Fit, most: int) -> Fit:
        fit = fit.with_another_beam()
        while (loss_db := _loss_db(float(fit.agreement[0]))) > self.allowed_loss_db and most > 1:
            more, most = fit.with_another_beam(), most - 1
            if loss_db - _loss_db(float(more.agreement[0])) < self._least_worth_db:
                break
            fit = more
        return fit

    def _predict(self) -> None:
        mean, covariance = self.estimate
        motion = np.tile(MOTION, (len(mean), 1, 1))
        motion[COMMON_TOKENS:, PHASE] *= mean[COMMON_TOKENS:, AMPLITUDE, None]
        for _ in range(2):
            covariance = (covariance + (motion @ covariance.reshape(len(mean), SLOTS, -1)).reshape(mean.size, -1)).T
        noise = np.vstack([self.curved * CURVATURE_NOISE, np.tile(BEAM_NOISE, (self.estimate.beam_count, 1))])
        covariance = covariance + np.diag(noise.ravel() ** 2)
        covariance.reshape(len(mean), SLOTS, -1, SLOTS)[COMMON_TOKENS:, -2:, COMMON_TOKENS:, -2:] += (
            SHARED_RATE_NOISE**2 * np.eye(2)[:, None]
        )
        if self.surface.bits > 1:  # the common phase takes over whatever turning the beams share
            beams = mean[COMMON_TOKENS:]
            weights = beams[:, AMPLITUDE] ** 4 / (beams[:, AMPLITUDE] ** 4).sum()
            shared = complex(weights @ phasors(beams[:, TURN]))
            share = TURN_HANDOVER * abs(shared) ** HANDOVER_POWER
            beams[:, TURN] = wrapped(beams[:, TURN] - share * cmath.phase(shared))
            beams[:, ACCELERATION] -= share * (weights @ beams[:, ACCELERATION])
        self.estimate = Estimate(advanced(mean), covariance)

    def _update(self, target: Complexes) -> None:
        turned = target * cmath.exp(-1j * self.common_rad)
        self._settle(measured(self.estimate, turned, self.basis, self._half_arcs_rad, self.curved), target)

    def _settle(self, estimate: Estimate, target: Complexes) -> None:
        """A map does not show the field's scale, so it is kept at unit power."""
        field = self.field_of(estimate.mean)
        scale = math.sqrt(len(field) / max(float(np.vdot(field, field).real), 1e-6))
        estimate.mean[COMMON_TOKENS:, AMPLITUDE] *= scale
        self.estimate, self.field, self.target = estimate, scale * field, target
        self.loss_db = self.loss_of(field * cmath.exp(1j * self.common_rad), target)

    def _residual(self, target: Complexes) -> Complexes:
        """What the beams miss of the map, less its common phase and curvature."""
        common = cmath.exp(1j * self.common_rad)
        if self.surface.bits == 1:
            missed = target - np.tanh(3 * self.field.real)
        else:  # against the rounded field, so that the harmonics of rounding are not taken for beams
            made, size = self.rounded(self.field * common), np.abs(self.field)
            missed = 2j * (target * made.conj()).imag * self.field * size / (size**2 + 0.2)
        if self.curved:
            missed *= phasors(-beams_of(self.estimate.mean).curvature[0] @ self.basis[3:])
        return missed

    def _add_beam(self, target: Complexes) -> None:
        """The strongest wave in what was missed of the last maps, if it is worth its cost."""
        if len(self._missed) < 2 or self.estimate.beam_count >= self.max_beams:
            return
        missed = np.array(self._missed)
        spread = np.zeros((len(missed), self.surface.elements), np.complex64)
        spread[:, self.elements] = missed
        slopes = strongest_slopes(spread[None], self._aperture)[0]
        amplitudes = missed @ phasors(-slopes @ self.basis[1:3]) / len(target)
        if abs(amplitudes[-2]) < 0.5 * abs(amplitudes[-1]):  # it has only just appeared, so its turn is not known
            return
        beam = np.zeros((1, SLOTS), np.float32)
        beam[0, :VALUES] = abs(amplitudes[-1]), np.angle(amplitudes[-1]), *slopes
        beam[0, RATES] = self.estimate.shared_rates
        beam[0, TURN] = np.angle(np.vdot(amplitudes[:-1], amplitudes[1:]))
        steady = np.vdot(phasors(beam[0, TURN] * np.arange(len(missed))), amplitudes)
        if abs(steady) ** 2 < MIN_SIGNIFICANCE * float(np.vdot(missed, missed).real) / len(target) ** 2:
            return
        before, field, loss_db = self.estimate, self.field, self.loss_db
        self.estimate = before.with_tokens(self._unmirrored(beam, before.mean[COMMON_TOKENS:]), NEW_BEAM_ERROR**2)
        self._update(target)
        if loss_db - self.loss_db < self._least_worth_db:
            self.estimate, self.field, self.loss_db = before, field, loss_db
        else:
            self.new_beams, self.usual_loss_db = 1, self.usual_loss_db - (loss_db - self.loss_db)
            self._missed.clear()

    def _drop_a_beam(self, target: Complexes) -> None:
        """The weakest, if it has long gained next to nothing, or the others would have done with room to spare."""
        worth_db = (8 if self.surface.depth == 1 else 2.7) * self.estimate.mean[COMMON_TOKENS:, AMPLITUDE] ** 2
        self._worth_db = np.append(self._worth_db, 2 * worth_db[len(self._worth_db) :])
        self._worth_db += SLOW_SMOOTHING * (worth_db - self._worth_db)
        self._high_loss_db = max(self.usual_loss_db, (1 - SLOW_SMOOTHING / 4) * self._high_loss_db)
        spare_db = SPARE_SHARE * self.allowed_loss_db - self._high_loss_db
        least_db = float(self._worth_db.min())
        if len(worth_db) > 1 and least_db < max(KEPT_WORTH * self._least_worth_db, spare_db):
            kept = np.arange(len(worth_db)) != self._worth_db.argmin()
            self.kept = self.kept[kept]
            self._settle(self.estimate.only(np.append([True] * COMMON_TOKENS, kept)), target)
            self._worth_db, self._high_loss_db = self._worth_db[kept], self._high_loss_db + least_db


def _loss_db(agreement: float) -> float:
    return -2 * decibels(agreement)

"""Finding each map's shortest packet: raw digits, a beam list, or a beam list with corrections."""

import math

import numpy as np

from shared import scores
from shared.arrays import Flags, Floats, Integers, States
from shared.beam_fit import MIN_BEND_ADVANTAGE, Fit
from shared.beam_list import BeamFormat, formats_of, nearest_states
from shared.corrections import Model
from shared.packets import (
    MAX_BEAMS,
    BeamBody,
    Corrections,
    RawBody,
    beam_body_bits,
    raw_body_bits,
    write_packet,
)
from shared.surface import Surface

PATIENCE = 3  # beams that may fail to pay for themselves before the search stops


def compress(states: States, surface: Surface, max_loss_db: float | None) -> list[bytes]:
    """One packet for each map [N, H, W], within `max_loss_db` of it or, for None, exact."""
    search = _Search(states, surface, 1.0 if max_loss_db is None else 10 ** (-max_loss_db / 10))
    empty = Fit.empty(states, surface)
    flat, bent = empty.with_another_beam(), empty.with_curvature().with_another_beam()
    bends = bent.agreement > flat.agreement + MIN_BEND_ADVANTAGE
    search.try_beams(bent[bends], np.flatnonzero(bends))
    search.try_beams(flat, np.arange(len(states)))
    return [write_packet(surface, search.best_body(index)) for index in range(len(states))]


class _Search:
    def __init__(self, states: States, surface: Surface, target_gain: float) -> None:
        self._states, self._surface, self._target_gain = states, surface, target_gain
        self._flat = states.reshape(len(states), -1)
        self._bodies: dict[int, RawBody | BeamBody] = {}
        self._bits = np.full(len(states), math.inf)
        # The beam list under which each map's corrections should cost the least, and that cost.
        self._predictors: dict[int, BeamBody] = {}
        self._corrected_bits = np.full(len(states), math.inf)
        self._try_raw()

    def _meets(self, maps: Integers, made: States) -> Flags:
        wanted = self._states[maps]
        meets: Flags = scores.gains(wanted, made.reshape(wanted.shape), self._surface) >= self._target_gain
        return meets

    def _try_raw(self) -> None:
        surface, maps = self._surface, np.arange(len(self._states))
        for kept_bits in range(surface.bits, 0, -1):
            dropped = surface.bits - kept_bits
            digits = surface.coarse_digits(self._flat, kept_bits)
            for index in maps[self._meets(maps, (digits << dropped).astype(np.uint8))]:
                self._bodies[index], self._bits[index] = (
                    RawBody(kept_bits, digits[index]),
                    raw_body_bits(surface, kept_bits),
                )

    def try_beams(self, fit: Fit, maps: Integers) -> None:
        """Add beams to `fit`, of one beam for each of `maps`, while that could shorten a packet."""
        idle = np.zeros(len(maps), int)
        for count in range(1, MAX_BEAMS + 1):
            if not maps.size:
                return
            fit = fit.with_another_beam() if count > 1 else fit
            before = self._corrected_bits[maps]
            for beams in formats_of(self._surface, count, fit.curved):
                self._try_format(beams, fit, maps)
            idle = np.where(self._corrected_bits[maps] < before, 0, idle + 1)
            shortest_next = beam_body_bits(formats_of(self._surface, count + 1, fit.curved)[0])
            within_reach = (self._target_gain < 1) & (fit.agreement > 0.5)
            going = (self._bits[maps] > shortest_next) & ((idle < PATIENCE) | within_reach)
            fit, maps, idle = fit[going], maps[going], idle[going]

    def _try_format(self, beams: BeamFormat, fit: Fit, maps: Integers) -> None:
        bits = beam_body_bits(beams)
        if not (could_win := self._bits[maps] > bits).any():
            return
        maps, numbers = maps[could_win], beams.quantise(fit.beams[could_win])
        made = nearest_states(beams.field(numbers), self._surface)
        for row in np.flatnonzero(self._meets(maps, made)):
            self._bodies[maps[row]], self._bits[maps[row]] = BeamBody(beams, numbers[row]), bits
        estimate = bits + 1.15 * _entropy_bits(made - self._flat[maps], self._surface)
        for row in np.flatnonzero(estimate < self._corrected_bits[maps]):
            self._predictors[maps[row]], self._corrected_bits[maps[row]] = BeamBody(beams, numbers[row]), estimate[row]

    def best_body(self, index: int) -> RawBody | BeamBody:
        predictor = self._predictors.get(index)
        if predictor is None or self._bits[index] < beam_body_bits(predictor.format, 8):
            return self._bodies[index]
        field = predictor.format.field(predictor.numbers[None])[0]
        model, states = Model(field, self._surface), self._corrected(index, nearest_states(field, self._surface))
        cost_bits, confidence, floor = model.tune(states, 13, 0)
        if beam_body_bits(predictor.format, cost_bits) < self._bits[index]:
            corrections = Corrections(confidence, floor, model.encode(states, confidence, floor))
            if beam_body_bits(predictor.format, corrections.number.bit_length()) < self._bits[index]:
                return BeamBody(predictor.format, predictor.numbers, corrections)
        return self._bodies[index]

    def _corrected(self, index: int, made: States) -> States:
        """`made` [M], with its worst elements set right until the target is met."""
        wanted, surface = self._flat[index], self._surface
        shortfall = 1 - np.cos(surface.step_rad * (made.astype(int) - wanted))
        best_first = np.argsort(shortfall, kind="stable")
        allowed = (1 - math.sqrt(self._target_gain)) * surface.elements - 1e-9
        left = best_first[np.cumsum(shortfall[best_first]) < allowed]
        corrected: States = wanted.copy()
        corrected[left] = made[left]
        return corrected


def _entropy_bits(errors: States, surface: Surface) -> Floats:
    """Each row of `errors` [n, M] as independent draws of its own histogram: a quick guide to the cost."""
    bins = (errors & (surface.levels - 1)) + surface.levels * np.arange(len(errors))[:, None]
    counts = np.bincount(bins.ravel(), minlength=len(errors) * surface.levels).reshape(len(errors), -1)
    bits: Floats = (counts * np.log2(surface.elements / np.maximum(counts, 1))).sum(axis=1)
    return bits

"""Finding each map's shortest packet: raw digits, a pattern, a beam list with or without corrections, or deflate."""

import math
from collections.abc import Iterator

import numpy as np

from psi_codecs.beam.beams import Beams
from psi_codecs.beam.fields import states_of
from psi_codecs.beam.fit import MIN_CURVATURE_ADVANTAGE, Fit
from psi_codecs.packets.beam_list import BeamFormat, formats_of, nearest_states
from psi_codecs.packets.corrections_encoder import encode_corrections
from psi_codecs.packets.deflated import deflate_corrections
from psi_codecs.packets.deflated_map import deflate_map
from psi_codecs.packets.format import (
    CHECKSUM_BYTES,
    MAX_BEAMS,
    BeamBody,
    RawBody,
    beam_body_bits,
    correction_bits,
    raw_body_bits,
    with_checksum,
    write_packet,
)
from psi_codecs.patterns.kinds import PATTERNS, Pattern
from shared import scores
from shared.arrays import Flags, Floats, Integers, States
from shared.scores import CommonPhase
from shared.surface import Surface

# On a large surface with few states, a flat list makes nearly the same errors as the fit that it rounds.
LARGE_ELEMENTS, AS_FITTED_BITS = 4096, 4
AS_FITTED_MARGIN = 0.03  # that a further beam must then save, since it also adds to the rounding
PATIENCE = 3  # beams that may fail to pay for themselves before the search stops
QUANTISING_LUCK = 1.02  # a quantised list may have this much more gain than the fit that it rounds
LARGE_LOSSLESS_LUCK = 1.005  # but it seldom mends hundreds of elements at once
CODING_SLACK = 1.15  # what corrections cost, over the entropy of their histogram
LEAST_CORRECTION_BITS = 8
LEAST_DEFLATED_BYTES, LEAST_LOSSY_DEFLATED_BYTES = 7, 20  # no shorter packet is beaten by deflate; and few are


def compress(
    states: States,
    surface: Surface,
    max_loss_db: float | None,
    deflated: bool = False,
    common_phase: str = CommonPhase.COUNTS,
) -> list[bytes]:
    """One packet for each map [N, H, W], within `max_loss_db` of it or, for None, exact.

    With `deflated`, any corrections are those of deflated.py.
    """
    search = _Search(
        states,
        surface,
        1.0 if max_loss_db is None else 10 ** (-max_loss_db / 10),
        CommonPhase.COUNTS if max_loss_db is None else common_phase,
    )
    empty = Fit.empty(states, surface)
    flat, curved = empty.with_another_beam(), empty.with_curvature().with_another_beam()
    is_curved = curved.agreement > flat.agreement + MIN_CURVATURE_ADVANTAGE
    for pattern in (None, *(each for each in PATTERNS.values() if each.line(surface))):
        search.try_digits(pattern)
    search.try_beams(curved[is_curved], np.flatnonzero(is_curved))
    search.try_beams(flat, np.arange(len(states)))
    search.try_corrections(deflated)
    packets = [write_packet(surface, search.bodies[index]) for index in range(len(states))]
    least_bytes = LEAST_DEFLATED_BYTES if max_loss_db is None else LEAST_LOSSY_DEFLATED_BYTES
    return [
        _or_deflated(*each, surface) if len(each[0]) > least_bytes else each[0]
        for each in zip(packets, states, strict=True)
    ]


def _or_deflated(packet: bytes, states: States, surface: Surface) -> bytes:
    real = surface.board or surface
    content = deflate_map(surface.driven(states), surface.bits, real.bits, len(packet) - CHECKSUM_BYTES)
    return with_checksum(content, surface) if content else packet


class _Search:
    """Each map's shortest body so far. Each `try_` method keeps what beats it."""

    def __init__(self, states: States, surface: Surface, target_gain: float, common_phase: str) -> None:
        self._common_phase = common_phase
        self._states, self._surface, self._target_gain = states, surface, target_gain
        self._flat, self._is_large = states.reshape(len(states), -1), surface.elements >= LARGE_ELEMENTS
        self.bodies: dict[int, RawBody | BeamBody] = {}
        self._bits = np.full(len(states), math.inf)
        # Every fit made, as (beams, curved, indices); and for each map, the one that corrections should do best with.
        self._fits: list[tuple[Beams, bool, Integers]] = []
        self._predictor = np.full(len(states), -1)
        self._corrected_bits = np.full(len(states), math.inf)

    def try_digits(self, pattern: Pattern | None) -> None:
        """Those of each element, or of a pattern's states."""
        surface, indices = self._surface, np.arange(len(self._states))
        lines = pattern.reduce(self._states, surface) if pattern else self._flat
        for kept_bits in range(surface.bits, 0, -1):
            digits = surface.coarse_digits(lines[indices], kept_bits)
            made = (digits << (surface.bits - kept_bits)).astype(np.uint8)
            rows = self._meeting(indices, pattern.expand(made, surface) if pattern else made)
            if not (indices := indices[rows]).size:
                return
            for index, own in zip(indices.tolist(), digits[rows], strict=True):
                if (bits := raw_body_bits(body := RawBody(kept_bits, own, pattern))) < self._bits[index]:
                    self.bodies[index], self._bits[index] = body, bits

    def try_beams(self, fit: Fit, indices: Integers) -> None:
        """Add beams to `fit`, of one beam for each of `indices`, while that could shorten a packet."""
        idle = np.zeros(len(indices), int)
        luck = LARGE_LOSSLESS_LUCK if self._is_large and self._target_gain == 1 else QUANTISING_LUCK
        for count in range(1, MAX_BEAMS + 1):
            if not indices.size:
                return
            fit = fit.with_another_beam() if count > 1 else fit
            formats = formats_of(self._surface, count, fit.curved)
            near_target = luck * fit.agreement**2 >= self._target_gain
            for each in formats:
                if (hopeful := near_target & (self._bits[indices] > beam_body_bits(each))).any():
                    self._try_list(each, each.quantise(fit.beams[hopeful]), indices[hopeful])
            idle = np.where(self._predicts_best(fit, indices, formats), 0, idle + 1)
            shortest_next = beam_body_bits(formats_of(self._surface, count + 1, fit.curved)[0])
            within_reach = (self._target_gain < 1) & (fit.agreement > 0.5)
            going = (self._bits[indices] > shortest_next) & ((idle < PATIENCE) | within_reach)
            fit, indices, idle = fit[going], indices[going], idle[going]

    def try_corrections(self, deflated: bool) -> None:
        for index, predictor in self._predictors():
            field = predictor.format.field(predictor.numbers[None])[0]
            states = corrected(
                self._flat[index], nearest_states(field, self._surface), self._surface, self._target_gain
            )
            corrections = (deflate_corrections if deflated else encode_corrections)(states, field, self._surface)
            if beam_body_bits(predictor.format, correction_bits(corrections)) < self._bits[index]:
                self.bodies[index] = BeamBody(predictor.format, predictor.numbers, corrections)

    def _meeting(self, indices: Integers, made: States) -> Integers:
        """The rows of `made` that are within the target of their maps."""
        wanted = self._states[indices]
        made = made.reshape(wanted.shape)
        if self._target_gain == 1:  # on a board, other states can have the full gain too
            return np.flatnonzero((made == wanted).all(axis=(1, 2)))
        return np.flatnonzero(scores.gains(wanted, made, self._surface, self._common_phase) >= self._target_gain)

    def _try_list(self, form: BeamFormat, numbers: Integers, indices: Integers) -> None:
        for row in self._meeting(indices, form.states(numbers)):
            self.bodies[indices[row]], self._bits[indices[row]] = BeamBody(form, numbers[row]), beam_body_bits(form)

    def _predicts_best(self, fit: Fit, indices: Integers, formats: list[BeamFormat]) -> Flags:
        """[n]: whether corrections would cost less with this fit than with any before. One format stands for all."""
        surface = self._surface
        usual = formats[min(max(surface.bits, 2), len(formats) - 1)]
        is_as_fitted = self._is_large and surface.bits <= AS_FITTED_BITS and not fit.curved
        made = states_of(fit.field, surface.levels) if is_as_fitted else usual.states(usual.quantise(fit.beams))
        estimate = self._estimate_bits(usual, made, indices)
        better: Flags = estimate * (1 + is_as_fitted * AS_FITTED_MARGIN) < self._corrected_bits[indices]
        self._predictor[indices[better]], self._corrected_bits[indices[better]] = len(self._fits), estimate[better]
        self._fits.append((fit.beams, fit.curved, indices))
        return better

    def _predictors(self) -> Iterator[tuple[int, BeamBody]]:
        """Each map that corrections could shorten, with its best fit in the format that suits them best."""
        for number, (beams, curved, indices) in enumerate(self._fits):
            formats = formats_of(self._surface, beams.amplitude.shape[1], curved)
            shortest = beam_body_bits(formats[0], LEAST_CORRECTION_BITS)
            if (rows := np.flatnonzero((self._predictor[indices] == number) & (self._bits[indices] > shortest))).size:
                yield from self._in_best_formats(beams[rows], formats, indices[rows]).items()

    def _in_best_formats(self, beams: Beams, formats: list[BeamFormat], indices: Integers) -> dict[int, BeamBody]:
        """From the finest down. A map stops once its corrections have grown by more than any format could save."""
        best, least_bits, rows = {}, np.full(len(indices), math.inf), np.arange(len(indices))
        for form in reversed(formats):
            numbers = form.quantise(beams[rows])
            bits = self._estimate_bits(form, form.states(numbers), indices[rows])
            for at in np.flatnonzero(bits <= least_bits[rows]):
                best[int(indices[rows[at]])], least_bits[rows[at]] = BeamBody(form, numbers[at]), bits[at]
            if not (rows := rows[bits - (form.bits - formats[0].bits) <= least_bits[rows]]).size:
                break
        return best

    def _estimate_bits(self, form: BeamFormat, made: States, indices: Integers) -> Floats:
        """[n]: a quick guide to a list's cost with every error in `made` corrected, from the errors' histogram."""
        levels, count = self._surface.levels, len(indices)
        errors = (made.reshape(count, -1) - self._flat[indices]) & (levels - 1)
        counts = np.bincount((errors + levels * np.arange(count)[:, None]).ravel(), minlength=count * levels)
        entropies: Floats = (counts * np.log2(self._surface.elements / np.maximum(counts, 1))).reshape(count, -1).sum(1)
        return beam_body_bits(form) + CODING_SLACK * entropies


def corrected(wanted: States, made: States, surface: Surface, target_gain: float) -> States:
    """`made` [M], with its worst elements set to those of `wanted` [M] until the target is met."""
    if target_gain == 1:
        return wanted
    best, got = (
        surface.agreements(wanted.reshape(surface.shape), x.reshape(surface.shape)).real for x in (wanted, made)
    )
    shortfall = np.maximum(best - got, 0).ravel().round(12)
    best_first = np.argsort(shortfall, kind="stable")
    allowed = (1 - math.sqrt(target_gain)) * best.sum() - 1e-7
    left = best_first[np.cumsum(shortfall[best_first]) < allowed]
    result: States = wanted.copy()
    result[left] = made[left]
    return result

"""Entropy coding of a map's states, given the field of a beam list that predicts them.

A state is likelier the nearer it lies to the field's phase, and the more so where the field is strong.
The model and the coder (rANS on one unbounded number) use whole numbers alone, so every CPU agrees.
"""

import bisect
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from psi_codecs.packets.beam_list import TURN_BITS, unit_vectors
from shared.arrays import Integers, States
from shared.surface import Surface

FLOORS = (4, 64, 256, 1024)  # the least weight of a state, beside the likeliest one's 65,536
WEIGHTS = np.rint(65536 * np.exp(-np.arange(192) / 16)).astype(np.int64)
SLOPES = np.rint(16 * 2 ** (np.arange(32) / 2.5)).astype(np.int64)  # by confidence
USUAL_CONFIDENCE = 13
TUNED_ELEMENTS = 1024
# The coder's number grows with the map. It is divided once for each run of this many elements, in
# place of once for each: a multiple of the run's product passes through all its steps unchanged.
RUN = 128


class Corrections(NamedTuple):
    confidence: int
    floor: int
    number: int


def encode_corrections(states: States, field: Integers, surface: Surface) -> Corrections:
    """States [M], under the model of `field` [M, 2] that suits them best."""
    confidence, floor = _tune(states, field, surface)
    number = 0
    for at in reversed(list(_runs(surface))):
        weights = _weights(_shortfalls(field[at], surface), confidence, floor)
        taken, ends = (np.arange(len(weights)), states[at]), weights.cumsum(axis=1)
        spans = zip((ends[taken] - weights[taken]).tolist(), weights[taken].tolist(), ends[:, -1].tolist(), strict=True)
        high, low = divmod(number, math.prod(weights[taken].tolist()))
        for start, size, total in reversed(list(spans)):
            rest, within = divmod(low, size)
            low = rest * total + start + within
        number = high * math.prod(ends[:, -1].tolist()) + low
    return Corrections(confidence, floor, number)


def decode_corrections(corrections: Corrections, field: Integers, surface: Surface) -> States:
    """The states [M] that `encode_corrections` was given."""
    (confidence, floor, number), states, levels = corrections, [], surface.levels
    for at in _runs(surface):
        table = _weights(_shortfalls(field[at], surface), confidence, floor).cumsum(axis=1)
        ends, totals = table.ravel().data, table[:, -1].tolist()
        high, low = divmod(number, math.prod(totals))
        sizes = 1
        for first, total in zip(range(0, table.size, levels), totals, strict=True):
            rest, place = divmod(low, total)
            found = bisect.bisect_right(ends, place, first, first + levels)
            start = ends[found - 1] if found > first else 0
            low, sizes = rest * (ends[found] - start) + place - start, sizes * (ends[found] - start)
            states.append(found - first)
        number = high * sizes + low
    return np.array(states, np.uint8)


def _runs(surface: Surface) -> Iterator[slice]:
    return (slice(start, start + RUN) for start in range(0, surface.elements, RUN))


@cache
def _directions(bits: int) -> Integers:
    return unit_vectors(np.arange(1 << bits) << (TURN_BITS - bits)).T.copy()


def _shortfalls(field: Integers, surface: Surface) -> Integers:
    """How much further each state lies from the field [n, 2] than the nearest does: [n, 2^bits]."""
    coarse, (cosines, sines) = field >> 12, _directions(surface.bits)
    closeness = coarse[:, :1] * cosines + coarse[:, 1:] * sines
    shortfalls: Integers = (closeness.max(axis=1, keepdims=True) - closeness) >> 4
    return shortfalls


def _weights(shortfalls: Integers, confidence: int, floor: int) -> Integers:
    weights: Integers = (WEIGHTS + FLOORS[floor]).take(shortfalls * SLOPES[confidence] >> 21, mode="clip")
    return weights


def _tune(states: States, field: Integers, surface: Surface) -> tuple[int, int]:
    """Walk to the confidence and floor under which a sample of the states costs the least."""
    sample = slice(None, None, surface.elements // TUNED_ELEMENTS | 1)
    shortfalls, sampled = _shortfalls(field[sample], surface), states[sample]
    taken = np.arange(len(sampled)), sampled

    @cache
    def cost_bits(setting: tuple[int, int]) -> float:
        if setting[0] not in range(len(SLOPES)) or setting[1] not in range(len(FLOORS)):
            return math.inf
        weights = _weights(shortfalls, *setting)
        return float(np.log2(weights.sum(axis=1) / weights[taken]).sum())

    here = USUAL_CONFIDENCE, 0
    while True:
        near = [(here[0] + step, here[1] + rise) for step, rise in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))]
        if (best := min(near, key=cost_bits)) == here:
            return here
        here = best

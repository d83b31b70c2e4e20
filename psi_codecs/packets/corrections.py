"""Entropy-coded corrections: the model of a map's states given the field of a beam list, and the decoder.

A state is likelier the nearer it lies to the field's phase, and the more so where the field is strong.
The model and the coder (rANS on unbounded numbers) use whole numbers alone, so every CPU agrees.
"""

import bisect
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from psi_codecs.packets.beam_list import TURN_BITS, unit_vectors
from shared.arrays import Integers, States
from shared.surface import Surface

FLOORS = (4, 64, 256, 1024)  # the least weight of a state, beside the likeliest one's 65,536
WEIGHTS = np.rint(65536 * np.exp(-np.arange(192) / 16)).astype(np.int32)
SLOPES = np.rint(16 * 2 ** (np.arange(32) / 2.5)).astype(np.int64)  # by confidence
SECTION_ELEMENTS = 4096  # each has a number of its own, since a number takes time by the square of its length
# The number is divided once for each run of this many elements, in place of once for each: a multiple of the run's
# product passes through all its steps unchanged.
RUN = 128


class Corrections(NamedTuple):
    confidence: int
    floor: int
    numbers: list[int]  # one for each section, or one for the whole map


def decode_corrections(corrections: Corrections, field: Integers, surface: Surface) -> States:
    """The states [M] that were coded under `field` [M, 2]."""
    confidence, floor, numbers = corrections
    states, levels, number = list[int](), surface.levels, 0
    starts = dict(zip(range(0, surface.elements, SECTION_ELEMENTS), numbers, strict=False))
    for first_element in range(0, surface.elements, RUN):
        run = field[first_element : first_element + RUN]
        table = state_weights(shortfalls_of(run, surface), confidence, floor).cumsum(axis=0).T.copy()
        ends, totals = table.ravel().data, table[:, -1].tolist()
        high, low = divmod(starts.get(first_element, number), math.prod(totals))
        sizes = 1
        for first, total in zip(range(0, table.size, levels), totals, strict=True):
            rest, place = divmod(low, total)
            found = bisect.bisect_right(ends, place, first, first + levels)
            start = ends[found - 1] if found > first else 0
            low, sizes = rest * (ends[found] - start) + place - start, sizes * (ends[found] - start)
            states.append(found - first)
        number = high * sizes + low
    return np.array(states, np.uint8)


@cache
def _directions(bits: int) -> Integers:
    return unit_vectors(np.arange(1 << bits) << (TURN_BITS - bits))


def shortfalls_of(field: Integers, surface: Surface) -> Integers:
    """How much further each state lies from the field [n, 2] than the nearest does: [2^bits, n]."""
    (real, imag), directions = np.ascontiguousarray(field.T) >> 12, _directions(surface.bits)
    closeness = directions[:, :1] * real + directions[:, 1:] * imag
    shortfalls: Integers = (closeness.max(axis=0) - closeness) >> 4
    return shortfalls


def state_weights(shortfalls: Integers, confidence: int, floor: int) -> Integers:
    """In proportion to each state's probability."""
    weights: Integers = (WEIGHTS + FLOORS[floor]).take(shortfalls * SLOPES[confidence] >> 21, mode="clip")
    return weights

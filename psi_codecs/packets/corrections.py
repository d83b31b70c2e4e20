"""Entropy-coded corrections: the model of a map's states given the field of a beam list, and the decoder.

A state is likelier the nearer it lies to the field's phase, and the more so where the field is strong.
The model and the coder (rANS) use whole numbers alone, so every CPU agrees.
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
# One unbounded number is the shortest code, but takes time by the square of its length. So a larger map is streamed:
# the coder's state stays under 2^63, and passes words to and from the rest of the number.
STREAMED_ABOVE_ELEMENTS = 4096
WORD_BITS, STREAMED_TOTAL, LEAST_STATE = 32, 1 << 24, 1 << 31
# The number is divided once for each run of this many elements, in place of once for each: a multiple of the run's
# product passes through all its steps unchanged.
RUN = 128


class Corrections(NamedTuple):
    confidence: int
    floor: int
    number: int
    is_streamed: bool


def decode_corrections(corrections: Corrections, field: Integers, surface: Surface) -> States:
    """The states [M] that were coded under `field` [M, 2]."""
    confidence, floor, number, is_streamed = corrections
    states, levels = list[int](), surface.levels
    number, words = _state_and_words(number) if is_streamed else (number, [])
    for first_element in range(0, surface.elements, RUN):
        run = field[first_element : first_element + RUN]
        table = state_weights(shortfalls_of(run, surface), confidence, floor).cumsum(axis=0)
        table = (scaled(table, table[-1]) if is_streamed else table).T.copy()
        ends, totals = table.ravel().data, table[:, -1].tolist()
        high, low = (0, number) if is_streamed else divmod(number, math.prod(totals))
        sizes = 1
        for first, total in zip(range(0, table.size, levels), totals, strict=True):
            rest, place = divmod(low, total)
            found = bisect.bisect_right(ends, place, first, first + levels)
            start = ends[found - 1] if found > first else 0
            low = rest * (ends[found] - start) + place - start
            if high:
                sizes *= ends[found] - start
            elif words and low < LEAST_STATE:
                low = low << WORD_BITS | words.pop()
            states.append(found - first)
        number = high * sizes + low
    return np.array(states, np.uint8)


def scaled(sums: Integers, totals: Integers) -> Integers:
    """Sums of weights [..., n], as a streamed map has them: every element's total [n] becomes `STREAMED_TOTAL`."""
    result: Integers = sums.astype(np.int64) * STREAMED_TOTAL // totals
    return result


def _state_and_words(number: int) -> tuple[int, list[int]]:
    """A streamed number's highest 32 to 63 bits, and the words below them from the lowest up."""
    count = max(number.bit_length() // WORD_BITS - 1, 0)
    state, rest = divmod(number, 1 << WORD_BITS * count)
    return state, np.frombuffer(rest.to_bytes(4 * count, "little"), "<u4").tolist()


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

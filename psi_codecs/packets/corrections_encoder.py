"""Entropy coding of a map's states, under the model of corrections.py."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from psi_codecs.compiled import Integers1, Integers2, kernel
from psi_codecs.packets.corrections import (
    FLOORS,
    LEAST_STATE,
    SLOPES,
    STREAMED_ABOVE_ELEMENTS,
    STREAMED_TOTAL,
    WORD_BITS,
    Corrections,
    scaled,
    shortfalls_of,
    state_weights,
)
from shared.arrays import Integers, States
from shared.surface import Surface

USUAL_CONFIDENCE = 13
TUNED_ELEMENTS = 1024
WEIGHED_ELEMENTS = 2048  # at a time, which bounds the memory


def encode_corrections(states: States, field: Integers, surface: Surface) -> Corrections:
    """States [M], under the model of `field` [M, 2] that suits them best."""
    confidence, floor = _tune(states, field, surface)
    intervals = np.empty((3, surface.elements), np.int32)
    for start in range(0, surface.elements, WEIGHED_ELEMENTS):
        part = slice(start, start + WEIGHED_ELEMENTS)
        weights = state_weights(shortfalls_of(field[part], surface), confidence, floor)
        intervals[:, part] = _intervals(states[part].astype(np.int32), weights)
    is_streamed = surface.elements > STREAMED_ABOVE_ELEMENTS
    words = _streamed(scaled(intervals, intervals[2]).astype(np.int32)) if is_streamed else _unbounded(intervals)
    return Corrections(confidence, floor, int.from_bytes(words.astype("<u4").tobytes(), "little"), is_streamed)


@kernel
def _intervals(states: Integers1, weights: Integers2) -> NDArray[np.int32]:
    """States [n] with their `weights` [2^bits, n] -> [3, n]: where each one's share starts and ends, and the total."""
    intervals = np.zeros((3, len(states)), np.int32)
    for state in range(len(weights)):
        for element in range(len(states)):
            intervals[0, element] += weights[state, element] * (state < states[element])
            intervals[1, element] += weights[state, element] * (state <= states[element])
            intervals[2, element] += weights[state, element]
    return intervals


@kernel
def _unbounded(intervals: Integers2) -> NDArray[np.uint32]:
    """The number's words, the lowest first.

    From the last element to the first, N becomes (N div weight) * total + start + (N mod weight).
    """
    words, length, shift = np.zeros(intervals.shape[1] + 1, np.uint32), 0, np.uint64(WORD_BITS)
    for element in range(intervals.shape[1] - 1, -1, -1):
        start, end, total = intervals[0, element], intervals[1, element], intervals[2, element]
        weight, rest = np.uint64(end - start), np.uint64(0)
        for at in range(length - 1, -1, -1):
            value = rest << shift | words[at]
            words[at], rest = value // weight, value % weight
        carry = np.uint64(start) + rest
        for at in range(length + 1):
            value = words[at] * np.uint64(total) + carry
            words[at], carry = value, value >> shift
        length += words[length] != 0
    return words[:length]


@kernel
def _streamed(intervals: Integers2) -> NDArray[np.uint32]:
    """The same, but the state gives up its lowest word whenever a step would take it to 2^63."""
    words, length, state = np.zeros(intervals.shape[1] + 2, np.uint32), 0, 0
    for element in range(intervals.shape[1] - 1, -1, -1):
        start, weight = intervals[0, element], intervals[1, element] - intervals[0, element]
        if state >> WORD_BITS >= LEAST_STATE // STREAMED_TOTAL * weight:
            words[length], length, state = state, length + 1, state >> WORD_BITS
        state = state // weight * STREAMED_TOTAL + start + state % weight
    words[length], words[length + 1] = state, state >> WORD_BITS
    return words[: length + 2]


def _tune(states: States, field: Integers, surface: Surface) -> tuple[int, int]:
    """Walk to the confidence and floor under which a sample of the states costs the least."""
    sample = slice(None, None, surface.elements // TUNED_ELEMENTS | 1)
    shortfalls, sampled = shortfalls_of(field[sample], surface), states[sample]
    taken = sampled, np.arange(len(sampled))

    @cache
    def cost_bits(setting: tuple[int, int]) -> float:
        if setting[0] not in range(len(SLOPES)) or setting[1] not in range(len(FLOORS)):
            return math.inf
        weights = state_weights(shortfalls, *setting)
        return float(np.log2(weights.sum(axis=0) / weights[taken]).sum())

    here = USUAL_CONFIDENCE, 0
    while True:
        near = [(here[0] + step, here[1] + rise) for step, rise in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))]
        if (best := min(near, key=cost_bits)) == here:
            return here
        here = best

"""Entropy coding of a map's states, under the model of corrections.py."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from psi_codecs.compiled import Integers1, Integers2, kernel
from psi_codecs.packets.corrections import FLOORS, SECTION_ELEMENTS, SLOPES, Corrections, shortfalls_of, state_weights
from shared.arrays import Integers, States
from shared.surface import Surface

USUAL_CONFIDENCE = 13
TUNED_ELEMENTS = 1024
DIGIT_BITS = 32


def encode_corrections(states: States, field: Integers, surface: Surface) -> Corrections:
    """States [M], under the model of `field` [M, 2] that suits them best."""
    confidence, floor = _tune(states, field, surface)
    numbers = []
    for start in range(0, surface.elements, SECTION_ELEMENTS):
        section = slice(start, start + SECTION_ELEMENTS)
        weights = state_weights(shortfalls_of(field[section], surface), confidence, floor)
        digits = _rans_number(states[section].astype(np.int32), weights)
        numbers.append(int.from_bytes(digits.astype("<u4").tobytes(), "little"))
    return Corrections(confidence, floor, numbers)


@kernel
def _rans_number(states: Integers1, weights: Integers2) -> NDArray[np.uint32]:
    """States [n] with their `weights` [2^bits, n] -> the number's digits, the lowest first.

    From the last element to the first, N becomes (N div weight) * total + start + (N mod weight).
    """
    digits, length, shift = np.zeros(len(states) + 1, np.uint32), 0, np.uint64(DIGIT_BITS)
    for element in range(len(states) - 1, -1, -1):
        start = total = 0
        for state in range(len(weights)):
            start += weights[state, element] * (state < states[element])
            total += weights[state, element]
        weight, rest = np.uint64(weights[states[element], element]), np.uint64(0)
        for at in range(length - 1, -1, -1):
            value = rest << shift | digits[at]
            digits[at], rest = value // weight, value % weight
        carry = np.uint64(start) + rest
        for at in range(length + 1):
            value = digits[at] * np.uint64(total) + carry
            digits[at], carry = value, value >> shift
        length += digits[length] != 0
    return digits[:length]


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

"""Entropy coding of a map's states, given the field of a beam list that predicts them.

A state is likelier the nearer it lies to the field's phase, and the more so where the field is strong.
The model and the coder (rANS on one unbounded number) use integers alone, so every CPU agrees.
"""

import bisect
from collections.abc import Iterator

import numpy as np

from shared.arrays import Integers, States
from shared.beam_list import TURN_BITS, unit_vectors
from shared.surface import Surface

CONFIDENCES = 32
FLOORS = (4, 64, 256, 1024)  # the least weight of a state, beside the likeliest one's 65,536
WEIGHTS = np.rint(65536 * np.exp(-np.arange(192) / 16)).astype(np.int64)
SLOPES = np.rint(16 * 2 ** (np.arange(CONFIDENCES) / 2.5)).astype(np.int64)
CELLS_AT_ONCE = 32_768  # keeps a large surface within an IRS's memory


class Model:
    def __init__(self, field: Integers, surface: Surface) -> None:
        """`field` is [M, 2], from `BeamFormat.field`."""
        self._surface, self._field = surface, field >> 12
        self._directions = unit_vectors(np.arange(surface.levels) << (TURN_BITS - surface.bits)).T

    def weights(self, confidence: int, floor: int) -> Iterator[tuple[slice, Integers]]:
        """Runs of elements, each with its states' weights [n, 2^bits]."""
        run = CELLS_AT_ONCE // self._surface.levels
        for start in range(0, self._surface.elements, run):
            at = slice(start, start + run)
            closeness = self._field[at] @ self._directions
            shortfall = (closeness.max(axis=1, keepdims=True) - closeness) >> 4
            yield at, WEIGHTS[np.minimum(shortfall * SLOPES[confidence] >> 21, len(WEIGHTS) - 1)] + FLOORS[floor]

    def cost_bits(self, states: States, confidence: int, floor: int) -> float:
        return sum(
            float(np.log2(weights.sum(axis=1) / weights[np.arange(len(weights)), states[at]]).sum())
            for at, weights in self.weights(confidence, floor)
        )

    def tune(self, states: States, confidence: int, floor: int) -> tuple[float, int, int]:
        """From a first guess, walk to the cheapest model for states [M]: (bits, confidence, floor)."""
        costs: dict[tuple[int, int], float] = {}
        while True:
            for near in (
                (confidence + step, floor + rise) for step, rise in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
            ):
                if near not in costs and near[0] in range(CONFIDENCES) and near[1] in range(len(FLOORS)):
                    costs[near] = self.cost_bits(states, *near)
            if (best := min(costs, key=costs.__getitem__)) == (confidence, floor):
                return costs[best], confidence, floor
            confidence, floor = best

    def encode(self, states: States, confidence: int, floor: int) -> int:
        spans: list[tuple[int, int, int]] = []
        for at, weights in self.weights(confidence, floor):
            rows, ends = np.arange(len(weights)), weights.cumsum(axis=1)
            sizes = weights[rows, states[at]]
            spans += zip((ends[rows, states[at]] - sizes).tolist(), sizes.tolist(), ends[:, -1].tolist(), strict=True)
        number = 0
        for start, size, total in reversed(spans):
            rest, within = divmod(number, size)
            number = rest * total + start + within
        return number

    def decode(self, number: int, confidence: int, floor: int) -> States:
        states = []
        for _, weights in self.weights(confidence, floor):
            for ends in weights.cumsum(axis=1).tolist():
                rest, place = divmod(number, ends[-1])
                state = bisect.bisect_right(ends, place)
                start = ends[state - 1] if state else 0
                number = rest * (ends[state] - start) + place - start
                states.append(state)
        return np.array(states, np.uint8)

"""The kinds of pattern. Each reduces a map to a short line of states, from which it can be built again."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shared.arrays import Complexes, States
from shared.surface import Surface

LEAST_SAVING = 3  # a pattern has so many times fewer states than its map
LEAST_STATES = 16  # coarser blocks are also made of finer ones, which cost little more
PRODUCT_PASSES = 2


class Pattern(ABC):
    name: str
    terms: ClassVar[int] = 1  # an element's state is the sum of so many of the pattern's

    def line(self, surface: Surface) -> Surface | None:
        """The surface [1, n] of its states, if the pattern is of use on this one."""
        count = self._count(surface.shape)
        return Surface(1, count, surface.bits) if LEAST_STATES <= count <= surface.elements / LEAST_SAVING else None

    def reduce(self, states: States, surface: Surface) -> States:
        """Maps [N, H, W] -> the states [N, n] of the nearest patterns."""
        return self._fit(surface.live_phasors(states.reshape(len(states), -1)).reshape(states.shape), surface)

    @abstractmethod
    def expand(self, line: States, surface: Surface) -> States:
        """[N, n] -> maps [N, H, W]."""

    @abstractmethod
    def _count(self, shape: tuple[int, int]) -> int: ...

    @abstractmethod
    def _fit(self, phasors: Complexes, surface: Surface) -> States: ...


class Product(Pattern):
    """The state at (y, x) is u_y + v_x. It is fitted by alternating least squares, with rounding at each step."""

    name, terms = "product", 2

    def expand(self, line: States, surface: Surface) -> States:
        return line[:, : surface.rows, None] + line[:, None, surface.rows :] & np.uint8(surface.levels - 1)

    def _count(self, shape: tuple[int, int]) -> int:
        return sum(shape)

    def _fit(self, phasors: Complexes, surface: Surface) -> States:
        conjugates = surface.single_responses.conj()
        fullest_row = 0 if surface.live is None else surface.live.sum(axis=1).argmax()
        of_cols = phasors[:, fullest_row].conj()
        for _ in range(PRODUCT_PASSES):
            down = surface.nearest_states(np.angle((phasors @ of_cols[..., None])[..., 0]))
            across = surface.nearest_states(np.angle((conjugates[down][:, None] @ phasors)[:, 0]))
            of_cols = conjugates[across]
        return np.hstack([down, across])


@dataclass(frozen=True)
class Blocks(Pattern):
    """Squares of `side` x `side` elements that share a state; on a line, runs of `side`."""

    side: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"blocks-{self.side}"

    def expand(self, line: States, surface: Surface) -> States:
        rows, high, cols, wide = self._split(surface.shape)
        return line.reshape(-1, rows, cols).repeat(high, axis=1).repeat(wide, axis=2)

    def _count(self, shape: tuple[int, int]) -> int:
        rows, high, cols, wide = self._split(shape)
        return rows * cols if (rows * high, cols * wide) == shape else 0

    def _fit(self, phasors: Complexes, surface: Surface) -> States:
        _, high, cols, wide = self._split(surface.shape)
        # As products, since NumPy is slow to sum along short axes.
        of_rows = np.ones(high, np.float32) @ phasors.view(np.float32).reshape(-1, high, 2 * cols * wide)
        sums = of_rows.view(np.complex64).reshape(-1, wide) @ np.ones(wide, np.complex64)
        return surface.nearest_states(np.angle(sums)).reshape(len(phasors), -1)

    def _split(self, shape: tuple[int, int]) -> tuple[int, int, int, int]:
        """The blocks down the surface and their height, then those across it and their width."""
        high, wide = (self.side if each > 1 else 1 for each in shape)
        return shape[0] // high, high, shape[1] // wide, wide


# Packets number the patterns in this order.
PATTERNS: dict[str, Pattern] = {each.name: each for each in (Product(), *map(Blocks, (2, 3, 4, 5, 8, 16)))}

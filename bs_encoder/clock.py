"""A virtual clock, on which maps come at a fixed period and frames take the link's delay."""

from collections import deque

import numpy as np

from shared.arrays import States
from shared.surface import Surface


class VirtualClock:
    """Tells what the surface holds at each map's own moment. Until a frame has arrived, it is all in state 0."""

    def __init__(self, surface: Surface, lead_maps: int) -> None:
        self._on_their_way = deque([np.zeros(surface.shape, np.uint8)] * lead_maps)

    def tick(self, arriving: States) -> States:
        """From the states [H, W] that this map's frame will leave on the surface, to those that it holds now."""
        self._on_their_way.append(arriving)
        return self._on_their_way.popleft()

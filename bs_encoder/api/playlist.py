"""The maps that the live page sends."""

import itertools
import sys
import threading
from collections.abc import Iterator

import numpy as np

from shared.arrays import States
from shared.maps.routes import ROUTES, Motion, route_batches
from shared.maps.scenarios import generate
from shared.surface import Surface


class Playlist:
    """A scenario gives an unrelated map each time. A route goes on, until its IRS is asked for another."""

    def __init__(self) -> None:
        self._routes: dict[str, tuple[str, Surface, Iterator[States]]] = {}  # by the name of the IRS
        self._lock = threading.Lock()

    def next_map(self, irs: str, name: str, surface: Surface) -> States:
        """[1, H, W]"""
        rng = np.random.default_rng()
        if name not in ROUTES:
            return generate(name, 1, surface, rng)
        with self._lock:
            if self._routes.get(irs, ())[:2] != (name, surface):
                endless = route_batches(name, sys.maxsize, surface, Motion(), rng)
                self._routes[irs] = name, surface, itertools.chain.from_iterable(endless)
            return next(self._routes[irs][2])[None]

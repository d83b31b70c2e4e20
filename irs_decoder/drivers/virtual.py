"""A surface that exists only in memory."""

from irs_decoder.drivers.base import SurfaceDriver
from shared.arrays import States
from shared.surface import Surface


class VirtualSurface(SurfaceDriver):
    physical = False

    def __init__(self, surface: Surface | None = None) -> None:
        self.surface = surface
        self.states: States | None = None

    def apply(self, states: States) -> None:
        self.states = states

"""The interface between an IRS node and its surface."""

from abc import ABC, abstractmethod

from shared.arrays import States
from shared.surface import Surface


class SurfaceDriver(ABC):
    surface: Surface | None = None  # the one shape and depth that it takes, or None for any
    physical = True  # `psilink bench` moves a physical surface only if asked to

    @abstractmethod
    def apply(self, states: States) -> None:
        """Set the surface to one map [H, W], and return only once it has it.

        Raise OSError if that cannot be confirmed. The sender is told, and the next map is tried afresh.
        All calls come from one thread, and each has the time of --driver-budget-ms.
        """

    def close(self) -> None:  # noqa: B027 (most drivers hold nothing)
        """Let go of the hardware."""

"""The interface of a scheme. A user's own codec needs only `encode` and `decode`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shared.arrays import Floats, States
from shared.link.channel import LinkModel
from shared.scores import Objective
from shared.surface import Surface


@dataclass(frozen=True)
class Setup:
    """What is fixed for a stream. Both ends know it, and it says nothing of any one map."""

    surface: Surface
    symbols: int
    link: LinkModel  # as the sender believes it to be
    objective: str = Objective.GAIN
    setting: Any = None  # what `tune` chose


# (a setting, a number of frames) -> their mean gain on the believed link
TrySetting = Callable[[Any, int], float]


class Scheme(ABC):
    """One instance encodes and another decodes, so nothing can pass between them but the link."""

    label: str | None = None  # in tables and plots; the name that it was asked for by, if none

    @abstractmethod
    def encode(self, states: States, setup: Setup) -> Floats:
        """Maps [N, H, W] -> real symbols [N, k], of mean square at most 1."""

    @abstractmethod
    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        """What the receiver hands over, both [N, k] -> states [N, H, W]."""

    def lengths(self, surface: Surface, asked: Sequence[int]) -> Sequence[int]:
        """The lengths to run it at."""
        return asked

    def tune(self, states: States, setup: Setup, try_setting: TrySetting) -> Any:
        """The best setting for maps like `states` at this length and on this link."""
        return None

"""What the schemes for moving users have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from psilink.lab.tracking.bit_pipe import frame_symbols
from shared.arrays import Floats, Integers, Requested, States
from shared.boards.carrier import best_carrier
from shared.link.feedback import Feedback
from shared.link.frames import StreamSettings
from shared.options import SendOptions
from shared.scores import loss_share
from shared.surface import Surface, are_states

REFRESH_MAPS = 100  # with no feedback, every scheme sends all that it has so often, so that it heals
REPAYMENT_MAPS = 25

Setting = Mapping[str, float]


class Run(NamedTuple):
    symbols: Integers  # [N]: all that each map cost
    gains: Floats  # [N]


class RouteScheme(ABC):
    """One scheme on one route. What does not depend on its setting is worked out once."""

    label: ClassVar[str]
    choices: ClassVar[Mapping[str, Sequence[float]]] = {}  # of each part of a setting; tuning starts from the first

    def __init__(self, requested: Requested, surface: Surface, options: SendOptions) -> None:
        assert options.target_loss_db
        carrier = best_carrier(surface, are_states(requested))
        self.states, self.options, self.target_db = carrier.carried(requested), options, options.target_loss_db
        self.settings = StreamSettings(carrier, 1, options.link, common_phase=options.common_phase)

    @abstractmethod
    def run(self, setting: Setting, rng: np.random.Generator) -> Run: ...

    def gain(self, index: int, applied: States) -> float:
        return self.settings.gains(self.states[index, None], applied[None]).item()

    def send_bits(
        self, bits: int, choice_symbols: int, error_limit: float, rng: np.random.Generator
    ) -> tuple[int, bool]:
        """What a digital frame costs, and whether it arrives. With feedback, it goes again until it does."""
        symbols, error_rate = frame_symbols(bits, self.options.link, error_limit)
        tries = int(rng.geometric(max(1 - error_rate, 0.05)))
        if self.options.feedback == Feedback.NONE:
            return symbols + choice_symbols, tries == 1
        return tries * symbols + choice_symbols, True


class Staleness:
    """Says when a map needs a frame, so that the mean loss comes to `aim` times the target."""

    def __init__(self, target_db: float, aim: float, most: float) -> None:
        """A map may lose at most `most` times that aim."""
        self._aim, self._most, self._debt = aim * loss_share(target_db), most, 0.0

    @property
    def least_gain(self) -> float:
        return 1 - self._aim * (1 - self._debt / REPAYMENT_MAPS)

    def record(self, gain: float) -> None:
        self._debt = min(
            max(self._debt + (1 - gain) / self._aim - 1, REPAYMENT_MAPS * (1 - self._most)), REPAYMENT_MAPS / 2
        )

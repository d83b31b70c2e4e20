"""When a map is sent again."""

import math
from dataclasses import dataclass

from psi_codecs.base import Codec
from shared import scores
from shared.arrays import States
from shared.link.interface import Transmission

MARGIN_DB = 2.0
GROWTH = 1.5
MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Attempt:
    """One try at one map."""

    codec: Codec
    requested: States  # [H, W]
    transmission: Transmission
    expected_loss_db: float

    def loss_db(self, applied: States) -> float:
        surface = self.transmission.settings.surface
        return abs(scores.decibels(scores.gains(self.requested[None], applied[None], surface).item()))


@dataclass(frozen=True)
class ResendPolicy:
    target_db: float | None  # none: nothing is sent again

    def lands_badly(self, attempt: Attempt, applied: States) -> bool:
        """A map that no length serves well still lands badly if it falls far below what was expected."""
        if self.target_db is None:
            return False
        return attempt.loss_db(applied) > max(self.target_db, attempt.expected_loss_db) + MARGIN_DB

    def next_length(self, attempt: Attempt, applied: States) -> int | None:
        """The least length for another attempt, if there is to be one."""
        if attempt.transmission.attempt < MAX_ATTEMPTS and self.lands_badly(attempt, applied):
            return math.ceil(GROWTH * attempt.transmission.settings.symbols)
        return None

    def missed_target(self, attempt: Attempt, applied: States) -> bool:
        """For a map's last attempt."""
        if self.target_db is None:
            return False
        out_of_reach = attempt.expected_loss_db > self.target_db and attempt.loss_db(applied) > self.target_db
        return out_of_reach or (attempt.transmission.attempt == MAX_ATTEMPTS and self.lands_badly(attempt, applied))

"""When a map is sent again. The policy sees only as much of an answer as the feedback tells."""

import math
from dataclasses import dataclass

from psi_codecs.base import Codec
from shared.arrays import States
from shared.link.frames import Answer
from shared.link.interface import Transmission
from shared.link.outcomes import Outcome
from shared.nulls import OWN_LEAK_MARGIN, LeakLimit

MARGIN_DB = 2.0  # past the target; under a target of 1 dB, it shrinks with the target
LEAK_MARGIN = 3.0  # times what may be added to a map's leak as a mean
GROWTH = 1.5
MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Attempt:
    """One try at one map."""

    codec: Codec
    requested: States  # [H, W]
    transmission: Transmission
    expected_loss_db: float
    choice_symbols: int = 0  # what naming its codec, kind and length costs
    leak_limit: LeakLimit | None = None

    def leak(self, applied: States) -> float:
        return float(self.leak_limit.leaks(applied[None])[0]) if self.leak_limit else 0.0

    def loss_db(self, applied: States) -> float:
        return self.transmission.settings.loss_db(self.requested, applied)


@dataclass(frozen=True)
class ResendPolicy:
    target_db: float | None  # none: only a frame that was declined is sent again

    def next_length(self, attempt: Attempt, heard: Answer | None) -> int | None:
        """The least length for another attempt, if there is to be one."""
        if attempt.transmission.attempt < MAX_ATTEMPTS and self._has_failed(attempt, heard):
            return max(math.ceil(GROWTH * attempt.transmission.settings.symbols), 1)
        return None

    def missed_target(self, attempt: Attempt, heard: Answer | None, held: States) -> bool:
        """After a map's last attempt: whether it is past a target that no frame was expected to meet, or given up."""
        if self.target_db is None or attempt.codec.tracks:  # a track keeps the target as a mean over its maps
            return False
        out_of_reach = attempt.expected_loss_db > self.target_db and attempt.loss_db(held) > self.target_db
        if limit := attempt.leak_limit:
            is_beyond = attempt.expected_loss_db > self.target_db or limit.own * OWN_LEAK_MARGIN > limit.asked
            out_of_reach |= is_beyond and attempt.leak(held) > limit.asked
        return out_of_reach or (attempt.transmission.attempt == MAX_ATTEMPTS and self._has_failed(attempt, heard))

    def _has_failed(self, attempt: Attempt, heard: Answer | None) -> bool:
        """A map that no length serves well has still failed if it lands far below what was expected."""
        if heard is None:
            return False
        if self.target_db is None or heard.outcome != Outcome.APPLIED or heard.states is None:
            return heard.outcome == Outcome.UNSURE
        if (
            (limit := attempt.leak_limit)
            and attempt.expected_loss_db <= self.target_db
            and limit.excess(attempt.leak(heard.states)) > LEAK_MARGIN
        ):
            return True
        expected_db = (
            self.target_db
            if attempt.codec.tracks and len(attempt.transmission.symbols)
            else max(self.target_db, attempt.expected_loss_db)
        )
        return attempt.loss_db(heard.states) > expected_db + MARGIN_DB * min(expected_db, 1)

"""The sender's picture of the last full frame that it put on the surface."""

from functools import cached_property

import numpy as np

from bs_encoder.resend import Attempt
from shared.arrays import States
from shared.link.channel import mean_reliability
from shared.link.frames import Frame

SMOOTHING = 0.3
LATELY, AT_ONCE = 1.3, 1.6  # of the target
MEAN_SLACK = 0.3  # of the target, over all its maps, for the noise in each


class HeldMap:
    """The applied map, if the feedback tells it. Else the frame is decoded without noise, and the noise allowed for."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.age_maps, self._total_loss_db, self._usual_loss_db = 0, 0.0, 0.0

    @cached_property
    def states(self) -> States:
        """[H, W]"""
        sent = self.attempt.transmission
        reliability = np.full(len(sent.symbols), mean_reliability(sent.settings.link), np.float32)
        frame = Frame(sent.codec_id, sent.settings.for_irs(), reliability * sent.symbols, reliability)
        return self.attempt.codec.decode_frame(frame).states

    @cached_property
    def noise_db(self) -> float:
        return max(self.attempt.expected_loss_db - self.attempt.loss_db(self.states), 0)

    def hear(self, states: States) -> None:
        self.states, self.noise_db = states, 0.0

    def loss_db(self, states: States) -> float:
        """What the next map [H, W] would lose under silence."""
        loss_db = self.attempt.transmission.settings.loss_db(states, self.states) + self.noise_db
        self.age_maps, self._total_loss_db = self.age_maps + 1, self._total_loss_db + loss_db
        self._usual_loss_db += max(SMOOTHING, 1 / self.age_maps) * (loss_db - self._usual_loss_db)
        return loss_db

    def is_stale(self, loss_db: float, target_db: float) -> bool:
        """Once its mean loss, or its loss of late, is over the target; or the last map's `loss_db` is far over."""
        if self.attempt.expected_loss_db > target_db:  # out of reach, so another frame would do no better
            target_db = LATELY * self.attempt.expected_loss_db
        is_over = self._total_loss_db > (target_db + 1e-6) * self.age_maps + MEAN_SLACK * target_db
        return is_over or self._usual_loss_db > LATELY * target_db or loss_db > AT_ONCE * target_db

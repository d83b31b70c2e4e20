"""What the base station may learn from the IRS, and how careful both must therefore be."""

import math
from enum import StrEnum


class Feedback(StrEnum):
    STATES = "states"  # the map that was applied
    ACK = "ack"  # the outcome alone
    NONE = "none"


# Both are odds of a failed frame under a target of 1 dB. They scale with the power that a target lets go.
# A frame is declined above these. With no feedback it is not sent again, so it has to be probably wrong.
DECLINING_ODDS = {Feedback.STATES: 0.22, Feedback.ACK: 0.1, Feedback.NONE: 1.0}
# A sender avoids frames that are forecast to fail more often than this.
SENDING_ODDS = {Feedback.STATES: 0.04, Feedback.ACK: 0.015, Feedback.NONE: 0.0025}
LEAST_SCALE = 0.4  # the networks cannot tell failures that are rarer than about one in a thousand


def min_confidence(max_loss_db: float | None, feedback: str) -> float:
    """Below this, the IRS declines a frame as `unsure`. A set length is applied as decoded."""
    return 0.0 if max_loss_db is None else 1 / (1 + DECLINING_ODDS[Feedback(feedback)] * _scale(max_loss_db))


def max_failure_risk(max_loss_db: float, feedback: str) -> float:
    return 1 - 1 / (1 + SENDING_ODDS[Feedback(feedback)] * _scale(max_loss_db))


def _scale(max_loss_db: float) -> float:
    return max((math.pow(10, max_loss_db / 10) - 1) / (math.pow(10, 0.1) - 1), LEAST_SCALE)

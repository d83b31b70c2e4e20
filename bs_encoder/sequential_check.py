"""Whether a frame meets its targets, judged from as few simulated draws of the link as will tell."""

import math
from statistics import fmean

import numpy as np

from shared.link.feedback import Feedback
from shared.nulls import LeakLimit

DRAWS_A_ROUND = 2
DOUBTED_DRAWS, UNDECIDED_DRAWS = 4, 6  # the further draws for a forecast in doubt; and for a mean near the target
# Where a bad landing stays, rarer ones are enough to miss a tighter target, and take more draws to find.
SEARCHING_SHARE, MAX_SEARCHING_DRAWS = 0.4, 48  # the draws are the first, over the share of the gain that may be lost
MIN_TAKEN_SHARE = 0.7
CLEAR_SHARE = 0.9  # of the loss that is allowed: a first draw that loses less confirms a forecast by itself
# A leak varies from draw to draw far more than a gain does. These are its draws, and the standard errors by which
# their mean must pass: where a bad landing is sent again, and where it stays.
LEAK_TEST, UNHEARD_LEAK_TEST = (8, 1.0), (32, 2.5)
HOPELESS_EXCESS = 4  # times the leak that may be added, which ends a test before it has all its draws


class SequentialCheck:
    """A sequential test of the mean gain. A `doubted` forecast has to pass it by a standard error."""

    def __init__(self, target_gain: float, feedback: str, doubted: bool, limit: LeakLimit | None) -> None:
        self._target_gain, self._feedback, self._doubted, self._limit = target_gain, feedback, doubted, limit
        is_heard = feedback == Feedback.STATES
        searching = 0 if is_heard else min(SEARCHING_SHARE / max(1 - target_gain, 1e-9), MAX_SEARCHING_DRAWS)
        leak_draws, self._leak_errors = LEAK_TEST if is_heard else UNHEARD_LEAK_TEST
        self._needed = max(searching + doubted * DOUBTED_DRAWS, leak_draws if limit else 0)
        self._draws, self._gains, self._leaks = 0, list[float](), list[float]()  # the lists are of frames taken

    def verdict_after(self, gain: float, leak: float, is_taken: bool) -> float | None:
        """After one more draw: the mean gain, or None while more draws are needed.

        A frame that leaks too much counts as one that misses the target by as much.
        """
        self._draws += 1
        if is_taken:
            self._gains.append(gain)
            self._leaks.append(leak)
            if self._draws == 1 and not self._needed and 1 - gain <= CLEAR_SHARE * (1 - self._target_gain):
                return gain
        if self._draws % DRAWS_A_ROUND:
            return None
        (mean, error), has_enough = self._mean_gain(), self._draws >= self._needed
        if (excess := self._leak_excess()) > (1 if has_enough else HOPELESS_EXCESS):
            return min(mean, 1 / (1 + (1 / self._target_gain - 1) * excess))
        passes = has_enough and mean - self._doubted * error >= self._target_gain
        fails = mean + 2 * error < self._target_gain
        return mean if passes or fails or self._draws >= self._needed + UNDECIDED_DRAWS else None

    def _mean_gain(self) -> tuple[float, float]:
        """With its standard error. A declined frame delivers nothing, unless that is rare and it is sent again."""
        is_forgiven = self._feedback != Feedback.NONE and len(self._gains) >= MIN_TAKEN_SHARE * self._draws
        gains = self._gains if is_forgiven else self._gains + [0.0] * (self._draws - len(self._gains))
        mean = fmean(gains)
        return mean, math.sqrt(fmean([(gain - mean) ** 2 for gain in gains]) / (len(gains) - 1))

    def _leak_excess(self) -> float:
        if not (self._limit and self._leaks):
            return 0.0
        error = float(np.std(self._leaks)) / math.sqrt(len(self._leaks))
        return self._limit.excess(fmean(self._leaks) + self._leak_errors * error)

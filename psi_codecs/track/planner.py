"""How many samples of the field each map gets.

A map gets silence while its forecast is under a threshold, and else a frame of the standing length. Neither needs a
header, and their mix sets the rate. The threshold falls while the stream's mean loss is over its aim, and rises while
it is under. If that is not enough, frames grow to whatever length still gains anything, and at last the track ends.
Otherwise the standing length changes only when it falls clearly short, or has long been more than enough.
"""

import bisect
import math
from collections import deque
from collections.abc import Sequence

from psi_codecs.track.frames import SAMPLE_LENGTHS
from psi_codecs.track.shadow import Situation
from shared.arrays import Flags, Floats
from shared.scores import loss_share

AIM, UNHEARD_AIM = 0.92, 0.88  # of the loss that the target allows; the second where losses are only simulated
LATER_SHARE = 0.25  # of a forecast, for the loss that a frame would leave some maps on
FIRST_THRESHOLD, LEAST_THRESHOLD, MOST_THRESHOLD = 1.1, 0.6, 1.4  # as multiples of the aim
REPAYMENT_MAPS = 20  # so many maps' worth of loss over the aim lower the threshold by 1
LEAST_SLACK = 0.15  # of the aim: the threshold is never nearer than this to the best that any length does
URGENCY_MAPS, MOST_DEBT_MAPS = 3, 30  # beyond the least threshold, so much more debt adds 1 to the urgency; its limit
OUTAGE_RISK = 0.025  # beside the least that any length has
STANDING_SLACK, STANDING_RISK = 1.3, 3.0  # the standing length is kept within these multiples of the two limits
SETTLING_MAPS = 3  # in a row get a frame after news, which does not tell how fast the turns change
REVIEWED_FRAMES, DUTY_SMOOTHING = 6, 0.05
# Longer frames less often cost the same, and survive a deep fade.
LEAST_SYMBOLS, SYMBOLS_A_BEAM = 6, 1.5
# But where the common phase needs a frame for most maps, and the beams are few, a shorter one does.
FREQUENT_SYMBOLS, FREQUENT_DUTY, FREQUENT_BEAMS = 4, 0.55, 3
MOST_VARIANCE = 3.0  # of the aim: a tracker that is less sure than this may lose its beams, whatever the forecast
MOST_COASTED_TURN_RAD = 0.25  # by which the turns may change during a silence, or the tracker may slip a cycle
LASTING_LIMIT, SMOOTHING = 1.15, 0.03  # a lasting loss of this multiple of the aim is over the target


class Planner:
    def __init__(self, target_db: float, lengths: Sequence[int], hears_loss: bool) -> None:
        """`lengths` [choices] are in symbols, from 0 for silence."""
        self._aim, self._lengths = (AIM if hears_loss else UNHEARD_AIM) * loss_share(target_db), lengths
        self._debt, self._lasting_loss = 0.0, 1.0  # the sum of the losses over the aim, and their recent mean, in aims
        self._standing, self._duty = 1, 0.0  # the second is the share of maps that have lately had a frame
        self._enough: deque[int] = deque(maxlen=REVIEWED_FRAMES)  # the least choices that would lately have done

    @property
    def is_over_target(self) -> bool:
        return self._lasting_loss > LASTING_LIMIT

    @property
    def is_hopeless(self) -> bool:
        return self.urgency > 1 and self.is_over_target and self._standing == len(self._lengths) - 1

    @property
    def urgency(self) -> float:
        """0, until the debt has taken the threshold as low as it goes."""
        return max(self._debt - REPAYMENT_MAPS * (FIRST_THRESHOLD - LEAST_THRESHOLD), 0) / URGENCY_MAPS

    def choose(self, forecasts: Floats, situation: Situation, turning_beams: int, acceleration_rad: float) -> int:
        """The length for the encoder's forecasts [3, choices].

        `turning_beams` are as `Follower` counts them, and `acceleration_rad` is what the beams share.
        """
        now, later, risks = forecasts
        losses, risks = (now + LATER_SHARE * (later - now)) / self._aim, risks - risks.min()
        threshold = max(
            FIRST_THRESHOLD - self._debt / REPAYMENT_MAPS,
            LEAST_THRESHOLD,
            losses.min() + LEAST_SLACK / (1 + self.urgency) ** 2,
        )
        least = self._least_choice(situation, turning_beams)
        self._standing = max(self._standing, least)
        is_settling = turning_beams and situation.maps_since_news < SETTLING_MAPS
        is_racing = abs(acceleration_rad) * situation.silent_maps > MOST_COASTED_TURN_RAD
        if is_settling or is_racing or situation.variance > MOST_VARIANCE * self._aim:
            losses[0] = math.inf  # which rules out silence
        enough = _first((losses <= threshold) & (risks <= OUTAGE_RISK))
        self._duty += DUTY_SMOOTHING * (bool(enough) - self._duty)
        if not enough:
            return 0
        self._enough.append(enough := max(enough, least))
        bearable = (losses <= STANDING_SLACK * threshold) & (risks <= STANDING_RISK * OUTAGE_RISK)
        if not bearable[self._standing]:
            self._stand(max(_first(bearable), least, min(self._standing + 1, enough)))
        elif len(self._enough) == REVIEWED_FRAMES:
            if (usual := sorted(self._enough)[-2]) < self._standing:
                self._stand(usual)
            elif min(self._enough) > self._standing:
                self._stand(self._standing + 1)
        return self._lengths[self._standing]

    def record(self, loss: float) -> None:
        """A map's loss, as a share of its gain."""
        self._lasting_loss += SMOOTHING * (1 - self._lasting_loss)
        self.correct(loss - self._aim)

    def correct(self, more_loss: float) -> None:
        """A map lost this much more than was recorded."""
        self._lasting_loss += SMOOTHING * more_loss / self._aim
        self._debt = min(
            max(self._debt + more_loss / self._aim, REPAYMENT_MAPS * (FIRST_THRESHOLD - MOST_THRESHOLD)), MOST_DEBT_MAPS
        )

    def _least_choice(self, situation: Situation, turning_beams: int) -> int:
        has_few_beams = situation.beams <= FREQUENT_BEAMS and not turning_beams
        if situation.fresh_phase > 1 or (has_few_beams and self._duty > FREQUENT_DUTY):
            symbols: float = FREQUENT_SYMBOLS
        else:
            symbols = max(LEAST_SYMBOLS, SYMBOLS_A_BEAM * situation.beams, 2 * (1 + turning_beams))
        return min(bisect.bisect_left(SAMPLE_LENGTHS, symbols) + 1, len(SAMPLE_LENGTHS))

    def _stand(self, choice: int) -> None:
        self._standing = choice
        self._enough.clear()


def _first(meets: Flags) -> int:
    """The first choice that meets the limits, or else the longest."""
    return int(meets.argmax()) if meets.any() else len(meets) - 1

"""A window of frames in flight, by Go-Back-N, so that the surface takes maps strictly in order."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from bs_encoder.resend import Attempt, ResendPolicy
from shared.link.feedback import Feedback
from shared.link.frames import Answer, Frame
from shared.link.interface import Link
from shared.link.outcomes import NotApplied, Outcome

MAX_LATE = 12
HOLD_CHECK_S = 0.05
LATE_PAUSE_S = 0.002  # doubles with each further try, up to half a second


class FrameSender:
    """A frame that was late or skipped is offered again as it was received, so a busy machine changes no result."""

    def __init__(self, link: Link, policy: ResendPolicy, check_due: Callable[[], None]) -> None:
        """`check_due` raises if no further frame may be sent."""
        self._link, self._policy, self._check_due = link, policy, check_due
        self._waiting: deque[Attempt] = deque()  # the first of them are in flight
        self._in_flight, self._holding_back = 0, False
        self._held_until_s = 0.0  # on `time.perf_counter`

    def hold(self, dwell_s: float) -> None:
        """No frame leaves for so long from now."""
        self._held_until_s = time.perf_counter() + dwell_s if dwell_s else 0.0

    def wait_out_hold(self) -> None:
        """Unless the request is no longer due."""
        with suppress(NotApplied):
            while self._held_until_s and (left_s := self._held_until_s - time.perf_counter()) > 0:
                self._check_due()
                time.sleep(min(left_s, HOLD_CHECK_S))

    def queue(self, attempts: Sequence[Attempt]) -> None:
        self._link.expect([attempt.transmission for attempt in attempts])
        self._waiting.extend(attempts)

    def queue_first(self, attempt: Attempt) -> None:
        """The frames in flight go again after it."""
        self.go_back()
        self._waiting.appendleft(attempt)

    def go_back(self) -> bool:
        """Leave no frame in flight. Returns whether the surface took one of them."""
        self._in_flight = 0
        return any(answer.outcome == Outcome.APPLIED for answer in self._link.flush())

    def next_answer(self, meanwhile: Callable[[], None]) -> tuple[Attempt, Answer, int]:
        """The oldest attempt, its answer, and how often the IRS found it late. `meanwhile` runs once it has left."""
        late = 0
        self.wait_out_hold()
        self._fill_window()
        meanwhile()
        while True:
            answer = self._link.answer()
            self._in_flight -= 1
            late += answer.outcome == Outcome.LATE
            if answer.outcome not in (Outcome.LATE, Outcome.SKIPPED) or late == MAX_LATE:
                return self._waiting.popleft(), answer, late
            self.go_back()
            if late > 1:
                time.sleep(min(LATE_PAUSE_S * 2 ** (late - 2), 0.5))
            self._fill_window()

    def _fill_window(self) -> None:
        window = min(self._link.window, len(self._waiting))
        while not self._in_flight or (self._in_flight < window and not self._holding_back):
            self._check_due()
            attempt = self._waiting[self._in_flight]
            arriving = self._link.send(attempt.transmission)
            self._in_flight += 1
            self._holding_back = window == 1 or self._will_go_again(attempt, arriving)

    def _will_go_again(self, attempt: Attempt, arriving: Frame | None) -> bool:
        """The IRS cannot tell that a map has landed badly, and would apply the next before it was sent again.

        So where the link shows what will arrive, later frames wait for such a map. Only their timing changes.
        """
        if arriving is None or arriving.lost or self._policy.target_db is None or arriving.feedback != Feedback.STATES:
            return False
        foreseen = Answer(Outcome.APPLIED, states=attempt.codec.decode_frame(arriving).states)
        return self._policy.next_length(attempt, foreseen) is not None

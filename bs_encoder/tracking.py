"""A tracked stream: whether each map gets silence, a frame of the track codec, or a full frame.

A stream is in one of two states. While it *holds*, the surface keeps the last full frame, and maps that it still serves
get silence. While it *tracks*, the IRS's filter follows the user's beams. Maps that are unrelated, or that beams cannot
make, get full frames, just as they would without tracking.
"""

import math
from collections import deque

from bs_encoder.held_map import HeldMap
from bs_encoder.resend import Attempt
from psi_codecs.track.codec import TrackCodec
from psi_codecs.track.session import LIST_PERIOD_MAPS, SILENCE, Plan, TrackSession, TrackSettings
from shared.arrays import States
from shared.link.feedback import Feedback
from shared.link.frames import Answer
from shared.link.outcomes import Outcome

HOLD_PERIOD_MAPS = 100  # with no feedback, a full frame is sent again so often, in case the surface has lost it
# Slow maps are held, with full frames at a share of the target. That leaves room, as a share of it, to go stale in.
LASTING_SHARE, LASTING_ROOM = 0.7, 0.6
TRACKING_SYMBOLS = 1.5  # about the least that a track costs a map
STILL_MAPS, RESTING_SHARE = 32, 0.7  # so often a track ends, if holding would cost under this share of it
NOISE_LIMIT, NOISE_SLACK = 0.7, 0.15  # maps in a row that differ by more of the target are moving
# Tracking has to earn its keep, counted in full frames. It may be so far behind, and gets back a share of each.
MAX_ARREARS, MAX_SAVINGS, FORGIVEN_SHARE = 8.0, 12.0, 0.015
FIRST_PAUSE_MAPS, LONGEST_PAUSE_MAPS = 30, 480  # after a track that could not keep the target
LASTING_TRACK_MAPS = 120
TRIAL_MAPS = 3  # while it is behind, the sender's filter must foresee so many maps before a track starts
TRIAL_LIMIT = 2.0  # of the target
BORROWED_MAPS, BORROWED_SYMBOLS, REPAYMENT_MAPS = 25, 200, 80  # at a set length


class TrackedStream:
    def __init__(self, codec: TrackCodec, settings: TrackSettings) -> None:
        self.codec, self.settings, self._target_db = codec, settings, settings.stream.max_loss_db
        self.step = 0  # the number of the last map
        self.session: TrackSession | None = None  # while it tracks
        self._on_trial: tuple[TrackSession, int] | None = None  # with the maps that it has yet to foresee
        self._held: HeldMap | None = None
        self._maps_left = math.inf  # until the held map is sent again
        self._recent: deque[States] = deque(maxlen=STILL_MAPS)
        self._tightness, self._repeats_owed, self._began_at = 1.0, 0, 0
        self._full_symbols, self._savings, self._spent = 1, 0.0, 0
        self._pause_maps, self._paused_until = 0, 0
        self._balance, self._set_length = 0, 0  # at a set length: the symbols not spent, and the standing length

    @property
    def full_target_db(self) -> float | None:
        return self._target_db and self._tightness * self._target_db

    @property
    def just_started(self) -> bool:
        return self.step == self._began_at

    def plan(self, states: States) -> Plan | None:
        """What the next map [H, W] gets. None is a full frame."""
        self.step += 1
        self._recent.append(states.copy())
        if self._target_db is None:
            return self._plan_at_set_length()
        if self.session:
            goes_on = not self.session.planner.is_hopeless and self.session.follow(states)
            if goes_on and self._savings > -MAX_ARREARS and not self._has_come_to_rest():
                return self.session.plan(self.step)
            if self.session.planner.is_over_target:
                self._pause()
            return None
        if held := self._held:
            self._maps_left -= 1
            loss_db = held.loss_db(states)
            if not held.is_stale(loss_db, self._target_db):
                self._on_trial = None
                return SILENCE._replace(expected_loss_db=loss_db) if self._maps_left > 0 else None
            is_slow = self._holding_symbols(held.attempt.requested, held.age_maps) < TRACKING_SYMBOLS
            if is_slow and (self._tightness == 1 or held.age_maps * TRACKING_SYMBOLS > self._full_symbols):
                self._tightness = LASTING_SHARE
                return None
        self._tightness = 1.0
        return self._start()

    def plan_again(self, at_least: int) -> Plan | None:
        """A second frame for the last map, which landed badly."""
        return self.session.plan(self.step, at_least=at_least) if self.session else None

    def note(self, attempt: Attempt, symbols: int) -> None:
        """The map's last attempt, and what all of them cost."""
        self._balance += self.settings.stream.symbols - symbols
        self._spent += symbols * (self.step > self._began_at)
        if attempt.codec.tracks:
            self._savings = min(self._savings + 1 - symbols / self._full_symbols, MAX_SAVINGS)
            return
        is_news = self.session or not self._held or self._maps_left > 0
        self._repeats_owed = self.settings.repeats if is_news else max(self._repeats_owed - 1, 0)
        is_unheard = self.settings.stream.feedback == Feedback.NONE
        self._held = HeldMap(attempt)
        self._maps_left = (1 if self._repeats_owed else HOLD_PERIOD_MAPS) if is_unheard else math.inf
        self._full_symbols = len(attempt.transmission.symbols) + attempt.choice_symbols
        self.session, self._began_at, self._savings = None, self.step, self._savings + FORGIVEN_SHARE

    def hear(self, attempt: Attempt, heard: Answer) -> None:
        """What the feedback tells of a map's last attempt. It may come some maps late."""
        if attempt.transmission.step < self._began_at:
            return
        is_full = not attempt.codec.tracks
        if heard.outcome == Outcome.UNSURE or (is_full and heard.outcome == Outcome.DROPPED):
            self.session = self._held = None
        elif heard.outcome == Outcome.DROPPED:
            if self.session and attempt.transmission.kind:
                self.session.announce_again()
        elif heard.states is not None and self.session:
            if self.settings.hears_loss:
                self.session.hear_loss(attempt.loss_db(heard.states), attempt.expected_loss_db)
        elif heard.states is not None and self._held:
            self._held.hear(heard.states)

    def _pause(self) -> None:
        """A fresh start often mends a track. The pause begins, and doubles, if tracks go on failing soon after one."""
        if self.step - self._began_at > LASTING_TRACK_MAPS:
            self._pause_maps = 0
        self._paused_until = self.step + self._pause_maps
        self._pause_maps = min(max(2 * self._pause_maps, FIRST_PAUSE_MAPS), LONGEST_PAUSE_MAPS)

    def _start(self) -> Plan | None:
        """The first frame of a track, if the last maps make one that is worth trying."""
        if len(self._recent) < 2 or self.step < self._paused_until or self._savings < -MAX_ARREARS / 2:
            return None
        session, wanted = self._on_trial or (None, 0)
        limit_db = TRIAL_LIMIT * (self._target_db or math.inf)
        if session and session.follow(self._recent[-1]) and session.follower.surprise_db < limit_db:
            wanted -= 1
        else:
            session, wanted = TrackSession(self.codec, self.settings), TRIAL_MAPS * (self._savings < 0)
            if not session.start(self._recent[-2], self._recent[-1]):
                self._on_trial = None
                return None
        self._on_trial = (session, wanted) if wanted else None
        if wanted:
            return None
        self.session, self._began_at, self._spent = session, self.step, 0
        self._savings = max(self._savings, session.list_symbols / self._full_symbols - MAX_ARREARS / 2)
        return session.plan(self.step)

    def _plan_at_set_length(self) -> Plan | None:
        """Announcements borrow symbols, and the samples after them are shortened until those are paid back."""
        mean = self.settings.stream.symbols
        if self.session and not self.session.follow(self._recent[-1]):
            self.session = None
        in_debt = self._balance < -BORROWED_MAPS * mean - BORROWED_SYMBOLS
        if not self.session:
            self._savings = 0.0
            return SILENCE if in_debt else self._start()
        period = LIST_PERIOD_MAPS[Feedback(self.settings.stream.feedback)]
        affordable = (
            mean + (self._balance - self.session.list_symbols) / REPAYMENT_MAPS - self.session.list_symbols / period
        )
        if not affordable - 1.5 < self._set_length < affordable + 0.5:
            self._set_length = min(round(affordable), mean)
        if self._set_length < 2:  # every so many maps get one sample
            return self.session.plan(self.step, 2 * (self.step % math.ceil(2 / max(affordable, 0.25)) == 0))
        return self.session.plan(self.step, self._set_length)

    def _has_come_to_rest(self) -> bool:
        """Now and then: whether holding would have cost clearly less than the track did."""
        if (self.step - self._began_at) % STILL_MAPS:
            return False
        spent, self._spent = self._spent / STILL_MAPS, 0
        holding = max(
            self._holding_symbols(self._recent[-1 - age], age) for age in (STILL_MAPS // 2 - 1, STILL_MAPS - 1)
        )
        if holding < min(RESTING_SHARE * spent, TRACKING_SYMBOLS) or not holding:
            self._tightness = LASTING_SHARE if holding else 1.0
            return True
        return False

    def _holding_symbols(self, earlier: States, age_maps: int) -> float:
        """What full frames would cost a map, if the maps go on moving as they have since an earlier one [H, W].

        A steady motion loses with the square of time. The change from one map to the next stands for their noise.
        """
        stream, target_db, (before, last) = self.settings.stream, self._target_db or 0, list(self._recent)[-2:]
        noise_db = stream.loss_db(last, before)
        if noise_db > NOISE_LIMIT * target_db:
            return math.inf
        moved_db = max(stream.loss_db(last, earlier) - (1 + NOISE_SLACK) * noise_db, 0)
        return self._full_symbols * math.sqrt(moved_db / (LASTING_ROOM * target_db)) / age_maps

"""Sharing one IRS between a bulk request and a live one. The live one goes ahead at the next frame."""

import math
import threading

from shared.link.frames import Answer, Frame
from shared.link.interface import IrsPort


class Turns:
    """Whose frames are in flight on a connection."""

    def __init__(self, connection: IrsPort) -> None:
        self.connection, self.live_waiting = connection, False
        self._is_taken, self._changed = False, threading.Condition()

    def take(self, live: bool) -> None:
        """At most one bulk and one live request call this at a time."""
        with self._changed:
            self.live_waiting |= live
            self._changed.wait_for(lambda: not self._is_taken and (live or not self.live_waiting))
            self._is_taken, self.live_waiting = True, False

    def give_back(self) -> None:
        with self._changed:
            self._is_taken = False
            self._changed.notify_all()


class SharedPort:
    """One request's `IrsPort`. It has the turn only while it has frames in flight."""

    def __init__(self, turns: Turns, live: bool) -> None:
        self._turns, self._live, self._in_flight = turns, live, 0
        self.prepare, self.is_radio = turns.connection.prepare, turns.connection.is_radio

    @property
    def round_trip_s(self) -> float:
        return self._turns.connection.round_trip_s

    @property
    def has_room(self) -> bool:
        return not self._turns.live_waiting

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        if not self._in_flight:
            self._turns.take(self._live)
        self._in_flight += 1
        self._turns.connection.put(frame, follows, expiry_s)

    def get(self) -> Answer:
        try:
            return self._turns.connection.get()
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._turns.give_back()

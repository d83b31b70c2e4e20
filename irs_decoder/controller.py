"""The IRS's work, apart from any transport: decode a frame and, if it is still due, set the surface."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np
from cachetools import LRUCache

from irs_decoder.budgets import packet_mib
from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.runtime import Decoders
from psi_codecs.packets.format import Packet
from shared.arrays import States
from shared.errors import InputError
from shared.link.frames import Ack, AnyFrame
from shared.link.outcomes import NotApplied, Outcome
from shared.surface import Surface

REMEMBERED_SESSIONS = 64


class Controller:
    def __init__(self, decoders: Decoders, driver: SurfaceDriver, deadline_s: float = math.inf) -> None:
        self._decoders, self._driver = decoders, driver
        self._deadline_s = deadline_s
        self._newest: LRUCache[int, int] = LRUCache(REMEMBERED_SESSIONS)  # each session's last sequence applied
        self._too_late: tuple[AnyFrame, States] | None = None
        self._lock = threading.Lock()

    def apply(
        self,
        frame: AnyFrame,
        arrival_s: float,
        place: tuple[int, int] | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> Ack:
        """`arrival_s` is on `time.perf_counter`, and `place` is the frame's (session, sequence).

        Raises NotApplied, or InputError for a malformed frame; the surface then keeps its last good map.
        """
        with self._lock:
            if place:
                self._check_order(*place)
            states = self._decode(frame)
            if (taken_s := time.perf_counter() - arrival_s) > self._deadline_s or not is_wanted():
                # The sender will offer it again. With the work kept, even a slow frame then makes it.
                self._too_late = frame, states
                raise NotApplied(
                    Outcome.LATE,
                    f"a frame took {1e3 * taken_s:.3g} ms, and the IRS's budget is {1e3 * self._deadline_s:g} ms",
                )
            try:
                self._driver.apply(states)
            except Exception as error:  # a user's driver must not take the node down
                raise NotApplied(Outcome.SURFACE_FAULT, str(error) or repr(error)) from error
            if place:
                self._newest[place[0]] = place[1]
        return Ack(states, time.perf_counter() - arrival_s)

    def _check_order(self, session: int, sequence: int) -> None:
        newest = self._newest.get(session, -1)
        if sequence == newest:
            raise NotApplied(Outcome.REPEATED, f"frame {sequence} has been applied already")
        if sequence < newest:
            raise NotApplied(Outcome.OVERTAKEN, f"frame {sequence} came after frame {newest}")

    def _decode(self, frame: AnyFrame) -> States:
        kept, self._too_late = self._too_late, None
        if kept and _are_equal(kept[0], frame):
            return kept[1]
        if not isinstance(frame, bytes):
            self._check_surface(frame.header.surface)
            return self._decoders.decode(frame)
        packet = Packet.parse(frame)
        if packet.size_bytes != len(frame):
            raise InputError("a frame holds exactly one packet")
        self._check_surface(packet.surface)
        self._decoders.make_room(packet.surface, packet_mib(packet.surface.elements))
        return packet.states()

    def _check_surface(self, surface: Surface) -> None:
        if self._driver.surface not in (None, surface):
            raise NotApplied(
                Outcome.WRONG_SURFACE, f"the surface is {self._driver.surface}, and the frame is for {surface}"
            )


def _are_equal(first: AnyFrame, second: AnyFrame) -> bool:
    if isinstance(first, bytes) or isinstance(second, bytes):
        return first == second
    return (
        first.header == second.header
        and np.array_equal(first.received, second.received)
        and np.array_equal(first.reliability, second.reliability)
    )

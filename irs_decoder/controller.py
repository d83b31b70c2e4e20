"""The IRS's work, apart from any transport: decode a frame, set the surface, measure the time."""

import threading
import time

from irs_decoder.budgets import Budgets
from irs_decoder.decoder import Decoders
from shared.arrays import States
from shared.frame import Ack, Frame


class Controller:
    """Drives a virtual surface, which takes any shape and holds the last map applied."""

    def __init__(self, decoders: Decoders, budgets: Budgets) -> None:
        self.budgets = budgets
        self.states: States | None = None
        self._decoders = decoders
        self._lock = threading.Lock()

    def apply(self, frame: Frame) -> Ack:
        start = time.perf_counter()
        with self._lock:
            self.states = states = self._decoders.decode(frame)
        decode_s = time.perf_counter() - start
        return Ack(states, decode_s, late=decode_s * 1e3 > self.budgets.latency_ms)

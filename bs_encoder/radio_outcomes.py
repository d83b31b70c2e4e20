"""The outcomes that an IRS on a radio reports over gRPC."""

import queue
import threading
import time
from contextlib import suppress

import grpc

from shared.link.frames import Answer, Frame
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import read_ack

# A burst counts as missed after so long, or after so many times the slowest of the last round trips.
FIRST_PATIENCE_S, LEAST_PATIENCE_S, ROUND_TRIPS = 2.0, 0.25, 4
SLOWEST_SYMBOL_S = 1e-5  # is allowed beside that


class RadioOutcomes:
    """One call of `Listen`."""

    def __init__(self, stub: irs_pb2_grpc.IrsStub) -> None:
        self.call, self._acks = stub.Listen(irs_pb2.IrsStatusRequest()), queue.SimpleQueue[irs_pb2.Ack]()
        self._patience_s = FIRST_PATIENCE_S
        self.call.initial_metadata()  # from here on, the IRS reports every burst
        threading.Thread(target=self._listen, daemon=True).start()

    def forget(self) -> None:
        """All that has come so far."""
        while not self._acks.empty():
            self._acks.get()

    def wait_for(self, number: int, frame: Frame) -> Answer | None:
        """The outcome of the next burst with this number; None if none comes in time."""
        start_s = time.perf_counter()
        deadline_s = start_s + self._patience_s + SLOWEST_SYMBOL_S * len(frame.received)
        with suppress(queue.Empty):
            while (ack := self._acks.get(timeout=max(deadline_s - time.perf_counter(), 0))).sequence != number:
                self._patience_s *= 2  # that was the answer to a burst which had been given up
            taken_s = time.perf_counter() - start_s
            self._patience_s = max(0.7 * self._patience_s, ROUND_TRIPS * taken_s, LEAST_PATIENCE_S)
            return read_ack(ack, frame.settings.surface)
        return None

    def close(self) -> None:
        self.call.cancel()

    def _listen(self) -> None:
        with suppress(grpc.RpcError):
            for ack in self.call:
                self._acks.put(ack)

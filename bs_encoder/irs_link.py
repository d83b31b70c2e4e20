"""The base station's one long-lived stream to an IRS node."""

import itertools
import threading
from collections.abc import Callable, Mapping

import grpc

from shared.errors import NodeError
from shared.frame import Ack, Frame
from shared.rpc import irs_pb2, irs_pb2_grpc
from shared.rpc.control_link import frame_message, read_ack
from shared.rpc.transport import LockStep, open_channel

CONNECT_TIMEOUT_S = 1.0
RETRY_PAUSE_S = 0.2
SEND_PATIENCE_S = 2.0  # how long a frame waits for a connection


class IrsLink:
    """Keeps a stream open, and reconnects when it breaks. It connects only to an IRS with our models."""

    def __init__(
        self, target: str, models: Mapping[str, str], on_problem: Callable[[str | None], None] = lambda problem: None
    ) -> None:
        """`models` maps ids to labels. `on_problem` hears why the link is down, and None when it is up."""
        self.target, self._models, self._on_problem = target, models, on_problem
        self._channel = open_channel(target)
        self._stub = irs_pb2_grpc.IrsStub(self._channel)
        self._sequence = itertools.count(1)
        self._stream: LockStep[irs_pb2.Frame, irs_pb2.Ack] | None = None
        self._problem: str | None = f"the IRS at {target} has not answered yet"
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, daemon=True)
        self._keeper.start()

    def apply(self, frame: Frame) -> Ack:
        """Send one frame and wait for its answer. Callers take turns."""
        with self._changed:
            stream = self._changed.wait_for(self._live_stream, SEND_PATIENCE_S)
            if stream is None:
                raise NodeError(self._problem or f"lost the IRS at {self.target}")
        try:
            answer = stream.exchange(frame_message(frame, next(self._sequence)))
        except (grpc.RpcError, StopIteration):
            raise NodeError(f"lost the IRS at {self.target}") from None
        return read_ack(answer, frame.header.surface)

    def status(self) -> irs_pb2.IrsStatus:
        try:
            return self._stub.GetStatus(irs_pb2.IrsStatusRequest(), timeout=CONNECT_TIMEOUT_S, wait_for_ready=True)
        except grpc.RpcError:
            raise NodeError(f"cannot reach an IRS at {self.target}") from None

    def close(self) -> None:
        self._closing.set()
        self._keeper.join()
        self._channel.close()

    def _live_stream(self) -> LockStep[irs_pb2.Frame, irs_pb2.Ack] | None:
        return self._stream if self._stream and self._stream.call.is_active() else None

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            if self._live_stream() is None:
                self._reconnect()
            self._closing.wait(RETRY_PAUSE_S)
        if self._stream:
            self._stream.close()

    def _reconnect(self) -> None:
        if self._stream:
            self._stream.close()
            self._publish(None, f"lost the IRS at {self.target}")
        try:
            theirs = self.status().models
        except NodeError as error:
            return self._publish(None, str(error))
        if lacking := [f"{label} ({key})" for key, label in self._models.items() if key not in theirs]:
            return self._publish(
                None,
                f"the IRS at {self.target} does not hold the model {', '.join(lacking)}: "
                "give both nodes the same release and the same --model",
            )
        return self._publish(LockStep(self._stub.Apply), None)

    def _publish(self, stream: LockStep[irs_pb2.Frame, irs_pb2.Ack] | None, problem: str | None) -> None:
        with self._changed:
            if problem != self._problem:
                self._on_problem(problem)
            self._stream, self._problem = stream, problem
            self._changed.notify_all()

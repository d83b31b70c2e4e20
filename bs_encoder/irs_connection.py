"""The base station's one long-lived stream to an IRS node."""

import itertools
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

import grpc

from shared.link.frames import Answer, Frame
from shared.link.outcomes import NotApplied, Outcome
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import frame_message, read_ack
from shared.serving.rpc.transport import Duplex, open_channel
from shared.serving.tls import Tls
from shared.surface import Surface

STATUS_TIMEOUT_S = 1.0
WATCH_PERIOD_S = 0.1
PATIENCE_S = 4.0  # how long after a break frames wait for the IRS to come back
ANSWER_TIMEOUT_S = 15.0  # for an IRS that answers pings, but whose driver hangs

Stream = Duplex[irs_pb2.Frame, irs_pb2.Ack]


class IrsConnection:
    """Keeps a stream open, and reconnects when it breaks. It connects only to an IRS with our models."""

    def __init__(
        self,
        target: str,
        models: Mapping[str, str],
        tls: Tls | None = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        """`models` maps ids to labels. `on_change` is called whenever `problem` changes."""
        self.target, self._models, self._on_change = target, models, on_change
        self.problem: str | None = f"the IRS at {target} has not answered yet"
        self.surface: Surface | None = None  # the one that the IRS is configured for, if any
        self.physical: bool | None = None  # not known before the first connection
        self._channel = open_channel(target, tls)
        self._stub = irs_pb2_grpc.IrsStub(self._channel)
        self._session, self._sequence = secrets.randbits(64), itertools.count(1)
        self._stream: Stream | None = None
        self._unanswered, self._given_up = deque[Frame](), deque[Answer]()
        self._written_to: Stream | None = None  # the stream that the unanswered frames are on
        self.round_trip_s, self._put_at = PATIENCE_S, 0.0  # the shortest seen
        self._failing_as, self._down_since = Outcome.UNREACHABLE, time.monotonic()
        self._asked_at: float | None = None
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, daemon=True)

    def start(self) -> "IrsConnection":
        self._keeper.start()
        return self

    def put(self, frame: Frame, follows: bool) -> None:
        """As `IrsPort.put`. Callers take turns, and leave no frame unanswered."""
        if not self._unanswered:
            self._written_to, self._put_at = self._stream, time.perf_counter()
        self._unanswered.append(frame)
        if self._written_to:
            self._written_to.put(frame_message(frame, self._session, next(self._sequence), follows))

    def get(self) -> Answer:
        """As `IrsPort.get`, across one restart of the IRS."""
        if not self._given_up:
            try:
                return self._next_answer()
            except NotApplied as error:
                answer = Answer(error.outcome, str(error), in_doubt=self._written_to is not None)
                self._given_up.extend(answer for _ in self._unanswered)
                self._unanswered.clear()
        return self._given_up.popleft()

    def _next_answer(self) -> Answer:
        for _ in range(2):
            if (stream := self._wait_for_stream()) is not self._written_to:
                self._written_to = stream
                for number, frame in enumerate(self._unanswered):
                    stream.put(frame_message(frame, self._session, next(self._sequence), follows=number > 0))
            self._asked_at = time.monotonic()
            try:
                answer = read_ack(stream.get(), self._unanswered[0].settings.surface)
            except (grpc.RpcError, StopIteration):
                self._lose(stream)
                continue
            finally:
                self._asked_at = None
            self._unanswered.popleft()
            if not self._unanswered:
                self.round_trip_s = min(self.round_trip_s, time.perf_counter() - self._put_at - answer.decode_s)
            return answer
        raise NotApplied(Outcome.UNREACHABLE, f"lost the IRS at {self.target}")

    def status(self) -> irs_pb2.IrsStatus:
        try:
            return self._stub.GetStatus(irs_pb2.IrsStatusRequest(), timeout=STATUS_TIMEOUT_S, wait_for_ready=True)
        except grpc.RpcError:
            raise NotApplied(Outcome.UNREACHABLE, f"cannot reach an IRS at {self.target}") from None

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            if self._stream:
                self._stream.close()
            self._changed.notify_all()
        self._channel.close()

    def _wait_for_stream(self) -> Stream:
        with self._changed:
            while self._stream is None:
                left_s = self._down_since + PATIENCE_S - time.monotonic()
                if left_s <= 0 or self._failing_as != Outcome.UNREACHABLE or self._closing.is_set():
                    raise NotApplied(self._failing_as, self.problem or "")
                self._changed.wait(left_s)
            return self._stream

    def _lose(self, stream: Stream) -> None:
        with self._changed:
            if self._stream is stream:
                stream.close()
                self._down_since = time.monotonic()
                self._publish(None, f"lost the IRS at {self.target}")

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            stream, asked_at = self._stream, self._asked_at
            if stream and (
                not stream.call.is_active() or (asked_at and time.monotonic() - asked_at > ANSWER_TIMEOUT_S)
            ):
                self._lose(stream)
            if self._stream is None:
                with suppress(ValueError):  # the channel was closed meanwhile
                    self._connect()
            self._closing.wait(WATCH_PERIOD_S)

    def _connect(self) -> None:
        try:
            status = self.status()
        except NotApplied as error:
            return self._publish(None, str(error))
        if lacking := [f"{label} ({key})" for key, label in self._models.items() if key not in status.models]:
            problem = f"the IRS at {self.target} does not hold the model {', '.join(lacking)}"
            return self._publish(None, f"{problem}: give both nodes the same release and --model", Outcome.WRONG_MODEL)
        self.surface = Surface(status.rows, status.cols, status.bits) if status.bits else None
        self.physical = status.physical
        return self._publish(Duplex(self._stub.Apply), None)

    def _publish(self, stream: Stream | None, problem: str | None, failing_as: Outcome = Outcome.UNREACHABLE) -> None:
        with self._changed:
            changed = problem != self.problem
            self._stream, self.problem, self._failing_as = stream, problem, failing_as
            self._changed.notify_all()
            if changed and not self._closing.is_set():
                self._on_change()

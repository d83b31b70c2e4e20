"""The base station's one long-lived gRPC stream to an IRS node."""

import itertools
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

import grpc

from bs_encoder.frame_stream import FrameStream
from bs_encoder.radio_outcomes import RadioOutcomes
from shared.boards.board import Board
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.outcomes import NotApplied, Outcome
from shared.serving.addresses import DEFAULT_IRS, NO_IRS
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import frame_message, read_ack, settings_message
from shared.serving.rpc.transport import open_channel
from shared.serving.tls import Tls
from shared.surface import Surface

STATUS_TIMEOUT_S = 2.0
WATCH_PERIOD_S, PULSE_PERIOD_S = 0.1, 0.5
PREPARE_TIMEOUT_S = 60.0
PATIENCE_S = 4.0  # how long after a break frames wait for the IRS to come back


class IrsConnection:
    """An `IrsPort` that keeps a stream open, and reconnects when it breaks, but only to an IRS with our models."""

    has_room, is_radio = True, False

    def __init__(
        self,
        target: str,
        models: Mapping[str, str],
        tls: Tls | None = None,
        on_change: Callable[[], None] | None = None,
        for_outcomes: bool = False,
    ) -> None:
        """`models` maps ids to labels. `on_change` is called whenever `problem` changes.

        `for_outcomes` is for an IRS on a radio, which is sent no frames.
        """
        self._for_outcomes = for_outcomes
        self._outcomes: RadioOutcomes | None = None
        self.target, self._models, self._tls, self._on_change = target, models, tls, on_change
        self.problem: str | None = f"the IRS at {target} has not answered yet"
        self.surface: Surface | None = None  # the one that the IRS is configured for, if any
        self.physical: bool | None = None  # not known before the first connection
        self.round_trip_s = PATIENCE_S  # the shortest seen
        self._channel = open_channel(DEFAULT_IRS if target == NO_IRS else target, tls)  # which connects only when used
        self._stub = irs_pb2_grpc.IrsStub(self._channel)
        self._session, self._sequence = secrets.randbits(64), itertools.count(1)
        self._stream: FrameStream | None = None
        self._written_to: FrameStream | None = None  # the stream that the unanswered frames are on
        self._unanswered, self._given_up, self._put_at = deque[tuple[Frame, float]](), deque[Answer](), 0.0
        self._prepared: dict[str, tuple[StreamSettings, int]] = {}  # by codec id, for one surface
        # The IRS's clock less ours. Each is too low by the time that its pulse took to come back, and so is safe.
        self._clock_offsets_s: deque[float] = deque(maxlen=4)
        self._failing_as, self._down_since = Outcome.UNREACHABLE, time.monotonic()
        self._changed, self._closing = threading.Condition(), threading.Event()

    def start(self) -> "IrsConnection":
        if self.target == NO_IRS:
            self.physical, self.problem = True, None
        else:
            threading.Thread(target=self._keep_connected, daemon=True).start()
        return self

    @property
    def board(self) -> Board | None:
        return self.surface.board if self.surface else None

    def outcomes(self) -> RadioOutcomes | None:
        """Raises NotApplied if the IRS is not there."""
        self._wait_for_stream()
        return self._outcomes

    def wait_for_first_answer(self) -> None:
        """A node that has just started does not yet know the surface."""
        if self.physical is None:
            with suppress(NotApplied):
                self._wait_for_stream()

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        if self._prepared.get(codec_id) == (settings, longest):
            return
        message = settings_message(codec_id, settings, self.board)
        with suppress(NotApplied, grpc.RpcError, ValueError):  # the stream's first frame will meet the same fault
            self._wait_for_stream()
            self._stub.Prepare(
                irs_pb2.Opening(settings=message, shortest=settings.symbols, longest=longest), timeout=PREPARE_TIMEOUT_S
            )
            same_surface = {key: each for key, each in self._prepared.items() if each[0].surface == settings.surface}
            self._prepared = same_surface | {codec_id: (settings, longest)}

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        """Callers take turns, and leave no frame unanswered."""
        if not self._unanswered:
            self._written_to, self._put_at = self._stream, time.perf_counter()
        self._unanswered.append((frame, expiry_s))
        if self._written_to:
            self._write(self._written_to, frame, follows, expiry_s)

    def get(self) -> Answer:
        """Across one restart of the IRS."""
        if not self._given_up:
            try:
                return self._next_answer()
            except NotApplied as error:
                answer = Answer(error.outcome, str(error), in_doubt=self._written_to is not None)
                self._given_up.extend([answer] * len(self._unanswered))
                self._unanswered.clear()
        return self._given_up.popleft()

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

    def _write(self, stream: FrameStream, frame: Frame, follows: bool, expiry_s: float) -> None:
        message = frame_message(frame, self._session, next(self._sequence), follows, self.board)
        if expiry_s < math.inf:
            message.expiry_s = expiry_s + max(self._clock_offsets_s.copy())
        stream.put(message)

    def _next_answer(self) -> Answer:
        for _ in range(2):
            if (stream := self._wait_for_stream()) is not self._written_to:
                self._written_to = stream
                for number, (frame, expiry_s) in enumerate(self._unanswered):
                    self._write(stream, frame, number > 0, expiry_s)
            try:
                ack = stream.get()
            except (grpc.RpcError, StopIteration):
                self._lose(stream)
                continue
            answer = read_ack(ack, self._unanswered.popleft()[0].settings.surface)
            if not self._unanswered:
                self.round_trip_s = min(self.round_trip_s, time.perf_counter() - self._put_at - answer.decode_s)
            return answer
        raise NotApplied(Outcome.UNREACHABLE, f"lost the IRS at {self.target}")

    def _wait_for_stream(self) -> FrameStream:
        with self._changed:
            while self._stream is None:
                left_s = self._down_since + PATIENCE_S - time.monotonic()
                if left_s <= 0 or self._failing_as != Outcome.UNREACHABLE or self._closing.is_set():
                    raise NotApplied(self._failing_as, self.problem or "")
                self._changed.wait(left_s)
            return self._stream

    def _lose(self, stream: FrameStream) -> None:
        with self._changed:
            if self._stream is stream:
                stream.close()
                self._down_since, self._prepared = time.monotonic(), {}
                self._publish(None, f"lost the IRS at {self.target}")

    def _keep_connected(self) -> None:
        pulse_due_s = 0.0
        while not self._closing.is_set():
            with suppress(ValueError, grpc.RpcError):  # the channel was closed meanwhile, or the stream is about to be
                if (stream := self._stream) is None:
                    self._connect()
                elif not stream.call.is_active():
                    self._lose(stream)
                elif time.monotonic() > pulse_due_s:
                    problem, pulse_due_s = self._take_pulse(), time.monotonic() + PULSE_PERIOD_S
                    with self._changed:
                        if self._stream is stream:
                            self._publish(stream, problem)
            self._closing.wait(WATCH_PERIOD_S)

    def _take_pulse(self) -> str | None:
        """Cristian's algorithm for the IRS's clock. Returns what keeps the IRS from being ready."""
        pulse = self._stub.GetPulse(irs_pb2.IrsStatusRequest(), timeout=STATUS_TIMEOUT_S)
        self._clock_offsets_s.append(pulse.clock_s - time.perf_counter())
        return f"the IRS at {self.target} is not ready: {pulse.problem}" if pulse.problem else None

    def _connect(self) -> None:
        try:
            status = self.status()
        except NotApplied as error:
            with self._changed:  # a new channel looks the name up at once, where the old one would back off
                if not self._closing.is_set():
                    old, self._channel = self._channel, open_channel(self.target, self._tls)
                    self._stub = irs_pb2_grpc.IrsStub(self._channel)
                    old.close()
            return self._publish(None, str(error) + f" (for a radio alone, give --irs {NO_IRS})" * self._for_outcomes)
        if lacking := [f"{label} ({key})" for key, label in self._models.items() if key not in status.models]:
            problem = f"the IRS at {self.target} does not hold the model {', '.join(lacking)}"
            return self._publish(None, f"{problem}: give both nodes the same release and --model", Outcome.WRONG_MODEL)
        if status.radio != self._for_outcomes:
            problem = f"the IRS at {self.target} is {'on' if status.radio else 'not on'} a radio"
            return self._publish(None, f"{problem}: give --radio to both nodes, or to neither", Outcome.WRONG_MODEL)
        if self._for_outcomes:
            if self._outcomes:
                self._outcomes.close()
            self._outcomes = RadioOutcomes(self._stub)
        ideal = Surface(status.rows, status.cols, status.bits) if status.bits else None
        self.surface = Board.from_json(status.board) if status.board else ideal
        self.physical, not_ready = status.physical, self._take_pulse()
        while len(self._clock_offsets_s) > 1:  # those of another process's clock
            self._clock_offsets_s.popleft()
        return self._publish(FrameStream(self._stub), not_ready)

    def _publish(
        self, stream: FrameStream | None, problem: str | None, failing_as: Outcome = Outcome.UNREACHABLE
    ) -> None:
        with self._changed:
            changed = problem != self.problem
            self._stream, self.problem, self._failing_as = stream, problem, failing_as
            self._changed.notify_all()
            if changed and self._on_change and not self._closing.is_set():
                self._on_change()

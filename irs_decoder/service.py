"""The IRS node: the controller behind gRPC."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import grpc
from google.protobuf.json_format import MessageToDict
from prometheus_client import Counter, Gauge, Histogram
from starlette.applications import Starlette

from irs_decoder.budgets import Budgets, default_latency_ms
from irs_decoder.controller import Controller, Place, fixed_surface
from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.drivers.timed import TimedDriver
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.memory import MIB, memory_mib, peak_memory_mib
from irs_decoder.radio import apply_bursts
from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from shared.arrays import Complexes
from shared.boards.board import Board
from shared.boards.carrier import best_carrier
from shared.errors import InputError
from shared.link.frames import Answer
from shared.link.outcomes import SCORED_OUTCOMES, NotApplied, Outcome
from shared.radio.header import HeaderFormat
from shared.radio.pulses import Pulse
from shared.radio.receiver import Burst, BurstReceiver
from shared.serving.node import LATENCY_BUCKETS_S, Node, log
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import (
    MAX_FRAMES_A_MESSAGE,
    ack_message,
    read_frame,
    read_settings,
    surface_fields,
)
from shared.serving.tls import Listening
from shared.surface import Surface

LATENCY_WINDOW_FRAMES = 1000
MAX_STREAMS = 8
QUEUED_ACKS = 16  # for a listener that does not read
MAX_FRAME_MIB = 6  # the longest frame of the largest surface takes 4, and its board may come with it


class Radio(NamedTuple):
    samples: Iterator[Complexes]
    pulse: Pulse


class IrsService(irs_pb2_grpc.IrsServicer):
    def __init__(self, controller: Controller, runtime: Runtime, fixed: irs_pb2.IrsStatus, node: Node) -> None:
        """`fixed` holds the fields of the status that never change."""
        self._controller, self._runtime, self._fixed, self._node = controller, runtime, fixed, node
        self._listeners: set[queue.Queue[irs_pb2.Ack]] = set()
        self._latencies_s: deque[float] = deque(maxlen=LATENCY_WINDOW_FRAMES)
        self._frames = Counter("psilink_irs_frames", "Frames, by outcome", ["outcome"], registry=node.metrics)
        self._applied = self._frames.labels(Outcome.APPLIED)
        self._seconds = Histogram(
            "psilink_irs_frame_seconds", "From arrival until answered", buckets=LATENCY_BUCKETS_S, registry=node.metrics
        )
        peak = Gauge("psilink_irs_peak_memory_bytes", "Peak resident memory", registry=node.metrics)
        peak.set_function(lambda: peak_memory_mib() * MIB)

    def Apply(self, request_iterator: Iterator[irs_pb2.Frame], context: grpc.ServicerContext) -> Iterator[irs_pb2.Ack]:
        with self._node.open_stream(context):
            for message in request_iterator:
                if self._fixed.radio:
                    context.abort(grpc.StatusCode.FAILED_PRECONDITION, "this IRS takes its frames from a radio")
                if len(message.later) >= MAX_FRAMES_A_MESSAGE:
                    context.abort(
                        grpc.StatusCode.INVALID_ARGUMENT, f"a message holds {MAX_FRAMES_A_MESSAGE} frames at most"
                    )
                ack = self._apply(message, context)
                ack.later.extend(self._apply(each, context) for each in message.later)
                yield ack

    def _apply(self, message: irs_pb2.Frame, context: grpc.ServicerContext) -> irs_pb2.Ack:
        arrival_s = time.perf_counter()
        place = Place(message.session, message.sequence, message.follows, message.expiry_s or math.inf)
        try:
            frame = read_frame(message, self._controller.board)
            answer = self._controller.apply(frame, place, arrival_s, context.is_active)
        except NotApplied as error:
            answer = Answer(error.outcome, str(error))
        except InputError as error:
            answer = Answer(Outcome.MALFORMED, str(error))
        self._record(answer)
        return ack_message(answer, place.sequence)

    def Listen(self, request: irs_pb2.IrsStatusRequest, context: grpc.ServicerContext) -> Iterator[irs_pb2.Ack]:
        with self._node.open_stream(context):
            self._listeners.add(acks := queue.Queue[irs_pb2.Ack](QUEUED_ACKS))
            try:
                context.send_initial_metadata(())
                while context.is_active():
                    with suppress(queue.Empty):
                        yield acks.get(timeout=0.2)
            finally:
                self._listeners.discard(acks)

    def hear(self, bursts: Iterator[tuple[Burst, Answer]]) -> None:
        """Report each burst from the radio, for as long as they come."""
        snr = Gauge("psilink_irs_radio_snr_db", "Of the last burst", registry=self._node.metrics)
        try:
            for burst, answer in bursts:
                self._record(answer)
                snr.set(burst.snr_db)
                for acks in self._listeners.copy():
                    with suppress(queue.Full):
                        acks.put_nowait(ack_message(answer, burst.number))
        finally:
            self._node.set_problem("the radio's receiver has stopped")

    def _record(self, answer: Answer) -> None:
        (self._applied if answer.outcome == Outcome.APPLIED else self._frames.labels(answer.outcome)).inc()
        if answer.decode_s and answer.outcome != Outcome.DROPPED:
            self._seconds.observe(answer.decode_s)
            self._latencies_s.append(answer.decode_s)
        if answer.outcome not in (*SCORED_OUTCOMES, Outcome.LATE, Outcome.SKIPPED):
            log.warning("frame not applied", extra={"outcome": answer.outcome, "detail": answer.detail[:200]})

    def Prepare(self, request: irs_pb2.Opening, context: grpc.ServicerContext) -> irs_pb2.Prepared:
        with suppress(InputError, NotApplied):  # the stream's first frame is refused, with the cause
            settings = read_settings(request.settings, request.shortest, self._controller.board)
            self._controller.prepare(request.settings.codec_id, settings, request.longest)
        return irs_pb2.Prepared()

    def GetPulse(self, request: irs_pb2.IrsStatusRequest, context: grpc.ServicerContext) -> irs_pb2.Pulse:
        return irs_pb2.Pulse(clock_s=time.perf_counter(), problem=self._node.problem or "")

    def GetStatus(self, request: irs_pb2.IrsStatusRequest, context: grpc.ServicerContext) -> irs_pb2.IrsStatus:
        return self.status()

    def status(self) -> irs_pb2.IrsStatus:
        latencies_s = sorted(self._latencies_s.copy()) or [0.0]
        counts = (
            sample for family in self._frames.collect() for sample in family.samples if sample.name.endswith("_total")
        )
        status = irs_pb2.IrsStatus(
            memory_budget_mib=self._runtime.budget_mib,
            memory_mib=memory_mib(),
            peak_memory_mib=peak_memory_mib(),
            frames={sample.labels["outcome"]: int(sample.value) for sample in counts},
            latency_p50_ms=1e3 * latencies_s[len(latencies_s) // 2],
            latency_p99_ms=1e3 * latencies_s[len(latencies_s) * 99 // 100],
            latency_max_ms=1e3 * latencies_s[-1],
        )
        status.MergeFrom(self._fixed)
        return status


def _warm_up(codecs: Codecs, runtime: Runtime, surface: Surface | None) -> None:
    """Load the graphs that `auto` and the user's models need, and refuse a budget that cannot hold them."""
    if codecs.own:
        runtime.allow_more()
    try:
        for codec in codecs.by_id.values():
            if codec.auto_objectives or codec.tracks or codec in codecs.own:
                codec.warm_up(surface)
    except NotApplied as error:
        raise InputError(str(error)) from None


def serve(
    codecs: Codecs,
    runtime: Runtime,
    driver: SurfaceDriver,
    board: Board | None,
    budgets: Budgets,
    listening: Listening,
    radio: Radio | None = None,
) -> None:
    """Run an IRS node until SIGTERM or Ctrl-C."""
    node = Node(
        irs_pb2.DESCRIPTOR.services_by_name["Irs"].full_name, listening, MAX_STREAMS, MAX_STREAMS, MAX_FRAME_MIB
    )
    surface = fixed_surface(driver, board)
    if radio and not surface:
        raise InputError(
            "an IRS on a radio has to know its surface: give --surface virtual:HxW:BITS, a driver or --board"
        )
    _warm_up(codecs, runtime, (board and best_carrier(board)) or surface)
    fixed = irs_pb2.IrsStatus(
        models=codecs.labels_by_id(),
        driver=type(driver).__name__,
        physical=driver.physical,
        radio=radio is not None,
        latency_budget_ms=budgets.latency_ms or default_latency_ms(surface.elements if surface else 0),
        **surface_fields(surface),
    )
    if type(driver) is not VirtualSurface:  # which cannot hang
        driver = TimedDriver(driver, budgets.driver_ms / 1e3, node.set_problem)
    controller = Controller(codecs, runtime, driver, budgets.latency_ms and budgets.latency_ms / 1e3, board)
    service = IrsService(controller, runtime, fixed, node)
    irs_pb2_grpc.add_IrsServicer_to_server(service, node.grpc_server)
    node.set_problem(None)
    if radio and surface:
        receiver = BurstReceiver(HeaderFormat(surface, codecs.names_by_id()), radio.pulse)
        threading.Thread(
            target=service.hear, args=[apply_bursts(radio.samples, receiver, controller)], daemon=True
        ).start()

    def status() -> dict[str, object]:
        message = service.status()
        fields = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
        return fields | {"frames": dict(message.frames)}  # as numbers, where JSON for protobuf has strings

    with closing(driver):
        node.run(Starlette(), status)

"""The IRS node: the controller behind gRPC."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

import grpc
from fastapi import FastAPI
from google.protobuf.json_format import MessageToDict
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from irs_decoder.budgets import Budgets
from irs_decoder.controller import Controller, Place
from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.memory import memory_mib, peak_memory_mib
from irs_decoder.runtime import Runtime
from psi_codecs.bundled import BundledCodec
from psi_codecs.registry import Codecs
from shared.errors import InputError
from shared.link.frames import Answer, StreamSettings
from shared.link.outcomes import SCORED_OUTCOMES, NotApplied, Outcome
from shared.serving.node import LATENCY_BUCKETS_S, NO_TELEMETRY, Node, log
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import ack_message, read_frame
from shared.serving.tls import Listening

LATENCY_WINDOW_FRAMES = 1000
MAX_CALLS = 8


class IrsService(irs_pb2_grpc.IrsServicer):
    def __init__(self, controller: Controller, fixed: irs_pb2.IrsStatus, registry: CollectorRegistry) -> None:
        """`fixed` holds the fields of the status that never change."""
        self._controller, self._fixed = controller, fixed
        self._latencies_s: deque[float] = deque(maxlen=LATENCY_WINDOW_FRAMES)
        self._frames = Counter("psilink_irs_frames", "Frames, by outcome", ["outcome"], registry=registry)
        self._applied = self._frames.labels(Outcome.APPLIED)
        self._seconds = Histogram(
            "psilink_irs_frame_seconds", "From arrival until applied", buckets=LATENCY_BUCKETS_S, registry=registry
        )
        peak = Gauge("psilink_irs_peak_memory_bytes", "Peak resident memory", registry=registry)
        peak.set_function(lambda: peak_memory_mib() * 2**20)

    def Apply(self, request_iterator: Iterator[irs_pb2.Frame], context: grpc.ServicerContext) -> Iterator[irs_pb2.Ack]:
        for message in request_iterator:
            arrival_s, place = time.perf_counter(), Place(message.session, message.sequence, message.follows)
            try:
                answer = self._controller.apply(read_frame(message), place, arrival_s, context.is_active)
            except InputError as error:
                answer = Answer(Outcome.MALFORMED, str(error))
            if answer.outcome == Outcome.APPLIED:
                self._applied.inc()
                self._seconds.observe(answer.decode_s)
                self._latencies_s.append(answer.decode_s)
            else:
                self._frames.labels(answer.outcome).inc()
                if answer.outcome not in (Outcome.LATE, Outcome.SKIPPED, *SCORED_OUTCOMES):
                    log.warning("frame not applied", extra={"outcome": answer.outcome, "detail": answer.detail[:200]})
            yield ack_message(answer, place.sequence)

    def GetStatus(self, request: irs_pb2.IrsStatusRequest, context: grpc.ServicerContext) -> irs_pb2.IrsStatus:
        return self.status()

    def status(self) -> irs_pb2.IrsStatus:
        latencies_s = sorted(self._latencies_s.copy()) or [0.0]
        counts = (
            sample for family in self._frames.collect() for sample in family.samples if sample.name.endswith("_total")
        )
        status = irs_pb2.IrsStatus(
            memory_mib=memory_mib(),
            peak_memory_mib=peak_memory_mib(),
            frames={sample.labels["outcome"]: int(sample.value) for sample in counts},
            latency_p50_ms=1e3 * latencies_s[len(latencies_s) // 2],
            latency_p99_ms=1e3 * latencies_s[len(latencies_s) * 99 // 100],
            latency_max_ms=1e3 * latencies_s[-1],
        )
        status.MergeFrom(self._fixed)
        return status


def serve(codecs: Codecs, runtime: Runtime, driver: SurfaceDriver, budgets: Budgets, listening: Listening) -> None:
    """Run an IRS node until SIGTERM or Ctrl-C."""
    node = Node(irs_pb2.DESCRIPTOR.services_by_name["Irs"].full_name, listening, MAX_CALLS)
    surface = driver.surface
    try:
        runtime.warm_up(codecs.by_id.values())
        for codec in codecs.by_id.values():  # a shape's tables are worked out now, and not during its first frame
            if surface and isinstance(codec, BundledCodec) and (lengths := codec.lengths(surface)):
                runtime.make_room(surface, codec.frame_mib(StreamSettings(surface, lengths[0])))
                codec.tables(StreamSettings(surface, lengths[0]), codec.bundle.read)
    except NotApplied as error:
        raise InputError(str(error)) from None
    fixed = irs_pb2.IrsStatus(
        models=codecs.labels_by_id(),
        driver=type(driver).__name__,
        physical=driver.physical,
        latency_budget_ms=budgets.latency_ms,
        memory_budget_mib=budgets.memory_mib,
        **(asdict(surface) if surface else {}),
    )
    service = IrsService(Controller(codecs, runtime, driver, budgets.latency_ms / 1e3), fixed, node.metrics)
    irs_pb2_grpc.add_IrsServicer_to_server(service, node.grpc_server)
    node.set_problem(None)

    def status() -> dict[str, object]:
        message = service.status()
        fields = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
        return fields | {"frames": dict(message.frames)}  # as numbers, where JSON for protobuf has strings

    with closing(driver):
        node.run(FastAPI(openapi_url=None, telemetry=NO_TELEMETRY), status)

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

from irs_decoder.budgets import Budgets, network_frame_mib
from irs_decoder.controller import Controller
from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.memory import memory_mib, peak_memory_mib
from irs_decoder.runtime import Decoders
from psi_codecs.beam.sampling import sampling_order
from shared.errors import InputError
from shared.link.outcomes import NotApplied, Outcome
from shared.models.catalog import Catalog
from shared.serving.node import LATENCY_BUCKETS_S, NO_TELEMETRY, Node, log
from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import read_frame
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
            arrival_s, sequence = time.perf_counter(), message.sequence
            try:
                ack = self._controller.apply(
                    read_frame(message), arrival_s, (message.session, sequence), context.is_active
                )
            except (NotApplied, InputError) as error:
                outcome = error.outcome if isinstance(error, NotApplied) else Outcome.MALFORMED
                self._frames.labels(outcome).inc()
                if outcome != Outcome.LATE:
                    log.warning("frame not applied", extra={"outcome": outcome, "detail": str(error)[:200]})
                yield irs_pb2.Ack(sequence=sequence, outcome=outcome, detail=str(error)[:1000])
            else:
                self._applied.inc()
                self._seconds.observe(ack.decode_s)
                self._latencies_s.append(ack.decode_s)
                yield irs_pb2.Ack(
                    sequence=sequence, outcome=Outcome.APPLIED, states=ack.states.tobytes(), decode_s=ack.decode_s
                )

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


def serve(catalog: Catalog, driver: SurfaceDriver, budgets: Budgets, listening: Listening) -> None:
    """Run an IRS node until SIGTERM or Ctrl-C."""
    node = Node(irs_pb2.DESCRIPTOR.services_by_name["Irs"].full_name, listening, MAX_CALLS)
    decoders, surface = Decoders(catalog, budgets.memory_mib), driver.surface
    try:
        decoders.warm_up()
        if surface:
            decoders.make_room(surface, network_frame_mib(surface.elements))
            sampling_order(*surface.shape)  # worked out now, and not during the first frame
    except NotApplied as error:
        raise InputError(str(error)) from None
    fixed = irs_pb2.IrsStatus(
        models=catalog.labels_by_id(),
        driver=type(driver).__name__,
        physical=driver.physical,
        latency_budget_ms=budgets.latency_ms,
        memory_budget_mib=budgets.memory_mib,
        **(asdict(surface) if surface else {}),
    )
    service = IrsService(Controller(decoders, driver, budgets.latency_ms / 1e3), fixed, node.metrics)
    irs_pb2_grpc.add_IrsServicer_to_server(service, node.grpc_server)
    node.set_problem(None)

    def status() -> dict[str, object]:
        message = service.status()
        fields = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
        return fields | {"frames": dict(message.frames)}  # as numbers, where JSON for protobuf has strings

    with closing(driver):
        node.run(FastAPI(openapi_url=None, telemetry=NO_TELEMETRY), status)

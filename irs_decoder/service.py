"""The IRS node: the controller behind gRPC."""

from collections import Counter, deque
from collections.abc import Iterator

import grpc
import numpy as np
from google.protobuf.json_format import MessageToDict
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.core import CounterMetricFamily

from irs_decoder.budgets import Budgets, peak_memory_mib
from irs_decoder.controller import Controller
from irs_decoder.decoder import Decoders
from shared.catalog import Catalog
from shared.errors import InputError
from shared.node import Node, log
from shared.rpc import irs_pb2, irs_pb2_grpc
from shared.rpc.control_link import ack_message, read_frame

LATENCY_WINDOW_FRAMES = 1000


class IrsService(irs_pb2_grpc.IrsServicer):
    def __init__(self, controller: Controller, models: dict[str, str], metrics: CollectorRegistry) -> None:
        self._controller, self._models = controller, models
        self._frames = Counter(applied=0, late=0, refused=0)
        self._latencies_s: deque[float] = deque(maxlen=LATENCY_WINDOW_FRAMES)
        metrics.register(self)
        memory = Gauge("psilink_irs_peak_memory_bytes", "Peak resident memory", registry=metrics)
        memory.set_function(lambda: peak_memory_mib() * 2**20)

    def Apply(self, request_iterator: Iterator[irs_pb2.Frame], context: grpc.ServicerContext) -> Iterator[irs_pb2.Ack]:
        for message in request_iterator:
            try:
                ack = self._controller.apply(read_frame(message))
            except InputError as error:
                self._frames["refused"] += 1
                yield irs_pb2.Ack(sequence=message.sequence, refusal=str(error))
            else:
                self._frames["applied"] += 1
                self._frames["late"] += ack.late
                self._latencies_s.append(ack.decode_s)
                yield ack_message(ack, message.sequence)

    def GetStatus(self, request: irs_pb2.IrsStatusRequest, context: grpc.ServicerContext) -> irs_pb2.IrsStatus:
        return self.status()

    def status(self) -> irs_pb2.IrsStatus:
        budgets, peak_mib = self._controller.budgets, peak_memory_mib()
        latencies_ms = 1e3 * np.sort(self._latencies_s.copy() or [0.0])
        return irs_pb2.IrsStatus(
            models=self._models,
            latency_budget_ms=budgets.latency_ms,
            memory_budget_mib=budgets.memory_mib,
            peak_memory_mib=peak_mib,
            within_memory_budget=peak_mib <= budgets.memory_mib,
            frames_applied=self._frames["applied"],
            frames_late=self._frames["late"],
            frames_refused=self._frames["refused"],
            latency_p50_ms=latencies_ms[len(latencies_ms) // 2],
            latency_p99_ms=latencies_ms[len(latencies_ms) * 99 // 100],
            latency_max_ms=latencies_ms[-1],
        )

    def collect(self) -> Iterator[CounterMetricFamily]:
        """The frame counters, for Prometheus."""
        for outcome, count in self._frames.items():
            yield CounterMetricFamily(f"psilink_irs_frames_{outcome}", f"Frames {outcome}", count)


def serve(catalog: Catalog, budgets: Budgets, host: str, port: int, http_port: int) -> None:
    """Run an IRS node until SIGTERM or Ctrl-C."""
    node = Node(irs_pb2.DESCRIPTOR.services_by_name["Irs"].full_name, host, port, http_port)
    decoders = Decoders(catalog)
    decoders.load_all()
    service = IrsService(Controller(decoders, budgets), catalog.labels_by_id(), node.metrics)
    irs_pb2_grpc.add_IrsServicer_to_server(service, node.grpc_server)
    if (peak_mib := peak_memory_mib()) > budgets.memory_mib:
        log.warning("%.0f MiB in use is over the memory budget of %g MiB", peak_mib, budgets.memory_mib)
    node.set_problem(None)
    node.run(
        lambda: MessageToDict(
            service.status(), always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    )

"""The base-station node: the station behind gRPC."""

from collections.abc import Callable, Iterator
from dataclasses import asdict

import grpc
from prometheus_client import CollectorRegistry, Counter

from bs_encoder.irs_link import IrsLink
from bs_encoder.station import BaseStation
from shared.arrays import States
from shared.catalog import Catalog
from shared.errors import InputError, NodeError
from shared.frame import Frame
from shared.node import Node, log
from shared.rpc import base_station_pb2 as pb
from shared.rpc import base_station_pb2_grpc
from shared.rpc.client_api import read_maps, read_options, reply_message


class BaseStationService(base_station_pb2_grpc.BaseStationServicer):
    def __init__(self, station: BaseStation, metrics: CollectorRegistry) -> None:
        self._station = station
        self._maps = Counter("psilink_bs_maps", "Maps delivered", registry=metrics)
        self._symbols = Counter("psilink_bs_symbols", "Symbols sent", registry=metrics)
        self._seconds = Counter("psilink_bs_stage_seconds", "Time in each stage", ["stage"], registry=metrics)

    def Send(self, request: pb.SendRequest, context: grpc.ServicerContext) -> pb.SendReply:
        try:
            states, surface = read_maps(request)
            delivery = self._station.send(states, surface, read_options(request.options), request.first_index)
        except InputError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except NodeError as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        self._maps.inc(len(states))
        self._symbols.inc(int(delivery.symbols.sum()))
        for stage, seconds in asdict(delivery.times).items():
            self._seconds.labels(stage.removesuffix("_s")).inc(seconds)
        return reply_message(delivery)

    def SendStream(
        self, request_iterator: Iterator[pb.SendRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.SendReply]:
        for request in request_iterator:
            yield self.Send(request, context)


def serve(catalog: Catalog, replica: Callable[[Frame], States], irs: str, host: str, port: int, http_port: int) -> None:
    """Run a base-station node until SIGTERM or Ctrl-C. `replica` is as for `BaseStation`."""
    node = Node(pb.DESCRIPTOR.services_by_name["BaseStation"].full_name, host, port, http_port)

    def report(problem: str | None) -> None:
        log.info(problem or f"connected to the IRS at {irs}")
        node.set_problem(problem)

    link = IrsLink(irs, catalog.labels_by_id(), report)
    try:
        station = BaseStation(catalog, link.apply, replica)
        station.load_all()
        base_station_pb2_grpc.add_BaseStationServicer_to_server(
            BaseStationService(station, node.metrics), node.grpc_server
        )
        node.run(
            lambda: {
                "irs": irs,
                "models": catalog.labels_by_id(),
                "maps_delivered": int(node.metrics.get_sample_value("psilink_bs_maps_total") or 0),
                "symbols_sent": int(node.metrics.get_sample_value("psilink_bs_symbols_total") or 0),
            }
        )
    finally:
        link.close()

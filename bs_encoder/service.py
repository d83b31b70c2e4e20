"""The base-station node: its connections, its scheduler and its two APIs, put together."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial

from bs_encoder.api.grpc_service import BaseStationService
from bs_encoder.api.http_routes import http_app
from bs_encoder.api.live_page import describe_surfaces
from bs_encoder.irs_connection import IrsConnection
from bs_encoder.monitor import Monitor
from bs_encoder.radio_port import RadioPort
from bs_encoder.scheduler import MAX_REQUESTS_PER_SURFACE, Scheduler
from psi_codecs.bundled import BundledCodec
from psi_codecs.kernels import load_kernels
from psi_codecs.registry import Codecs
from shared.boards.board import Board
from shared.serving.addresses import NO_IRS
from shared.serving.node import Node, log
from shared.serving.rpc import base_station_pb2, base_station_pb2_grpc
from shared.serving.tls import Listening

MAX_STREAMS = 512
LIVE_REQUESTS_PER_SURFACE = 8  # all but two of them are on their way out


def serve(
    codecs: Codecs,
    irs_targets: Mapping[str, str],
    board: Board | None,
    listening: Listening,
    radio: RadioPort | None = None,
) -> None:
    """Run a base-station node until SIGTERM or Ctrl-C. With a radio, it has one IRS."""
    service_name = base_station_pb2.DESCRIPTOR.services_by_name["BaseStation"].full_name
    node = Node(
        service_name, listening, MAX_STREAMS, (MAX_REQUESTS_PER_SURFACE + LIVE_REQUESTS_PER_SURFACE) * len(irs_targets)
    )

    def report(name: str) -> None:
        """The node is ready while any surface is."""
        problems = [connection.problem for connection in connections.values()]
        node.set_problem(None if None in problems else problems[0])
        log.info(connections[name].problem or "connected", extra={"irs": name, "address": connections[name].target})

    models = codecs.labels_by_id()
    connections = {
        name: IrsConnection(target, models, listening.tls, partial(report, name), radio is not None)
        for name, target in irs_targets.items()
    }
    if NO_IRS in irs_targets.values():
        node.set_problem(None)
    elif radio:
        (radio.connection,) = connections.values()
    with ExitStack() as stack:
        for connection in connections.values():
            stack.enter_context(closing(connection.start()))
        load_kernels()
        for codec in codecs.by_id.values():
            if isinstance(codec, BundledCodec):
                _ = codec.encoder  # loaded now, and not for the first map; so are the decoders that check choices
                if codec.auto_objectives or codec.tracks:
                    codec.warm_up()
        monitor = Monitor(node.metrics)
        scheduler = Scheduler(codecs, connections, monitor, board, radio)
        base_station_pb2_grpc.add_BaseStationServicer_to_server(BaseStationService(scheduler, node), node.grpc_server)
        node.run(
            http_app(scheduler, monitor),
            lambda: {"models": models, "surfaces": describe_surfaces(scheduler, monitor)},
        )

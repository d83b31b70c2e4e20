"""The base station's gRPC service: a thin layer over the scheduler."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from bs_encoder.pipeline import Request
from bs_encoder.scheduler import Scheduler
from shared.errors import InputError
from shared.link.outcomes import SCORED_OUTCOMES, Outcome, Overloaded
from shared.serving.node import Node
from shared.serving.rpc import base_station_pb2 as pb
from shared.serving.rpc import base_station_pb2_grpc
from shared.serving.rpc.frame_messages import surface_fields
from shared.serving.rpc.send_messages import (
    MOVED_KEY,
    OUTCOME_KEY,
    read_maps,
    read_options,
    read_protected,
    reply_message,
)

READ_AHEAD = 16  # requests of one stream; past that, the client's own sending waits
FAILURE_CODES: dict[str, grpc.StatusCode] = {
    Outcome.LATE: grpc.StatusCode.DEADLINE_EXCEEDED,
    Outcome.WRONG_MODEL: grpc.StatusCode.FAILED_PRECONDITION,
    Outcome.WRONG_SURFACE: grpc.StatusCode.FAILED_PRECONDITION,
    Outcome.TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
}


@contextmanager
def _as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
    except Overloaded as error:
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))


class BaseStationService(base_station_pb2_grpc.BaseStationServicer):
    def __init__(self, scheduler: Scheduler, node: Node) -> None:
        self._scheduler, self._node = scheduler, node

    def Send(self, request: pb.SendRequest, context: grpc.ServicerContext) -> pb.SendReply:
        with _as_status(context):
            return self._answer(self._accept(request), context)

    def SendStream(
        self, request_iterator: Iterator[pb.SendRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.SendReply]:
        with self._node.open_stream(context), _as_status(context):
            for request in self._read_ahead(request_iterator, context):
                reply = self._answer(request, context)
                yield reply
                if reply.maps[-1].outcome not in SCORED_OUTCOMES and not request.options.live:
                    context.abort(grpc.StatusCode.ABORTED, "a map was not applied, so the later requests were not sent")

    def GetSurface(self, request: pb.SurfaceRequest, context: grpc.ServicerContext) -> pb.SurfaceReply:
        with _as_status(context):
            route = self._scheduler.route(request.irs if request.HasField("irs") else None)
            return pb.SurfaceReply(**surface_fields(route.board() or route.surface))

    def _accept(self, message: pb.SendRequest) -> Request:
        options = read_options(message.options)
        maps = read_maps(message, self._scheduler.route(options.irs).board())
        return self._scheduler.accept(*maps, options, message.first_index, read_protected(message, maps[0].shape))

    def _answer(self, request: Request, context: grpc.ServicerContext) -> pb.SendReply:
        """A request of which nothing was applied is an error, unless it is live, or has writes to report."""
        delivery = self._scheduler.deliver(request, context.is_active)
        if (failure := delivery.failure) and not (delivery.receipts or delivery.writes or request.options.live):
            moved = str(failure.surface_moved).lower()
            context.set_trailing_metadata(((OUTCOME_KEY, str(failure.outcome)), (MOVED_KEY, moved)))
            context.abort(FAILURE_CODES.get(failure.outcome, grpc.StatusCode.UNAVAILABLE), str(failure))
        return reply_message(delivery, len(request.requested))

    def _read_ahead(self, messages: Iterator[pb.SendRequest], context: grpc.ServicerContext) -> Iterator[Request]:
        """Accept requests as they arrive, so that a live map can overtake those still waiting."""
        inbox: queue.Queue[Request | InputError | None] = queue.Queue(READ_AHEAD)

        def put(item: Request | InputError | None) -> None:
            while True:
                with suppress(queue.Full):
                    return inbox.put(item, timeout=0.5)
                if not context.is_active():
                    raise grpc.RpcError

        def read() -> None:
            with suppress(grpc.RpcError):
                try:
                    for message in messages:
                        put(self._accept(message))
                except InputError as error:
                    put(error)
                finally:
                    put(None)

        threading.Thread(target=read, daemon=True).start()
        while (item := inbox.get()) is not None:
            if isinstance(item, InputError):
                raise item
            yield item
            if not context.is_active():
                return

"""The gRPC client of a base-station node."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import grpc

from psilink.sender import Sender, in_requests
from shared.boards.board import Board
from shared.delivery import Batch, Delivery
from shared.errors import InputError, NodeError
from shared.link.outcomes import NotApplied, Overloaded
from shared.options import SendOptions
from shared.serving.addresses import DEFAULT_BS
from shared.serving.rpc import base_station_pb2_grpc
from shared.serving.rpc.base_station_pb2 import SurfaceRequest
from shared.serving.rpc.send_messages import MOVED_KEY, OUTCOME_KEY, read_reply, request_message
from shared.serving.rpc.transport import is_serving, open_channel
from shared.serving.tls import Tls
from shared.surface import Surface

CONNECT_TIMEOUT_S, SURFACE_TIMEOUT_S = 2.0, 10.0


class Client(Sender):
    def __init__(self, address: str = DEFAULT_BS, tls: Path | str | None = None) -> None:
        """`tls` is a folder of certificates, as `psilink certs` makes."""
        self.address = address
        self._channel = open_channel(address, Tls.optional(tls))
        self._connected, self._boards = False, dict[str | None, Board | None]()
        self._stub = base_station_pb2_grpc.BaseStationStub(self._channel)

    def board(self, irs: str | None = None) -> Board | None:
        """Asked once, and again after a refusal. A node that cannot answer is reported when maps are sent."""
        if irs not in self._boards:
            self._wait_for_node()
            with suppress(grpc.RpcError):
                text = self._stub.GetSurface(SurfaceRequest(irs=irs), timeout=SURFACE_TIMEOUT_S).board
                self._boards[irs] = Board.from_json(text) if text else None
        return self._boards.get(irs)

    def stream(self, whole: Batch, surface: Surface, options: SendOptions) -> Iterator[Delivery]:
        parts = list(in_requests(whole, options))
        requests = (request_message(batch, surface, options) for batch in parts)
        self._wait_for_node()
        try:
            if len(parts) == 1 or options.is_stepwise:  # so no map is on its way when the sender is stopped
                for batch, request in zip(parts, requests, strict=True):
                    yield read_reply(self._stub.Send(request), batch, surface, options.common_phase)
                return
            replies = self._stub.SendStream(requests)
            try:
                for batch, reply in zip(parts, replies, strict=True):
                    yield read_reply(reply, batch, surface, options.common_phase)
            finally:
                replies.cancel()
        except grpc.RpcError as error:
            self._connected = error.code() != grpc.StatusCode.UNAVAILABLE
            self._boards.clear()
            raise self._explain(error) from None

    def _wait_for_node(self) -> None:
        """One that is just starting gets a moment."""
        if not self._connected:
            is_serving(self._channel, CONNECT_TIMEOUT_S)
        self._connected = True

    def _explain(self, error: grpc.RpcError) -> Exception:
        if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
            return InputError(error.details())
        said = {each.key: str(each.value) for each in error.trailing_metadata() or ()}
        if OUTCOME_KEY in said:
            return NotApplied(said[OUTCOME_KEY], error.details() or "", said.get(MOVED_KEY) == "true")
        kind = Overloaded if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED else NodeError
        return kind(f"base station at {self.address}: {error.details()}")

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

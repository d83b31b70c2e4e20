"""The gRPC client of a base-station node."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import grpc

from psilink.sender import Sender
from shared.arrays import States
from shared.delivery import Delivery
from shared.errors import InputError, NodeError
from shared.link.outcomes import NotApplied, Overloaded
from shared.maps.batching import batch_size, batches
from shared.options import SendOptions
from shared.serving.addresses import DEFAULT_BS
from shared.serving.rpc import base_station_pb2_grpc
from shared.serving.rpc.send_messages import MOVED_KEY, OUTCOME_KEY, read_reply, request_message
from shared.serving.rpc.transport import is_serving, open_channel
from shared.serving.tls import Tls
from shared.surface import Surface

CONNECT_TIMEOUT_S = 2.0


class Client(Sender):
    def __init__(self, address: str = DEFAULT_BS, tls: Path | str | None = None) -> None:
        """`tls` is a folder of certificates, as `psilink certs` makes."""
        self.address = address
        self._channel = open_channel(address, Tls.optional(tls))
        self._connected = False
        self._stub = base_station_pb2_grpc.BaseStationStub(self._channel)

    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        size = batch_size(surface.elements)
        requests = (
            request_message(batch, surface, options, first_index + number * size)
            for number, batch in enumerate(batches(states))
        )
        if not self._connected:  # a node that is just starting gets a moment
            is_serving(self._channel, CONNECT_TIMEOUT_S)
        self._connected = True
        try:
            if len(states) <= size:
                yield read_reply(self._stub.Send(next(requests)), states, surface, options.common_phase)
                return
            replies = self._stub.SendStream(requests)
            try:
                for batch, reply in zip(batches(states), replies, strict=True):
                    yield read_reply(reply, batch, surface, options.common_phase)
            finally:
                replies.cancel()
        except grpc.RpcError as error:
            self._connected = error.code() != grpc.StatusCode.UNAVAILABLE
            raise self._explain(error) from None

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

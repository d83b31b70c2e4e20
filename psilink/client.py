"""The gRPC client of a base-station node."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import grpc

from psilink.sender import Sender
from shared.arrays import States
from shared.delivery import Delivery, batches
from shared.errors import InputError, NodeError
from shared.options import SendOptions
from shared.outcomes import NotApplied, Overloaded
from shared.rpc import base_station_pb2_grpc
from shared.rpc.client_api import OUTCOME_KEY, read_reply, request_message
from shared.rpc.transport import open_channel
from shared.surface import Surface
from shared.tls import Tls

CONNECT_TIMEOUT_S = 2.0


class Client(Sender):
    def __init__(self, address: str = "127.0.0.1:50051", tls: Path | str | None = None) -> None:
        """`tls` is a folder of certificates, as `psilink certs` makes."""
        self.address = address
        self._channel = open_channel(address, Tls.optional(tls))
        self._connected = False
        self._stub = base_station_pb2_grpc.BaseStationStub(self._channel)

    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        runs = list(batches(len(states), surface))
        requests = (request_message(states[at], surface, options, first_index + at.start) for at in runs)
        if not self._connected:  # a node that is just starting gets a moment
            connecting = grpc.channel_ready_future(self._channel)
            with suppress(grpc.FutureTimeoutError):
                connecting.result(CONNECT_TIMEOUT_S)
            connecting.cancel()
        self._connected = True
        try:
            if len(runs) == 1:
                yield read_reply(self._stub.Send(next(requests)), states, surface)
                return
            replies = self._stub.SendStream(requests)
            try:
                for at, reply in zip(runs, replies, strict=True):
                    yield read_reply(reply, states[at], surface)
            finally:
                replies.cancel()
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(error.details()) from None
            outcome = next((each.value for each in error.trailing_metadata() or () if each.key == OUTCOME_KEY), None)
            if outcome:
                raise NotApplied(str(outcome), error.details() or "") from None
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise Overloaded(f"base station at {self.address}: {error.details()}") from None
            self._connected = False
            raise NodeError(f"base station at {self.address}: {error.details()}") from None

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

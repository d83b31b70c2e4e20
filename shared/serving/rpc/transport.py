"""gRPC channels and servers, set up for a control link and not for the open internet."""

import queue
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import grpc
from grpc_health.v1 import health_pb2

from shared.errors import InputError, NodeError
from shared.serving.addresses import DEFAULT_BS, address
from shared.serving.tls import Tls

Request = TypeVar("Request")
Reply = TypeVar("Reply")

CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # a new channel must not inherit an old one's back-off
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # A frozen peer fails its calls within about 6 s.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # else two servers silently share one port
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    # A client that has vanished gives its thread back.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def listen(host: str, port: int) -> socket.socket:
    try:
        server = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        # asyncio turns Nagle's algorithm off only for a socket that names its protocol.
        return socket.socket(proto=socket.IPPROTO_TCP, fileno=server.detach())
    except (OSError, OverflowError) as error:
        raise NodeError(f"cannot listen on {address(host, port)}: {getattr(error, 'strerror', error)}") from None


def open_channel(target: str, tls: Tls | None = None) -> grpc.Channel:
    host, _, port = target.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"an address is written HOST:PORT, such as {DEFAULT_BS}, not {target!r}")
    if tls:
        return grpc.secure_channel(target, tls.channel_credentials(), CHANNEL_OPTIONS)
    return grpc.insecure_channel(target, CHANNEL_OPTIONS)


def is_serving(channel: grpc.Channel, wait_s: float) -> bool:
    """Whether the peer's health service says so, once it can be reached within `wait_s`."""
    check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/grpc.health.v1.Health/Check")
    try:
        reply = health_pb2.HealthCheckResponse.FromString(check(b"", timeout=wait_s, wait_for_ready=True))
    except grpc.RpcError:
        return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)


def new_server(max_calls: int, max_message_mib: int = 4) -> grpc.Server:
    """A server that refuses calls beyond `max_calls`, and never queues them. Each call holds a thread."""
    options = [*SERVER_OPTIONS, ("grpc.max_receive_message_length", max_message_mib << 20)]
    return grpc.server(ThreadPoolExecutor(max_calls), options=options, maximum_concurrent_rpcs=max_calls)


class Duplex(Generic[Request, Reply]):
    """A two-way stream. `put` does not wait, so its caller bounds the requests in flight."""

    def __init__(self, method: Callable[[Iterator[Request]], Any]) -> None:
        self._outbox: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self.call = method(iter(self._outbox.get, None))

    def put(self, request: Request) -> None:
        self._outbox.put(request)

    def get(self) -> Reply:
        reply: Reply = next(self.call)
        return reply

    def close(self) -> None:
        self._outbox.put(None)
        self.call.cancel()

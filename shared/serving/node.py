"""What every node serves beside its own gRPC service: health, reflection, status and metrics."""

import gc
import logging
import signal
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
import uvicorn
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from shared.serving import tls
from shared.serving.addresses import address
from shared.serving.http_guard import HttpGuard
from shared.serving.rpc.transport import listen, new_server

STOP_GRACE_S = 1.0
SPARE_CALLS = 32
LATENCY_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.25, 1)

log = logging.getLogger("psilink")


class Node:
    """A node's two servers. It holds its ports from the start, and is not ready until told so."""

    def __init__(
        self, service_name: str, listening: tls.Listening, max_streams: int, max_requests: int, max_message_mib: int = 4
    ) -> None:
        """Each stream and each request holds a thread. Those for health checks and quick calls come on top."""
        self._max_connections = max_streams + max_requests + SPARE_CALLS
        self.grpc_server, self.metrics = new_server(self._max_connections, max_message_mib), CollectorRegistry()
        self._max_streams, self._streams = max_streams, threading.Semaphore(max_streams)
        ProcessCollector(registry=self.metrics)
        self._service_name, self._listening = service_name, listening
        self._health = health.HealthServicer()
        self.problem: str | None = None
        self.set_problem("starting")
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc_server)
        names = [service_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self.grpc_server)
        listen(listening.host, listening.port).close()  # gRPC's own error would not say why
        if listening.tls:
            self.grpc_server.add_secure_port(
                address(listening.host, listening.port), listening.tls.server_credentials()
            )
        else:
            self.grpc_server.add_insecure_port(address(listening.host, listening.port))
        self._http_socket = listen(listening.host, listening.http_port)

    def set_problem(self, problem: str | None) -> None:
        """Say why the node cannot serve, or None once it can."""
        self.problem = problem
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service_name):
            self._health.set(name, statuses.NOT_SERVING if problem else statuses.SERVING)

    @contextmanager
    def open_stream(self, context: grpc.ServicerContext) -> Iterator[None]:
        """Refuses a stream beyond the limit, so that idle ones never take the threads of other calls."""
        if not self._streams.acquire(blocking=False):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{self._max_streams} streams are open already")
        try:
            yield
        finally:
            self._streams.release()

    def run(self, app: Starlette, status: Callable[[], dict[str, Any]]) -> None:
        """Serve until SIGTERM or Ctrl-C. `app` holds the node's own HTTP routes, if it has any."""
        listening = self._listening
        self._add_routes(app, status)
        secure: dict[str, Any] = {}
        if listening.tls:
            files = {"ssl_ca_certs": tls.CA_FILE, "ssl_certfile": tls.CERTIFICATE_FILE, "ssl_keyfile": tls.KEY_FILE}
            secure = {option: str(listening.tls.folder / name) for option, name in files.items()}
            secure["ssl_cert_reqs"] = ssl.CERT_REQUIRED
        guarded = HttpGuard(
            app, None if listening.tls else {name.lower() for name in (listening.host, *listening.http_names)}
        )
        config = uvicorn.Config(
            guarded, log_config=None, lifespan="off", ws="none", proxy_headers=False,
            limit_concurrency=128 + self._max_connections, timeout_graceful_shutdown=1, **secure,
        )  # fmt: skip
        http_server = uvicorn.Server(config)
        # uvicorn raises a signal again once it has stopped; with these handlers that is a clean exit.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, http_server.handle_exit)
        gc.freeze()  # a full collection over all that is imported would stall a frame for 100 ms
        self.grpc_server.start()
        ports = {"host": listening.host, "port": listening.port, "http_port": listening.http_port}
        log.info("listening", extra={"service": self._service_name, **ports, "tls": bool(listening.tls)})
        try:
            http_server.run([self._http_socket])
        finally:
            self._health.enter_graceful_shutdown()
            self.grpc_server.stop(STOP_GRACE_S).wait()

    def _add_routes(self, app: Starlette, status: Callable[[], dict[str, Any]]) -> None:
        def readiness() -> dict[str, Any]:
            return {"ready": self.problem is None, "problem": self.problem}

        async def healthz(request: Request) -> Response:
            return JSONResponse({"alive": True})

        async def readyz(request: Request) -> Response:
            return JSONResponse(readiness(), 503 if self.problem else 200)

        async def get_status(request: Request) -> Response:
            return JSONResponse(readiness() | status())

        async def metrics(request: Request) -> Response:
            return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)

        for path, route in {"/healthz": healthz, "/readyz": readyz, "/status": get_status, "/metrics": metrics}.items():
            app.add_route(path, route)

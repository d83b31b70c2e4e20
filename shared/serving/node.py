"""What every node serves beside its own gRPC service: health, reflection, status and metrics."""

import gc
import logging
import signal
import ssl
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.telemetry import TelemetryConfig
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from shared.serving import tls
from shared.serving.addresses import address
from shared.serving.http_guard import HttpGuard
from shared.serving.rpc.transport import listen, new_server

STOP_GRACE_S = 1.0
LATENCY_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.25, 1)

# FastAPI would otherwise export to whatever collector the OTEL_* variables name.
NO_TELEMETRY: TelemetryConfig = {"auto_configure": False, "tracing": False, "metrics": False, "logs": False}

log = logging.getLogger("psilink")


class Node:
    """A node's two servers. It holds its ports from the start, and is not ready until told so."""

    def __init__(self, service_name: str, listening: tls.Listening, max_calls: int) -> None:
        self.grpc_server, self.metrics = new_server(max_calls), CollectorRegistry()
        ProcessCollector(registry=self.metrics)
        self._service_name, self._listening = service_name, listening
        self._health = health.HealthServicer()
        self._problem: str | None = None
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
        self._problem = problem
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service_name):
            self._health.set(name, statuses.NOT_SERVING if problem else statuses.SERVING)

    def run(self, app: FastAPI, status: Callable[[], dict[str, Any]]) -> None:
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
            limit_concurrency=128, timeout_graceful_shutdown=1, **secure,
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

    def _add_routes(self, app: FastAPI, status: Callable[[], dict[str, Any]]) -> None:
        def readiness() -> dict[str, Any]:
            return {"ready": self._problem is None, "problem": self._problem}

        @app.get("/healthz")
        async def healthz() -> dict[str, bool]:
            """Answers while the process runs."""
            return {"alive": True}

        @app.get("/readyz")
        async def readyz() -> Response:
            """200 if the node can carry maps, and otherwise 503 with the reason."""
            return JSONResponse(readiness(), 503 if self._problem else 200)

        @app.get("/status")
        async def get_status() -> Response:
            """Models, surfaces and counters."""
            return JSONResponse(readiness() | status())

        @app.get("/metrics")
        async def metrics() -> Response:
            """For Prometheus."""
            return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)

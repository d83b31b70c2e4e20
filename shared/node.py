"""What every node serves beside its own gRPC service: health, reflection, status and metrics."""

import logging
import signal
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from shared.rpc.transport import address, listen, new_server

STOP_GRACE_S = 1.0

log = logging.getLogger("psilink")


class Node:
    """A node's two servers. It holds its ports from the start, and is not ready until told so."""

    def __init__(self, service_name: str, host: str, port: int, http_port: int) -> None:
        self.grpc_server = new_server()
        self.metrics = CollectorRegistry()
        self._service_name = service_name
        self._health = health.HealthServicer()
        self._problem: str | None = None
        self.set_problem("starting")
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc_server)
        names = [service_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self.grpc_server)
        self._addresses = address(host, port), address(host, http_port)
        listen(host, port).close()  # gRPC's own error would not say why
        self.grpc_server.add_insecure_port(self._addresses[0])
        self._http_socket = listen(host, http_port)

    def set_problem(self, problem: str | None) -> None:
        """Say why the node cannot serve, or None once it can."""
        self._problem = problem
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service_name):
            self._health.set(name, statuses.NOT_SERVING if problem else statuses.SERVING)

    def run(self, status: Callable[[], dict[str, Any]]) -> None:
        """Serve until SIGTERM or Ctrl-C."""
        config = uvicorn.Config(
            self._http_app(status), log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=1
        )
        http_server = uvicorn.Server(config)
        # uvicorn raises a signal again once it has stopped; with these handlers that is a clean exit.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, http_server.handle_exit)
        self.grpc_server.start()
        log.info("%s: gRPC on %s, HTTP on %s", self._service_name, *self._addresses)
        try:
            http_server.run([self._http_socket])
        finally:
            self._health.enter_graceful_shutdown()
            self.grpc_server.stop(STOP_GRACE_S).wait()

    def _http_app(self, status: Callable[[], dict[str, Any]]) -> FastAPI:
        app = FastAPI(openapi_url=None)  # FastAPI's own docs pages load scripts from a CDN

        def readiness() -> dict[str, Any]:
            return {"ready": self._problem is None, "problem": self._problem}

        @app.get("/healthz")
        async def healthz() -> dict[str, bool]:
            return {"alive": True}

        @app.get("/readyz")
        async def readyz() -> Response:
            return JSONResponse(readiness(), 503 if self._problem else 200)

        @app.get("/status")
        async def get_status() -> Response:
            return JSONResponse(readiness() | status())

        @app.get("/metrics")
        async def metrics() -> Response:
            return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)

        return app

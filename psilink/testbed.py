"""Both nodes as child processes of this one."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
from grpc_health.v1 import health_pb2

from shared.errors import NodeError
from shared.rpc.transport import LOOPBACK, address, listen, open_channel

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 10


class Ports(NamedTuple):
    bs: int
    bs_http: int
    irs: int
    irs_http: int

    @classmethod
    def following(cls, port: int) -> "Ports":
        return cls(*range(port, port + 4))

    @classmethod
    def free(cls) -> "Ports":
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in cls._fields]
            return cls(*(each.getsockname()[1] for each in held))


class Child:
    """A process of this Python that serves gRPC on `target`, and is stopped when its block ends."""

    def __init__(self, name: str, module: str, arguments: Sequence[object], target: str) -> None:
        self.name, self.target = name, target
        # -P: a folder of the user's named `shared` must not stand in for the package.
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise NodeError(f"the {self.name} stopped with status {self.process.returncode}")

    def is_ready(self) -> bool:
        self.check_running()
        with open_channel(self.target) as channel:
            try:
                check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/grpc.health.v1.Health/Check")
                reply = health_pb2.HealthCheckResponse.FromString(check(b"", timeout=1))
            except grpc.RpcError:
                return False
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def wait_until_ready(*children: Child) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while waiting := [child.name for child in children if not child.is_ready()]:
        if time.monotonic() > deadline:
            raise NodeError(f"the {waiting[0]} was not ready after {START_TIMEOUT_S} s")
        time.sleep(0.05)


def irs_node(ports: Ports, *options: object) -> Child:
    arguments = ["irs", "--host", LOOPBACK, "--port", ports.irs, "--http-port", ports.irs_http, *options]
    return Child("IRS node", "psilink", arguments, address(LOOPBACK, ports.irs))


def bs_node(ports: Ports, irs: str, *options: object) -> Child:
    arguments = ["bs", "--host", LOOPBACK, "--port", ports.bs, "--http-port", ports.bs_http, "--irs", irs, *options]
    return Child("base station", "psilink", arguments, address(LOOPBACK, ports.bs))


def model_options(models: Sequence[Path]) -> list[object]:
    return [word for model in models for word in ("--model", model)]


@contextmanager
def running_nodes(
    ports: Ports, models: Sequence[Path] = (), irs_options: Sequence[object] = ()
) -> Iterator[tuple[Child, Child]]:
    """The base station and the IRS on loopback, both ready."""
    for port in ports:  # else another program's health service could pass for ours
        listen(LOOPBACK, port).close()
    options = model_options(models)
    with irs_node(ports, *options, *irs_options) as irs, bs_node(ports, irs.target, *options) as bs:
        wait_until_ready(irs, bs)
        yield bs, irs

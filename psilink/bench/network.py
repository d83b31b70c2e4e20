"""The nodes over gRPC, beside a bare echo between two processes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import grpc

from bs_encoder.irs_link import IrsLink
from psilink.bench import echo
from psilink.bench.timing import Call, Latency, time_together
from psilink.bench.workload import Workload
from psilink.client import Client
from psilink.testbed import Child, Ports, bs_node, irs_node, model_options, wait_until_ready
from shared.rpc.control_link import frame_message
from shared.rpc.transport import LOOPBACK, LockStep, address, open_channel


class NetworkReport(NamedTuple):
    timings: dict[str, Latency]
    streamed_maps_per_second: float
    irs: dict[str, float | bool]


def time_nodes(
    workload: Workload, models: Sequence[Path], irs: str | None, bs: str | None, count: int
) -> NetworkReport:
    """Time the nodes at `irs` and `bs`. One that is not given is started here."""
    ports, options = Ports.free(), model_options(models)
    with ExitStack() as stack:
        echo_port = Ports.free().bs
        children = [stack.enter_context(Child("echo server", echo.__name__, [echo_port], address(LOOPBACK, echo_port)))]
        if irs is None:
            children.append(stack.enter_context(irs_node(ports, *options)))
            irs = children[-1].target
        link = stack.enter_context(closing(IrsLink(irs, _models_of(workload))))
        wait_until_ready(*children)
        link.apply(workload.one_frame(0))  # a remote IRS that cannot serve says so before a BS waits on it
        if bs is None:
            children.append(stack.enter_context(bs_node(ports, irs, *options)))
            bs = children[-1].target
            wait_until_ready(children[-1])
        client = stack.enter_context(Client(bs))
        channel = stack.enter_context(open_channel(children[0].target))
        echo_stream: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(f"/{echo.SERVICE}/Stream")
        unary: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{echo.SERVICE}/Unary")
        stream = stack.enter_context(closing(LockStep[bytes, bytes](echo_stream)))
        payload = frame_message(workload.one_frame(0), 1).SerializeToString()
        surface, send = workload.surface, workload.options
        calls: dict[str, Call] = {
            "echo_stream": lambda number: stream.exchange(payload),
            "irs_round_trip": lambda number: link.apply(workload.one_frame(number)),
            "echo_unary": lambda number: unary(payload),
            "whole_path": lambda number: list(client.stream(workload.one_map(number), surface, send, number)),
        }
        timings = time_together(calls, count // 2)
        many = workload.maps.repeat(max(count // len(workload.maps), 1), axis=0)
        start = time.perf_counter()
        streamed = sum(len(part.states) for part in client.stream(many, surface, send))
        rate = streamed / (time.perf_counter() - start)
        status = link.status()
    fields = ("peak_memory_mib", "memory_budget_mib", "within_memory_budget", "latency_budget_ms", "frames_late")
    return NetworkReport(timings, rate, {name: getattr(status, name) for name in fields})


def _models_of(workload: Workload) -> dict[str, str]:
    used = {frame.header.model_id for frame in workload.frames}
    return {key: label for key, label in workload.catalog.labels_by_id().items() if key in used}

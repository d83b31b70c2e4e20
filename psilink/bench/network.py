"""The nodes over gRPC, beside a bare echo between two processes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import grpc

from bs_encoder.irs_connection import IrsConnection
from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from psilink.bench import echo
from psilink.bench.timing import Call, Times, time_together
from psilink.bench.workload import Workload, walk
from psilink.client import Client
from psilink.testbed import Child, free_ports, model_options, node, wait_until_ready
from shared.errors import InputError
from shared.link.frames import Answer, Frame
from shared.link.outcomes import NotApplied, Outcome
from shared.options import new_stream_name
from shared.serving.addresses import LOOPBACK, address
from shared.serving.rpc.frame_messages import frame_message
from shared.serving.rpc.transport import Duplex, open_channel
from shared.serving.tls import Tls

FILE_ROUNDS = 5


@dataclass(frozen=True)
class Targets:
    """The nodes to time. One that is not given is started here."""

    irs: str | None
    bs: str | None
    tls: Path | None
    models: Sequence[Path]
    move_surface: bool


@contextmanager
def connected(targets: Targets) -> Iterator[tuple[IrsConnection, Client]]:
    """A connection of our own to the IRS, and a client of a base station that drives the same IRS."""
    options, irs, bs = model_options(targets.models), targets.irs, targets.bs
    if irs is None and (bs or targets.tls):
        raise InputError("--bs and --tls need --irs, the node to time")
    with ExitStack() as stack:
        if irs is None:
            child = stack.enter_context(node("irs", free_ports(2), *options))
            wait_until_ready(child)
            irs = child.target
        connection = IrsConnection(irs, Codecs(Runtime(), targets.models).labels_by_id(), Tls.optional(targets.tls))
        stack.enter_context(closing(connection.start()))
        if connection.status().physical and not targets.move_surface:
            raise InputError(f"the IRS at {irs} drives a physical surface: give --move-surface to time it all the same")
        if bs is None:
            secure = ["--tls", targets.tls] if targets.tls else []
            child = stack.enter_context(node("bs", free_ports(2), "--irs", irs, *options, *secure))
            child.tls = Tls.optional(targets.tls)
            wait_until_ready(child)
            bs = child.target
        yield connection, stack.enter_context(Client(bs, targets.tls))


def round_trip(connection: IrsConnection, frame: Frame) -> Answer:
    connection.put(frame, follows=False)
    return connection.get()


def _check_virtual(client: Client, workload: Workload) -> None:
    try:
        client.deliver(workload.one_map(0), workload.surface, workload.options)
    except InputError as error:
        raise InputError(
            str(error).replace("and the request is virtual_only", "so this needs --move-surface")
        ) from None


def time_nodes(workload: Workload, connection: IrsConnection, client: Client, count: int) -> Times:
    """One call at a time. A frame that is late counts with the time that it took."""
    surface, options, (port,) = workload.surface, workload.options, free_ports(1)
    with (
        Child("echo server", echo.__name__, [port], address(LOOPBACK, port)) as server,
        open_channel(server.target) as channel,
    ):
        wait_until_ready(server)
        unary: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{echo.SERVICE}/Unary")
        streaming: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(f"/{echo.SERVICE}/Stream")
        payload = frame_message(workload.one_frame(0), 1, 1).SerializeToString()
        with closing(Duplex[bytes, bytes](streaming)) as stream:

            def echo_on_stream() -> bytes:
                stream.put(payload)
                return stream.get()

            def to_irs(number: int) -> None:
                answer = round_trip(connection, workload.one_frame(number))
                if answer.outcome not in (Outcome.APPLIED, Outcome.LATE):
                    raise NotApplied(answer.outcome, answer.detail)

            calls: dict[str, Call] = {
                "echo_stream": lambda number: echo_on_stream(),
                "irs_round_trip": to_irs,
                "echo_unary": lambda number: unary(payload),
                "whole_path": lambda number: client.deliver(workload.one_map(number), surface, options, number),
            }
            if options.virtual_only:
                _check_virtual(client, workload)
            first = workload.one_frame(0)
            connection.prepare(first.codec_id, first.settings, first.settings.symbols)
            # Apart, since any other sender's frame ends a track.
            tracked = {"echo_beside_tracking": calls["echo_stream"], "tracked_path": _tracked(workload, client, count)}
            return time_together(calls, count // 2) | time_together(tracked, count // 2)


def _tracked(workload: Workload, client: Client, count: int) -> Call:
    maps = walk(workload.surface, count)
    options = replace(workload.options, codec=None, symbols=None, track=True, stream=new_stream_name())
    return lambda number: client.deliver(maps[number % len(maps), None], workload.surface, options, number)


def time_long_file(workload: Workload, client: Client, count: int) -> Times:
    """The seconds a map of one file, sent to the nodes and simulated."""
    many = workload.maps.repeat(max(count // len(workload.maps), 1), axis=0)
    calls: dict[str, Call] = {
        "file_sent": lambda _: client.deliver(many, workload.surface, workload.options),
        "file_simulated": lambda _: workload.simulator.deliver(many, workload.surface, workload.options),
    }
    return {name: each / len(many) for name, each in time_together(calls, FILE_ROUNDS, FILE_ROUNDS, 0).items()}

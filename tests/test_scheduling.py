"""Live maps, bulk work, clients that go, and drivers that hang: on nodes that run as processes."""

import http.client
import json
import queue
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from helpers import eventually, http_call

from psilink import Client, NotApplied
from psilink.testbed import free_ports, running_nodes
from shared.serving.rpc import base_station_pb2 as pb
from shared.serving.rpc import base_station_pb2_grpc, irs_pb2_grpc
from shared.serving.rpc.transport import is_serving, listen, open_channel

DRIVER = f"{Path(__file__).with_name('drivers.py')}:Obedient"
BULK, LIVE = np.zeros((1000, 4, 4), np.uint8), np.zeros((4, 5), np.uint8)  # the driver logs their widths
QUICK = {"codec": "packed", "symbols": 16, "irs": "a"}


@pytest.fixture(scope="module")
def testbed(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("driver"), free_ports(12)
    drivers = dict.fromkeys("abcd", f"{DRIVER}:{folder}") | {"e": "virtual"}
    with running_nodes(ports, (), ["--driver-budget-ms", 3000], drivers) as nodes, Client(nodes[0].target) as client:
        eventually(lambda: not any(each["problem"] for each in http_call(ports[1], "/status")[1]["surfaces"]))
        yield SimpleNamespace(folder=folder, ports=ports, nodes=nodes, client=client)


@pytest.fixture
def bed(testbed):
    (testbed.folder / "writes").write_text("")
    testbed.writes = lambda: (testbed.folder / "writes").read_text().split()
    testbed.outcomes = lambda: http_call(testbed.ports[1], "/status")[1]["surfaces"][0]["maps"]
    yield testbed
    for order in ("slow", "hang", "exit"):
        (testbed.folder / order).unlink(missing_ok=True)
    eventually(lambda: not any(each["problem"] for each in http_call(testbed.ports[1], "/status")[1]["surfaces"]))


def post_and_stay(port, **body):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/send", json.dumps(body), {"Content-Type": "application/json"})
    return closing(connection)


def fill_queue(stack, bed, name):
    """Until the surface refuses one more."""
    before = http_call(bed.ports[1], "/metrics")[1].count(f'overloads_total{{irs="{name}"')
    for _ in range(13):
        stack.enter_context(post_and_stay(bed.ports[1], maps=BULK.tolist(), **QUICK | {"irs": name}))
    if not before:
        eventually(lambda: f'overloads_total{{irs="{name}"' in http_call(bed.ports[1], "/metrics")[1])


def test_the_newest_live_map_goes_ahead_of_a_full_queue_at_the_next_frame(bed):
    (bed.folder / "slow").touch()
    with ExitStack() as stack, open_channel(bed.nodes[0].target) as channel:
        fill_queue(stack, bed, "a")
        eventually(bed.writes)
        request = pb.SendRequest(rows=4, cols=5, bits=1, states=LIVE.tobytes(), options=QUICK | {"live": True})
        replies = list(base_station_pb2_grpc.BaseStationStub(channel).SendStream(iter([request] * 20)))
        assert replies[-1].maps[0].outcome == "applied"
        assert len(bed.client.send(LIVE, live=True, **QUICK).states) == 1
        assert 2 <= bed.writes().count("5") <= len(bed.writes()) < len(BULK)


@pytest.mark.parametrize("interface", ["http", "grpc"])
def test_a_client_that_has_gone_moves_the_surface_no_more(bed, interface):
    bed.client.send(LIVE, **QUICK)  # which waits for what earlier tests left in the queue
    before = bed.outcomes().get("not_sent", 0)
    (bed.folder / "slow").touch()
    with ExitStack() as stack:
        if interface == "http":
            stack.enter_context(post_and_stay(bed.ports[1], maps=BULK.tolist(), **QUICK))
        else:
            stub = base_station_pb2_grpc.BaseStationStub(stack.enter_context(open_channel(bed.nodes[0].target)))
            stack.callback(
                stub.Send.future(pb.SendRequest(rows=4, cols=4, bits=1, states=BULK.tobytes(), options=QUICK)).cancel
            )
        eventually(lambda: len(bed.writes()) > 5)
        (bed.folder / "hang").touch()
        time.sleep(0.1)
        written = len(bed.writes())
    time.sleep(1)  # for the base station to notice
    (bed.folder / "hang").unlink()
    eventually(lambda: bed.outcomes().get("not_sent", 0) > before, 20)
    assert len(bed.writes()) <= written + 1


def test_full_http_queues_on_four_surfaces_hold_up_no_fifth(bed):
    (bed.folder / "slow").touch()
    with ExitStack() as stack:
        for name in "abcd":
            fill_queue(stack, bed, name)
        assert http_call(bed.ports[1], "/v1/send", {"maps": LIVE.tolist(), **QUICK, "irs": "e"})[0] == 200
        assert len(bed.writes()) < len(BULK)  # none of the others has finished


def test_idle_streams_leave_room_for_health_checks_and_sends(bed):
    with open_channel(bed.nodes[0].target) as bs, open_channel(bed.nodes[-1].target) as irs:
        nothing = queue.SimpleQueue()
        streams = [base_station_pb2_grpc.BaseStationStub(bs).SendStream(iter(nothing.get, None)) for _ in range(200)]
        streams += [irs_pb2_grpc.IrsStub(irs).Apply(iter(nothing.get, None)) for _ in range(12)]
        eventually(lambda: sum(each.done() for each in streams) >= 5)
        assert {each.code() for each in streams if each.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert (is_serving(bs, 10), is_serving(irs, 10)) == (True, True)
        assert len(bed.client.send(BULK[:300], **QUICK | {"irs": "e"}).states) == 300
        for _ in streams:
            nothing.put(None)


def test_a_live_map_that_waited_at_a_frozen_irs_is_not_applied(bed):
    bed.client.send(LIVE, live=True, **QUICK)
    written, irs = bed.writes(), bed.nodes[1].process
    irs.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(bed.client.send, LIVE, live=True, max_age_ms=500, **QUICK)
        time.sleep(1)
        irs.send_signal(signal.SIGCONT)
        assert (sending.exception().outcome, sending.exception().surface_moved) == ("expired", False)
    assert bed.writes() == written


def test_a_driver_that_exits_is_a_fault_and_the_node_goes_on(bed):
    (bed.folder / "exit").touch()
    with pytest.raises(NotApplied, match="SystemExit") as error:
        bed.client.send(LIVE, **QUICK)
    assert error.value.outcome == "surface_fault"
    (bed.folder / "exit").unlink()
    assert len(bed.client.send(LIVE, **QUICK).states) == 1


def test_a_hung_driver_is_a_fault_makes_both_nodes_unready_and_does_not_keep_the_irs_alive(tmp_path):
    ports, hang = free_ports(4), tmp_path / "hang"
    with (
        running_nodes(ports, (), ["--driver-budget-ms", 200], {"a": f"{DRIVER}:{tmp_path}"}) as (bs, irs),
        Client(bs.target) as client,
    ):
        for is_freed in (True, False):
            hang.touch()
            for _ in range(2):
                with pytest.raises(NotApplied, match="has not returned") as error:
                    client.send(LIVE, **QUICK)
                assert error.value.outcome == "surface_fault"
            eventually(lambda: [http_call(port, "/readyz")[0] for port in ports[1::2]] == [503, 503])
            if is_freed:
                hang.unlink()
                eventually(lambda: [http_call(port, "/readyz")[0] for port in ports[1::2]] == [200, 200])
                assert (tmp_path / "writes").read_text() == "5\n"  # the second map never reached the driver
        irs.process.terminate()
        assert irs.process.wait(20) == 0


def test_http_connections_do_not_wait_for_nagle():
    """asyncio sets TCP_NODELAY on a connection only if the listening socket names its protocol."""
    with listen("127.0.0.1", 0) as server:
        assert server.proto == socket.IPPROTO_TCP

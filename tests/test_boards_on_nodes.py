"""A board that the IRS, the base station or only the client knows of."""

import grpc
import numpy as np
import pytest
from helpers import board_of, http_call, ideal_phases

from psilink import Client, InputError, Simulator
from psilink.testbed import free_ports, node, running_nodes, wait_until_ready
from shared.serving.rpc import base_station_pb2 as pb
from shared.serving.rpc.base_station_pb2_grpc import BaseStationStub

OFFSETS = np.random.default_rng(0).integers(-180, 180, (16, 16))
BOARD = board_of([0, 110, 235], values=[1.5, 3, 4.5], offsets_deg=OFFSETS)
PHASES = ideal_phases(BOARD, 6)
STATES = BOARD.nearest_states(PHASES)


@pytest.fixture(scope="module")
def board_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("board") / "board.toml"
    np.savetxt(path.with_name("offsets.csv"), OFFSETS, "%d", ",")
    path.write_text(
        'version = 1\nshape = [16, 16]\nphases_deg = [0, 110, 235]\nvalues = [1.5, 3, 4.5]\noffsets_deg = "offsets.csv"'
    )
    return path


@pytest.fixture(scope="module")
def board_ports(board_file):
    with running_nodes(ports := free_ports(4), boards={"irs": board_file}):
        yield ports


def test_a_client_needs_no_file_and_gets_what_the_simulator_does(board_ports):
    with Client(f"127.0.0.1:{board_ports[0]}") as client:
        assert client.board() == BOARD
        for maps, options in ((PHASES, {"unit": "rad"}), (1.5 + 1.5 * STATES, {}), (STATES, {"track": True})):
            sent, simulated = (each.send(maps, seed=3, **options) for each in (client, Simulator(board=BOARD)))
            assert np.array_equal(sent.states, simulated.states)
            assert sent.gain_loss_db == simulated.gain_loss_db < 1.1
        with pytest.raises(InputError, match=f"is 16x16 board {BOARD.id}"):
            client.send(STATES, board=board_of([0, 120, 240]))


def test_the_command_line_reads_a_file_by_the_surface_s_board(board_ports, psilink):
    np.savetxt("volts.csv", 1.5 + 1.5 * STATES.reshape(6, -1), "%g", ",")
    outcome = psilink(f"send volts.csv --bs 127.0.0.1:{board_ports[0]} --channel digital --lossless --out o.npy")
    assert "read as the board's values" in outcome.stderr
    assert np.array_equal(np.load("o.npy"), STATES)
    outcome = psilink(f"bench --bs 127.0.0.1:{board_ports[0]} --irs 127.0.0.1:{board_ports[2]} --frames 50 --json")
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.json["workload"]["bits"] == 2


def test_plain_grpc_and_http_clients_need_not_know_the_board(board_ports):
    with grpc.insecure_channel(f"127.0.0.1:{board_ports[0]}") as channel:
        send = BaseStationStub(channel).Send
        reply = send(pb.SendRequest(phases_rad=PHASES.ravel().tolist(), options={"seed": 0}))
        assert reply.gain_loss_db < 1
        assert np.mean([each.symbols for each in reply.maps]) < 55
        for wrong in (
            {"states": bytes([3] * 256)},
            {"states": bytes(256), "bits": 4},
            {"states": bytes(256), "board": "["},
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                send(pb.SendRequest(**wrong))
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    body = {"maps": (1.5 + 1.5 * STATES[0]).tolist(), "channel": "digital", "lossless": True}
    assert http_call(board_ports[1], "/v1/send", body)[1]["states"] == STATES[0].tolist()
    assert http_call(board_ports[1], "/v1/play", {"scenario": "los"})[1]["board"] == BOARD.id
    assert http_call(board_ports[1], "/v1/live")[1]["last"]["phases_deg"] == pytest.approx([0, 110, 235])


def test_a_board_that_only_the_client_has_goes_with_its_maps(client, ports, board_file):
    sent, simulated = (each.send(PHASES, unit="rad", board=board_file, seed=3) for each in (client, Simulator()))
    assert np.array_equal(sent.states, simulated.states)
    body = {"maps": [[0, 2], [1, 2]], "board": {"version": 1, "shape": [2, 2], "phases_deg": [0, 99, 222]}}
    assert http_call(ports.bs_http, "/v1/send", body | {"max_loss_db": 0.01})[1]["states"] == body["maps"]


def test_a_base_station_s_board_stands_in_for_the_irs_s(ports, board_file):
    with node("bs", free_ports(2), "--irs", f"127.0.0.1:{ports.irs}", "--board", board_file) as station:
        wait_until_ready(station)
        with Client(station.target) as client:
            assert np.array_equal(client.send(STATES, channel="digital", lossless=True).states, STATES)
            assert client.board() == BOARD


def test_a_board_that_does_not_fit_the_driver_is_refused_at_the_start(psilink, board_file):
    assert "the driver is for a 8x8 2-bit surface" in psilink("up --surface virtual:8x8:2 --board", board_file).error

"""Nodes that die, freeze, start in any order or cannot keep their budgets, as real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import msgspec
import numpy as np
import psutil
import pytest
from helpers import consecutive_free_ports, eventually, http_call

from psilink import Client, InputError, NodeError, NotApplied
from psilink.testbed import free_ports, node, wait_until_ready
from shared.models.bundle import Bundle
from shared.models.catalog import SHIPPED_MODELS

EYE = np.eye(4, dtype=np.uint8)


@pytest.fixture(scope="module")
def lone_bs():
    """A base station that starts before its IRS nodes, with proxy variables that lead nowhere."""
    ports = free_ports(7)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{ports[6]}")
        patch.delenv("no_proxy", raising=False)
        with (
            node("bs", ports, f"--irs=a=127.0.0.1:{ports[2]}", f"--irs=b=127.0.0.1:{ports[4]}") as bs,
            Client(bs.target) as client,
        ):
            eventually(lambda: http_call(ports[1], "/healthz")[0])
            yield client, ports


@pytest.fixture
def start_irs(lone_bs):
    _, ports = lone_bs

    def problem(name):
        return {each["name"]: each["problem"] for each in http_call(ports[1], "/status")[1]["surfaces"]}[name]

    with ExitStack() as stack:

        def start(*options, name="a"):
            child = stack.enter_context(node("irs", ports[2 if name == "a" else 4 :], *options))
            eventually(lambda: problem(name) is None)
            return child

        yield start
    eventually(lambda: problem("a") and problem("b"))


def applied_frames(http_port):
    return http_call(http_port, "/status")[1]["frames"]["applied"]


def test_a_base_station_is_not_ready_until_an_irs_is(lone_bs, start_irs):
    client, ports = lone_bs
    eventually(lambda: "cannot reach an IRS" in str(http_call(ports[1], "/readyz")))
    assert http_call(ports[1], "/readyz")[0] == 503
    with pytest.raises(NotApplied, match="0 of 1 maps") as error:
        client.send(EYE, irs="a")
    assert (error.value.outcome, error.value.surface_moved) == ("unreachable", False)
    irs = start_irs()
    assert http_call(ports[1], "/readyz")[0] == 200
    assert len(client.send(EYE, irs="a").states) == 1
    with pytest.raises(InputError, match="say which IRS"):
        client.send(EYE)
    irs.process.terminate()
    assert irs.process.wait() == 0


def test_a_file_loses_nothing_when_the_irs_is_killed_and_restarted(lone_bs, start_irs, simulator, maps):
    (client, ports), states, first = lone_bs, maps(count=400), start_irs()
    options = {"bits": 4, "symbols": 30, "seed": 0}
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(client.send, states, irs="a", delay_ms=96, **options)
        eventually(lambda: applied_frames(ports[3]) > 20)
        first.process.kill()
        first.process.wait()
        start_irs()
        assert (sending.result().states == simulator.send(states, **options).states).all()
    assert 0 < applied_frames(ports[3]) < 400


def test_a_frozen_irs_fails_its_client_and_delays_no_other_surface(lone_bs, start_irs):
    (client, _), frozen = lone_bs, start_irs()
    start_irs("--surface", "virtual:4x4:1", name="b")
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as pool:
            stuck = pool.submit(client.send, EYE, irs="a")
            assert len(client.send(np.stack([EYE] * 10), irs="b").states) == 10
            assert not stuck.done()
            with pytest.raises(InputError, match="the surface b is 4x4 1-bit"):
                client.send(EYE, bits=2, irs="b")
            assert stuck.exception(60).outcome == "unreachable"
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: http_call(lone_bs[1][1], "/v1/send", {"maps": EYE.tolist(), "irs": "a"})[0] == 200)


def test_budgets_from_the_environment_act(lone_bs, start_irs):
    client, ports = lone_bs
    environment = os.environ | {
        "PSILINK_LATENCY_BUDGET_MS": "0.001",
        "PSILINK_PORT": str(ports[2]),
        "PSILINK_HTTP_PORT": str(ports[3]),
    }
    with subprocess.Popen([sys.executable, "-m", "psilink", "irs"], env=environment) as process:
        try:
            eventually(lambda: http_call(ports[1], "/readyz")[0] == 200)
            with pytest.raises(NotApplied, match=r"budget is 0\.001 ms"):
                client.send(EYE, irs="a")
            status = http_call(ports[3], "/status")[1]
        finally:
            process.terminate()
    assert status["frames"] == {"applied": 0, "late": 12}
    least_mib = int(
        re.search(
            r"to (\d+) MiB", run_irs("--port", ports[4], "--http-port", ports[5], "--memory-budget-mib", 1).stderr
        )[1]
    )
    start_irs("--memory-budget-mib", least_mib + 18, name="b")
    with pytest.raises(NotApplied, match="memory budget") as error:
        client.send(np.eye(256, dtype=np.uint8), irs="b", symbols=12)
    assert error.value.outcome == "too_large"
    assert len(client.send(EYE, irs="b").states) == 1


def test_a_restarted_base_station_is_served_again_and_other_models_are_refused(tmp_path, maps):
    ports, shipped = free_ports(4), Bundle.open(SHIPPED_MODELS / "prompt-4x4")
    with node("irs", ports[2:]) as irs, Client(f"127.0.0.1:{ports[0]}") as client, ThreadPoolExecutor() as pool:
        with node("bs", ports, "--irs", irs.target) as bs:
            wait_until_ready(bs)
            sending = pool.submit(client.send, maps(count=600), bits=4, symbols=12, delay_ms=160)
            eventually(lambda: applied_frames(ports[3]) > 20)
            bs.process.kill()
            assert isinstance(sending.exception(60), NodeError)
        with node("bs", ports, "--irs", irs.target) as bs:  # its sequence numbers start again from 1
            wait_until_ready(bs)
            assert len(client.send(EYE).states) == 1
        assert bs.process.returncode == 0
        fields = msgspec.structs.asdict(shipped.manifest)
        del fields["sha256"]
        Bundle.write(
            tmp_path, {name: shipped.read(name) for name in shipped.manifest.sha256} | {"extra": b""}, **fields
        )
        with node("bs", ports, "--irs", irs.target, "--model", tmp_path):
            eventually(lambda: "does not hold the model prompt-4x4" in str(http_call(ports[1], "/readyz")))
            with pytest.raises(NotApplied) as error:
                eventually(lambda: client.send(EYE))
            assert error.value.outcome == "wrong_model"


def run_irs(*options):
    command = [sys.executable, "-m", "psilink", "irs", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_node_that_cannot_start_says_why(tmp_path, ports):
    port, http_port = free_ports(2)
    altered = shutil.copytree(SHIPPED_MODELS / "prompt-4x4", tmp_path / "model")
    (altered / "decoder.onnx").write_bytes((altered / "decoder.onnx").read_bytes()[:-1])
    for options, status, cause in [
        (["--port", ports.irs], 1, "already in use"),
        (["--http-port", ports.irs_http], 1, "already in use"),
        (["--model", altered], 2, "damaged or altered"),
        (["--memory-budget-mib", 30], 2, "memory budget"),
        (["--host", "0.0.0.0"], 2, "--insecure"),
    ]:
        outcome = run_irs("--port", port, "--http-port", http_port, *options)
        assert (outcome.returncode, len(outcome.stderr.splitlines())) == (status, 1)
        assert cause in outcome.stderr


def test_up_serves_sixteen_surfaces_and_ctrl_c_leaves_no_orphan(maps):
    port, shapes = consecutive_free_ports(34), {f"s{side}": (side, side + 1) for side in range(2, 18)}
    surfaces = [f"--surface={name}=virtual:{rows}x{cols}:2" for name, (rows, cols) in shapes.items()]
    command = [sys.executable, "-m", "psilink", "up", "--port", str(port), *surfaces]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            eventually(
                lambda: (
                    [each["problem"] for each in (http_call(port + 1, "/status")[1] or {}).get("surfaces", [])]
                    == [None] * 16
                ),
                180,
            )
            with Client(f"127.0.0.1:{port}") as client, ThreadPoolExecutor(16) as pool:
                sent = pool.map(lambda name: client.send(maps("los", 5, shapes[name], 2), bits=2, irs=name), shapes)
                assert [each.states.shape[1:] for each in sent] == list(shapes.values())
            assert all(applied_frames(port + 1 + 2 * number) >= 5 for number in range(1, 17))
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGKILL])
def test_up_restarts_a_dead_irs_and_leaves_no_orphan_however_it_ends(stop):
    port = consecutive_free_ports(6)
    command = [sys.executable, "-m", "psilink", "up", f"--port={port}", "--surface=a=virtual", "--surface=b=virtual"]
    hear_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # also if the tests run under nohup
    with subprocess.Popen(command, preexec_fn=hear_hangups) as up, Client(f"127.0.0.1:{port}") as client:
        try:
            eventually(lambda: http_call(port + 1, "/readyz")[0] == 200)
            if stop == signal.SIGHUP:
                next(x for x in psutil.Process(up.pid).children() if str(port + 2) in x.cmdline()).kill()
                assert len(client.send(EYE, irs="b").states) == 1
                eventually(lambda: http_call(port + 1, "/v1/send", {"maps": EYE.tolist(), "irs": "a"})[0] == 200)
            nodes = psutil.Process(up.pid).children()
        finally:
            up.send_signal(stop)
    assert len(nodes) == 3
    eventually(lambda: not any(http_call(port + offset, "/healthz")[0] for offset in (1, 3, 5)), 20)

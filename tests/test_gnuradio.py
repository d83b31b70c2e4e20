"""Bursts through GNU Radio itself: in files, and live between the two nodes."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import eventually, http_call, walk

from psilink import Client, InputError, NotApplied
from psilink.testbed import free_ports, node, wait_until_ready
from shared import scores
from shared.surface import Surface

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.skipif(not shutil.which("grcc"), reason=".ci/run installs GNU Radio")


def gnuradio_python():
    return Path(shutil.which("grcc")).read_text().splitlines()[0].removeprefix("#!").split()


@pytest.mark.parametrize(
    "impairments",
    ["0.01 50 0.37 -20 0", "-0.01 -50 0.81 20 0", "0.004 50 0.5 0 0.0001"],
    ids=["weak", "strong", "slow fading"],
)
@pytest.mark.parametrize(
    ("scenario", "count", "length"),
    [("twohop", 200, "--symbols 40 --codec beam"), ("uniform", 30, "--rate 4 --codec packed")],
)
def test_a_burst_delivers_what_the_simulated_link_does(psilink, maps, impairments, scenario, count, length):
    np.save("maps.npy", states := maps(scenario, count))
    psilink("modulate maps.npy sent.cf32 --bits 4 --gap 101", length)
    script = ROOT / "tests/gnuradio_channel.py"
    subprocess.run([*gnuradio_python(), script, "sent.cf32", "heard.cf32", "15", *impairments.split()], check=True)
    report = psilink("demodulate heard.cf32 heard.npy --shape 16x16 --bits 4 --json").json
    assert report["maps"] >= 0.99 * count
    offset, _, _, gain_db, doppler = map(float, impairments.split())
    assert report["frequency_offset"] == pytest.approx(offset, abs=0.001)
    assert (report["gain_db"], report["snr_db"]) == pytest.approx((gain_db, 15), abs=3 if doppler else 0.6)
    loss_db = scores.gain_loss_db(scores.gains(states[report["map_indices"]], np.load("heard.npy"), Surface(16, 16, 4)))
    assert loss_db < psilink("simulate maps.npy --bits 4 --channel awgn --json", length).json["gain_loss_db"] + 0.2


@pytest.fixture(scope="module")
def flowgraph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flowgraph")
    subprocess.run(["grcc", "-o", folder, ROOT / "examples/radio_channel.grc"], check=True)

    @contextmanager
    def running(addresses, snr_db=15):
        options = ["--bs", addresses[0], "--irs", addresses[1], f"--snr={snr_db}"]
        with subprocess.Popen([*gnuradio_python(), folder / "radio_channel.py", *options]) as process:
            try:
                yield
            finally:
                process.kill()

    return running


def heard_frames(ports):
    return http_call(ports[3], "/status")[1]["frames"]["applied"]


@contextmanager
def radio_nodes(ports, addresses, *bs_options):
    with ExitStack() as stack:
        budget = "--latency-budget-ms=1000"
        irs = stack.enter_context(node("irs", ports[2:], "--surface=virtual:16x16:4", budget, "--radio", addresses[1]))
        station = stack.enter_context(node("bs", ports, "--radio", addresses[0], *bs_options))
        wait_until_ready(irs, station)
        yield stack.enter_context(Client(station.target))


def test_the_nodes_work_through_the_shipped_flowgraph(flowgraph, maps):
    ports = free_ports(6)
    addresses = [f"tcp://127.0.0.1:{port}" for port in ports[4:]]
    with radio_nodes(ports, addresses, f"--irs=127.0.0.1:{ports[2]}") as client:
        with pytest.raises(NotApplied, match="no flowgraph"):
            client.send(maps(count=1), bits=4)
        with flowgraph(addresses):
            eventually(lambda: is_applied(client, maps(count=1)))
            delivery = client.send(np.concatenate([maps(), maps("uniform", 3)]), bits=4, seed=0)
            assert delivery.summary()["codecs"] == {"beam": 20, "packed": 3}
            assert {each.outcome for each in delivery.receipts} == {"applied"}
            assert delivery.gain_loss_db < 1
            for options in ({"feedback": "none"}, {"common_phase": "free"}):
                tracked = client.session(bits=4, seed=0, **options).send(walk(count=150))
                assert tracked.gain_loss_db < 1.1
                assert tracked.symbols.mean() < 10
            with pytest.raises(InputError, match="reliable link"):
                client.send(maps(count=1), bits=4, channel="digital")
        before = heard_frames(ports)
        with flowgraph(addresses, snr_db=-10):  # nothing of a map reaches the surface in any other way
            outcome = eventually(lambda: outcome_of(client, maps(count=1), feedback="none"))
            assert outcome == "dropped"
            with pytest.raises(NotApplied, match="heard none of 8 bursts"):
                client.send(maps(count=1), bits=4)
        assert heard_frames(ports) == before


def outcome_of(client, states, **options):
    try:
        return client.send(states, bits=4, **options).receipts[0].outcome
    except NotApplied:
        return None


def is_applied(client, states):
    return outcome_of(client, states) == "applied"


def test_the_nodes_need_no_grpc_between_them(flowgraph, maps, psilink):
    ports = free_ports(6)
    addresses = [f"tcp://127.0.0.1:{port}" for port in ports[4:]]
    with flowgraph(addresses), radio_nodes(ports, addresses, "--irs=none") as client:
        eventually(lambda: outcome_of(client, maps(count=1)) == "sent" and heard_frames(ports))
        before = heard_frames(ports)
        np.save("walk.npy", walk(count=60))
        outcome = psilink(f"send walk.npy --bits 4 --track --json --bs {client.address}")
        assert outcome.json["unconfirmed_maps"] == 60
        assert "no IRS confirmed 60 maps" in outcome.stderr
        eventually(lambda: heard_frames(ports) >= before + 60)

"""A base station and an IRS on hosts of their own: two network namespaces, joined by a veth pair, under mutual TLS."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import eventually

BS, IRS = (f"psilink-{os.getpid()}-{name}" for name in ("bs", "irs"))
BS_ADDRESS, IRS_ADDRESS, NEW_ADDRESS = (f"192.0.2.{last}" for last in (1, 2, 3))


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


@pytest.fixture
def hosts():
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", BS], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    with ExitStack() as stack:
        stack.callback(ip, f"netns delete {BS}")
        ip(f"netns add {IRS}")
        stack.callback(ip, f"netns delete {IRS}")
        ip(f"-n {BS} link add wire type veth peer name wire netns {IRS}")
        for host, address in ((BS, BS_ADDRESS), (IRS, IRS_ADDRESS)):
            for words in ("link set lo up", f"address add {address}/24 dev wire", "link set wire up"):
                ip(f"-n {host} {words}")
        yield stack


def test_a_cut_link_and_a_changed_address(hosts, psilink, simulator, maps, tmp_path):
    names = tmp_path / "hosts"

    def command(host, words):
        """With `names` as its hosts file. `ip netns exec` gives it mounts of its own."""
        script = f'mount --bind {names} /etc/hosts && exec "$@"'
        return ["ip", "netns", "exec", host, "sh", "-c", script, "sh", sys.executable, "-m", "psilink", *words.split()]

    def start(host, words):
        process = hosts.enter_context(subprocess.Popen(command(host, words)))
        hosts.callback(process.terminate)
        return process

    def send(host=BS, tls="--tls certs/client"):
        words = f"send maps.npy --bits 4 --bs {BS_ADDRESS}:50051 --out got.npy {tls}"
        return subprocess.run(command(host, words), capture_output=True, text=True)

    np.save("maps.npy", maps(count=5))
    psilink(f"certs --host irs.test --host {BS_ADDRESS}")
    names.write_text(f"{IRS_ADDRESS} irs.test\n")
    irs = start(IRS, f"irs --host {IRS_ADDRESS} --tls certs/irs")
    start(BS, f"bs --host {BS_ADDRESS} --tls certs/bs --irs irs.test:50053")
    eventually(lambda: send(IRS).returncode == 0)
    assert (np.load("got.npy") == simulator.send(maps(count=5), bits=4, seed=0).states).all()
    assert send(IRS, tls="").returncode == 1

    ip(f"-n {IRS} link set wire down")
    assert "0 of 5 maps confirmed" in send().stderr
    ip(f"-n {IRS} link set wire up")
    eventually(lambda: send().returncode == 0)

    irs.kill()
    names.write_text("")
    assert send().returncode == 1
    ip(f"-n {IRS} address flush dev wire")
    ip(f"-n {IRS} address add {NEW_ADDRESS}/24 dev wire")
    start(IRS, f"irs --host {NEW_ADDRESS} --tls certs/irs")
    names.write_text(f"{NEW_ADDRESS} irs.test\n")
    eventually(lambda: send().returncode == 0, 20)  # gRPC alone would not look the name up again for 30 s

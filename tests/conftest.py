import json
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import settings

from psi_codecs.cpu import use_threads
from psilink import Client, Simulator
from psilink.cli.main import main
from psilink.testbed import free_ports, running_nodes
from shared.maps.scenarios import generate
from shared.surface import Surface

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
use_threads()

Ports = namedtuple("Ports", "bs bs_http irs irs_http")


@pytest.fixture(scope="session")
def simulator():
    return Simulator()


@pytest.fixture(scope="session")
def ports():
    """The ports of a base station and an IRS that run as processes, for tests that leave them as they were."""
    ports = Ports(*free_ports(4))
    with running_nodes(ports):
        yield ports


@pytest.fixture
def client(ports):
    with Client(f"127.0.0.1:{ports.bs}") as client:
        yield client


@pytest.fixture(scope="session")
def maps():
    """Generated maps, from a seed that no model was trained or tuned on."""

    def make(scenario="multipath", count=20, shape=(16, 16), bits=4):
        return generate(scenario, count, Surface(*shape, bits), np.random.default_rng(20270102))

    return make


class Outcome(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def error(self):
        """The one line that a refused command prints."""
        assert self.returncode == 2, self.stderr
        (line,) = (line for line in self.stderr.splitlines() if line.startswith("error: "))
        assert self.stderr.endswith(line + "\n")
        assert not self.stdout
        return line


@pytest.fixture
def psilink(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words):
        words = [word for each in words for word in (each.split() if isinstance(each, str) else [str(each)])]
        monkeypatch.setattr(sys, "argv", ["psilink", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(words, stop.value.code or 0, *capsys.readouterr())

    return run

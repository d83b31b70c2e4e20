"""The commands run without the modules and constants that Windows lacks."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import consecutive_free_ports, eventually, http_call

# Python runs this first in every process, a node's included.
HIDE = """
import mmap, os, signal, sys
sys.modules.update(dict.fromkeys(["resource", "termios"]))
del mmap.MADV_DONTNEED, os.pread, signal.SIGHUP
"""


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])}


def test_files_the_simulator_the_lab_and_the_nodes(environment, tmp_path, maps):
    def start(words):
        return subprocess.Popen([sys.executable, "-m", "psilink", *words.split()], cwd=tmp_path, env=environment)

    np.save(tmp_path / "maps.npy", maps(count=3))
    port = consecutive_free_ports(4)
    with start(f"up --port {port}") as up:
        try:
            for words in (
                "convert maps.npy maps.npz --bits 4",
                "simulate maps.npz --out simulated.npy",
                "evaluate maps.npz --symbols 26 --frames 3 --workers 1",
            ):
                assert start(words).wait() == 0
            eventually(lambda: http_call(port + 1, "/readyz")[0] == 200)
            assert start(f"send maps.npz --bs 127.0.0.1:{port} --out sent.npy").wait() == 0
        finally:
            up.send_signal(signal.SIGINT)
    assert (np.load(tmp_path / "sent.npy") == np.load(tmp_path / "simulated.npy")).all()

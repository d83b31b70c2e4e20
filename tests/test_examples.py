import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from irs_decoder.drivers.registry import make_driver

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("runner", "script", "port", "expected"),
    [
        (sys.executable, "send.py", "bs", "applied (1, 16, 16) in"),
        (sys.executable, "send_from_proto.py", "bs", "applied in"),
        (sys.executable, "sweep.py", "bs", "30 degrees: -3.0 dB"),
        ("sh", "send.sh", "bs_http", '"states":[['),
    ],
)
def test_client_examples(ports, runner, script, port, expected):
    assert expected in subprocess.check_output(
        [runner, EXAMPLES / script, f"127.0.0.1:{getattr(ports, port)}"], text=True
    )


def test_the_driver_example(tmp_path):
    make_driver(f"{EXAMPLES}/own_driver.py:FileSurface:{tmp_path}/surface.txt").apply(3 * np.eye(8, dtype=np.uint8))
    assert (np.loadtxt(tmp_path / "surface.txt") == 3 * np.eye(8)).all()

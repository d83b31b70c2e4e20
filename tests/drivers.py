"""Drivers that misbehave, for nodes that run as processes."""

import time
from pathlib import Path

from irs_decoder.drivers.base import SurfaceDriver


class FailsEveryOtherWrite(SurfaceDriver):
    writes = 0

    def apply(self, states):
        self.writes += 1
        if self.writes % 2 == 0:
            raise OSError("no reply")


class Obedient(SurfaceDriver):
    """Logs each write in `folder`. Files there make it slow, hang or exit."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def apply(self, states):
        if (self.folder / "exit").exists():
            raise SystemExit(3)
        while (self.folder / "hang").exists():
            time.sleep(0.01)
        if (self.folder / "slow").exists():
            time.sleep(0.05)
        with (self.folder / "writes").open("a") as log:
            print(states.shape[1], file=log)

"""Drivers that misbehave, for nodes that run as processes."""

from irs_decoder.drivers.base import SurfaceDriver


class FailsEveryOtherWrite(SurfaceDriver):
    writes = 0

    def apply(self, states):
        self.writes += 1
        if self.writes % 2 == 0:
            raise OSError("no reply")

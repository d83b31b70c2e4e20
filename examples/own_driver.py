"""A driver for your own board: psilink irs --surface examples/own_driver.py:FileSurface:surface.txt"""

import numpy as np

from irs_decoder.drivers.base import SurfaceDriver
from shared.surface import Surface


class FileSurface(SurfaceDriver):
    surface = Surface(rows=8, cols=8, bits=2)

    def __init__(self, path):
        self.path = path

    def apply(self, states):  # [8, 8]; return once the board has it, or raise OSError
        np.savetxt(self.path, states, "%d")

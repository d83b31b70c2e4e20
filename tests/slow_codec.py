"""A codec for an IRS to load. It is in a file of its own, since the tests' imports would not fit the IRS's memory."""

import time

import numpy as np


class SlowToDecode:
    def encode(self, states, setup):
        return np.ones((len(states), setup.symbols))

    def decode(self, received, reliability, setup):
        time.sleep(0.04)
        return np.ones((len(received), *setup.surface.shape))

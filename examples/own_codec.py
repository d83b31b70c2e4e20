"""A codec of your own: psilink evaluate --codec examples/own_codec.py:EveryOtherRow --symbols 256"""

import numpy as np


class EveryOtherRow:
    """Sends the phasors of the even rows, and copies each to the row below."""

    def encode(self, states, setup):  # [N, H, W] -> [N, setup.symbols], of mean square at most 1
        phasors = np.sqrt(2) * np.exp(1j * setup.surface.phases_rad(states[:, ::2]))
        symbols = phasors.reshape(len(states), -1).view(float)[:, : setup.symbols]
        return np.pad(symbols, [(0, 0), (0, setup.symbols - symbols.shape[1])])

    def decode(self, received, reliability, setup):  # [N, setup.symbols] twice -> states [N, H, W]
        rows, cols = setup.surface.shape
        symbols = np.zeros((len(received), (rows + 1) // 2 * cols * 2))
        symbols[:, : setup.symbols] = received[:, : symbols.shape[1]]
        phases = np.angle(symbols.view(complex)).reshape(len(received), -1, cols)
        return setup.surface.nearest_states(phases.repeat(2, axis=1)[:, :rows])

"""The prompt paper's codec, as the nodes hold it."""

import numpy as np

from psi_codecs.bundled import BundledCodec, GraphInputs
from shared.arrays import Floats
from shared.link.frames import Frame
from shared.link.rate import alpha


class PromptCodec(BundledCodec):
    name, model = "prompt", "psi_codecs.prompt.model:PromptModel"

    @staticmethod
    def frame_inputs(frame: Frame) -> GraphInputs:
        """The symbols times alpha(r) [1, M], and each I/Q sample's reliability [1, ceil(M / 2)]: both end in zeros."""
        length = frame.settings.surface.elements
        return {
            "padded_received": _padded(frame.received * alpha(length, len(frame.received)), length),
            "padded_reliability": _padded(frame.reliability[::2], (length + 1) // 2),
        }


def _padded(values: Floats, length: int) -> Floats:
    padded = np.zeros((1, length), np.float32)
    padded[0, : len(values)] = values
    return padded

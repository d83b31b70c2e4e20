"""What a decoder may ask for. An ONNX graph names its inputs after the entries here.

Released bundles depend on these names, so an entry's meaning never changes: add a new one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Floats
from shared.frame import Frame, Header
from shared.rate import alpha


def _padded(values: Floats, length: int) -> Floats:
    padded = np.zeros((1, length), np.float32)
    padded[0, : len(values)] = values
    return padded


def padded_received(frame: Frame) -> Floats:
    """[1, M]: the received symbols times alpha(r), then zeros."""
    length = frame.header.surface.elements
    return _padded(frame.received * alpha(length, len(frame.received)), length)


def padded_reliability(frame: Frame) -> Floats:
    """[1, ceil(M / 2)]: the reliability of each I/Q sample, then zeros."""
    return _padded(frame.reliability[::2], (frame.header.surface.elements + 1) // 2)


PER_FRAME: dict[str, Callable[[Frame], NDArray[Any]]] = {
    "received": lambda frame: frame.received,
    "reliability": lambda frame: frame.reliability,
    "padded_received": padded_received,
    "padded_reliability": padded_reliability,
}
PER_STREAM: dict[str, Callable[[Header], NDArray[Any]]] = {}


def decoder_input(name: str, frame: Frame) -> NDArray[Any]:
    return PER_FRAME[name](frame) if name in PER_FRAME else PER_STREAM[name](frame.header)

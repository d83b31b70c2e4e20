"""A frame: everything about one map that reaches the IRS."""

from dataclasses import dataclass

from shared.arrays import Floats, States
from shared.scores import Objective
from shared.surface import Surface


@dataclass(frozen=True)
class Header:
    """What is fixed for a stream, and what the receiver knows by itself. Nothing depends on a map."""

    model_id: str
    surface: Surface
    symbols: int
    noise_power: float
    objective: str = Objective.GAIN


@dataclass(frozen=True)
class Frame:
    header: Header
    received: Floats  # [k] float32: what left the link's receiver
    reliability: Floats  # [k] float32, in [0, 1]


AnyFrame = Frame | bytes  # bytes: a packet, on the digital channel


@dataclass(frozen=True)
class Ack:
    """The IRS's answer to a frame that it applied."""

    states: States  # [H, W]
    decode_s: float

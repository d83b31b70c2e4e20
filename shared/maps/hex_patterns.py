"""OpenSourceRIS patterns: 16x16 one-bit states as 64 hex digits, the top-left element first."""

import numpy as np

from shared.arrays import States
from shared.surface import Surface

SURFACE = Surface(16, 16, 1)
HEX_DIGITS = SURFACE.elements // 4


def from_hex(digits: str) -> States:
    return np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8)).reshape(SURFACE.shape)


def to_command(states: States) -> str:
    """The line that sets one map [16, 16]."""
    return f"!0x{np.packbits(states).tobytes().hex().upper()}\n"

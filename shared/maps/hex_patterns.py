"""OpenSourceRIS patterns: 16x16 one-bit states as 64 hex digits, the top-left element first."""

import re

import numpy as np

from shared.arrays import States
from shared.surface import Surface

SURFACE = Surface(16, 16, 1)
HEX_DIGITS = SURFACE.elements // 4
# Without 0x, it needs a letter: 64 decimal digits are states.
PATTERN = re.compile(r"(?<!\w)(?:0x|(?=\d*[a-f]))([0-9a-f]{64})(?!\w)", re.I)
BARE_PATTERN = re.compile(r"(?<!\w)(?:0x)?([0-9a-f]{64})(?!\w)", re.I)


def in_text(text: str, pattern: re.Pattern[str] = BARE_PATTERN) -> list[str]:
    """The digits of each different pattern in it."""
    return list(dict.fromkeys(pattern.findall(text.lower())))


def from_hex(digits: str) -> States:
    return np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8)).reshape(SURFACE.shape)


def to_command(states: States) -> str:
    """The line that sets one map [16, 16]."""
    return f"!0x{np.packbits(states).tobytes().hex().upper()}\n"

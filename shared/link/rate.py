"""Rates and symbol counts. A symbol is one real channel use, and the rate is symbols per element."""

import math

from shared.errors import InputError
from shared.link.channel import Array, LinkModel, capacity_bits
from shared.surface import Surface

MAX_RATE = 8
MIN_CHOICE_SYMBOLS = 2


def symbols_at_rate(rate: float, surface: Surface) -> int:
    """k = max(floor(r * M), 1)."""
    if not 0 < rate <= MAX_RATE:
        raise InputError(f"rate must be above 0 and at most {MAX_RATE}, not {rate:g}")
    # The margin keeps 0.29 * 100 = 28.999999999999996 from losing a symbol.
    return max(math.floor(rate * surface.elements + 1e-9), 1)


def alpha(length: int, symbols: Array | int) -> Array | float:
    """The prompt paper's alpha(r) = sqrt(D / k), which keeps a decoder's input energy level."""
    scale: Array | float = (length / symbols) ** 0.5
    return scale


def choice_symbols(options: int, link: LinkModel) -> int:
    """What it costs to name one of so many options: the symbols that its bits need at the link's capacity."""
    return max(math.ceil(math.log2(options) / capacity_bits(link)), MIN_CHOICE_SYMBOLS) if options > 1 else 0


def ladder(top: int) -> list[int]:
    """The lengths that rate control chooses from, up to and including `top`: 2 apart to 30, 4 to 68, then 19%."""
    geometric = (2 * round(37 * 2 ** (step / 4)) for step in range(4 * top.bit_length()))
    rungs = {*range(2, 32, 2), *range(36, 72, 4), *geometric}
    return [rung for rung in sorted(rungs) if rung < 0.95 * top] + [top]

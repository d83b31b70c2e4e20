"""The rivals' digital link: a payload takes the fewest symbols at which a 5G code keeps a frame error rate.

Error rates are measured through the real modem, and frames are then lost at random at that rate. Every wrong frame
is noticed at no cost, which favours the rivals. A payload is as efficient as the nearest size that was measured.
"""

import math
from functools import cache

import numpy as np

from psilink.lab.baselines.modem import DEPTHS, MAX_SHORT_BITS, MIN_BLOCK_BITS, Modem, information_bits
from shared.link.channel import LinkModel, random_draw

MEASURED_BITS = (*range(1, MIN_BLOCK_BITS + 1), 16, 24, 36, 56, 90, 150, 250)
ENOUGH_ERRORS, BATCH_FRAMES, MAX_FRAMES = 10, 100, 600
MAX_SHORT_FRAMES = 6000  # short codes are quick to decode
LENGTH_STEP = 1.08


def frame_symbols(bits: int, link: LinkModel, error_limit: float) -> tuple[int, float]:
    """The symbols for a payload, and its frame error rate."""
    size = min(MEASURED_BITS, key=lambda each: abs(math.log(each / bits)))
    symbols, error_rate = _shortest(size, link, error_limit)
    return math.ceil(symbols * bits / size), error_rate


@cache
def _shortest(bits: int, link: LinkModel, error_limit: float) -> tuple[int, float]:
    """Under block fading a deep fade takes any frame, so the search stops at eight times the least length."""
    symbols = least = math.ceil(bits / max(information_bits(link, depth) for depth in DEPTHS))
    while (error_rate := _least_error_rate(bits, symbols, link)) > error_limit and symbols < 8 * least:
        symbols = math.ceil(LENGTH_STEP * symbols)
    return symbols, error_rate


@cache
def _least_error_rate(bits: int, symbols: int, link: LinkModel) -> float:
    """Over the two lowest modulations that could carry the bits, and with no code too if they are few."""
    code = "short" if bits <= MAX_SHORT_BITS else "polar"
    modems = [Modem(code, depth, bits, symbols) for depth in DEPTHS if information_bits(link, depth) * symbols > bits]
    uncoded = [Modem("uncoded", math.ceil(bits / symbols), bits, symbols)] * (bits <= MAX_SHORT_BITS)
    return min((_error_rate(x, link) for x in [*[x for x in modems if x.is_possible][:2], *uncoded]), default=1.0)


def _error_rate(modem: Modem, link: LinkModel) -> float:
    rng, errors, frames = np.random.default_rng([modem.bits, modem.symbols]), 0, 0
    batch, most = (10 * BATCH_FRAMES, MAX_SHORT_FRAMES) if modem.bits <= MAX_SHORT_BITS else (BATCH_FRAMES, MAX_FRAMES)
    while errors < ENOUGH_ERRORS and frames < most:
        payload, draw = (
            rng.integers(2, size=(batch, modem.bits), dtype=np.uint8),
            random_draw([link], modem.symbols, rng, batch),
        )
        heard = modem.receive(draw.receive(modem.transmit(payload)), draw.reliability)
        errors, frames = errors + int((heard != payload).any(axis=1).sum()), frames + batch
    return errors / frames

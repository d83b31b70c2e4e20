"""The code of a header's words: a (40, 14) linear block code of distance 12, on 20 QPSK symbols.

Its 26 parity bits both mend and check. Each word is scrambled by a mask that follows from what the two ends have
agreed, so a word for another surface or model is no codeword here.
"""

import hashlib
import math
from functools import lru_cache

import numpy as np

from shared.arrays import Complexes, Floats

WORD_BITS, CODED_BITS = 14, 40
WORD_SYMBOLS = CODED_BITS // 2
# The codeword of each bit, from the most significant on.
GENERATOR = (
    0x8003670A09, 0x40038028EE, 0x2002B01F6C, 0x10021144F9, 0x08007F8B44, 0x0401E8011F, 0x020301E6A7,
    0x010379B4F0, 0x0082C52705, 0x0040E3CAD2, 0x002274F138, 0x001246BF63, 0x0008562476, 0x00052FFD65,
)  # fmt: skip
LEAST_LOG_ODDS = 10.5  # for a codeword against any 40 bits: each try passes random bits under once in 36,000
HALF_BITS = WORD_BITS // 2


def _signs(number: int) -> Floats:
    """[40]: +1 for each bit that is 0, and -1 for each 1, the most significant first."""
    return 1 - 2 * (number >> np.arange(CODED_BITS)[::-1] & 1).astype(np.float32)


def _all_sums(rows: tuple[int, ...]) -> Floats:
    """[2^n, 40]: the signs of every sum of n rows."""
    sums = [0]
    for row in reversed(rows):
        sums += [each ^ row for each in sums]
    return np.array([_signs(each) for each in sums])


_HIGH, _LOW = _all_sums(GENERATOR[:HALF_BITS]), _all_sums(GENERATOR[HALF_BITS:])


@lru_cache(maxsize=64)
def _mask(key: str) -> Floats:
    return _signs(int.from_bytes(hashlib.sha256(key.encode()).digest()[: CODED_BITS // 8]))


def encode_word(word: int, key: str) -> Complexes:
    """[20], of unit size."""
    high, low = divmod(word, 1 << HALF_BITS)
    signs: Floats = _HIGH[high] * _LOW[low] * _mask(key)
    return (signs * np.float32(math.sqrt(0.5))).view(np.complex64)


def decode_word(symbols: Complexes, noise_power: float, key: str) -> tuple[int, bool]:
    """The likeliest word for equalised symbols [20], and whether it passes the check.

    Every codeword is tried. Each is the sum of one for the word's high half and one for its low half, so all their
    correlations are one small matrix product.
    """
    log_odds = symbols.astype(np.complex64).view(np.float32) * _mask(key) * np.float32(math.sqrt(8) / noise_power)
    word = int(((_HIGH * log_odds) @ _LOW.T).argmax())
    high, low = divmod(word, 1 << HALF_BITS)
    surprise = float(np.logaddexp(0, -log_odds * _HIGH[high] * _LOW[low]).sum())
    return word, (CODED_BITS - WORD_BITS) * math.log(2) - surprise > LEAST_LOG_ODDS

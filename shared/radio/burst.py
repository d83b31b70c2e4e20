"""A burst's symbols: a preamble, the header's words, and the payload in blocks that each end in pilots."""

import math
from collections.abc import Sequence

import numpy as np

from shared.arrays import Complexes, Floats
from shared.radio.pulses import Pulse
from shared.radio.word_code import WORD_SYMBOLS, encode_word

BURST_VERSION = 1
PREAMBLE = np.exp(2j * np.pi / 3 * np.outer(range(3), range(3)).ravel()).astype(np.complex64)  # the Frank sequence
PILOTS = np.array([1, 1, -1, -1], np.complex64)
BLOCK_SYMBOLS = 64
RAMP_SYMBOLS = 2  # before the first symbol's peak, and after the last one's. Beyond them there is next to nothing
AMPLITUDE = 0.5  # so that samples stay within the +-1 of a converter
HEADER_SNR_DB = 8.0  # below it, many headers are lost


def as_complex(symbols: Floats) -> Complexes:
    """A codec's real symbols [k] of mean square 1 -> I/Q symbols [ceil(k / 2)] of mean power 1."""
    padded = np.append(symbols, np.zeros(len(symbols) % 2)).astype(np.float32)
    return padded.view(np.complex64) * np.float32(math.sqrt(0.5))


def as_real(symbols: Complexes, count: int) -> Floats:
    """The inverse of `as_complex`, for a frame of `count` real symbols."""
    return (symbols.astype(np.complex64) * np.float32(math.sqrt(2))).view(np.float32)[:count]


def burst_symbols(words: int, payload_symbols: int) -> int:
    """In all, for a header of so many words and so many I/Q symbols of payload."""
    blocks = math.ceil(payload_symbols / BLOCK_SYMBOLS)
    return len(PREAMBLE) + words * WORD_SYMBOLS + payload_symbols + blocks * len(PILOTS)


def burst_samples(words: Sequence[tuple[int, str]], payload: Complexes, pulse: Pulse) -> Complexes:
    """From a header's words, each with its key, and I/Q symbols [n]."""
    coded_words = (encode_word(word, key) for word, key in words)
    blocks = (payload[start : start + BLOCK_SYMBOLS] for start in range(0, len(payload), BLOCK_SYMBOLS))
    symbols = np.concatenate([PREAMBLE, *coded_words, *(part for block in blocks for part in (block, PILOTS))])
    spare = pulse.reach - RAMP_SYMBOLS * pulse.samples_per_symbol
    return pulse.shape(np.float32(AMPLITUDE) * symbols)[spare:-spare]

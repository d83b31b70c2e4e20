"""Pseudo-random numbers that both nodes work out alike, whatever their NumPy."""

import numpy as np

from shared.arrays import Integers

MIXING_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


def scatter(count: int, stream: int = 0) -> Integers:
    """`count` fixed pseudo-random 32-bit numbers (the MurmurHash3 finaliser), the same on any machine."""
    value = np.arange(1, count + 1, dtype=np.uint32) + np.uint32(stream << 20)
    for shift, factor in MIXING_ROUNDS:
        value = (value ^ (value >> shift)) * np.uint32(factor)
    return value ^ (value >> 16)


def scattered_order(count: int, stream: int = 0) -> Integers:
    """A fixed permutation of `count` places."""
    return np.argsort(scatter(count, stream), kind="stable")

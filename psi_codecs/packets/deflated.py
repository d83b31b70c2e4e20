"""Corrections for a large surface on a live link: up to a third longer than corrections.py's, but quick to decode.

Each element's error is counted from the predicted state towards the second nearest. The errors are sorted with the
least certain elements first, packed into bytes and deflated. Only whole numbers decide, so every CPU agrees.
"""

import zlib

import numpy as np

from psi_codecs.packets.beam_list import TURN_BITS, nearest_states, unit_vectors
from shared.arrays import Integers, States
from shared.errors import InputError
from shared.surface import Surface

RAW_DEFLATE = -15
MEMORY_LEVELS = (3, 5, 8)  # they set the length of deflate's blocks, each of which has its own Huffman code


def deflate_corrections(states: States, field: Integers, surface: Surface) -> bytes:
    """States [M], given the `field` [M, 2] that predicts them."""
    predicted, direction, order = _predictions(field, surface)
    errors, shifts = ((states - predicted) * direction % surface.levels)[order], _shifts(surface)
    packed = (np.pad(errors, (0, -len(errors) % len(shifts))).reshape(-1, len(shifts)) << shifts).sum(axis=1)
    coders = (zlib.compressobj(9, zlib.DEFLATED, RAW_DEFLATE, level, zlib.Z_RLE) for level in MEMORY_LEVELS)
    return min((coder.compress(packed.astype(np.uint8).tobytes()) + coder.flush() for coder in coders), key=len)


def inflate_corrections(content: bytes, field: Integers, surface: Surface) -> States:
    """The states [M] that `deflate_corrections` was given."""
    predicted, direction, order = _predictions(field, surface)
    try:
        packed = np.frombuffer(zlib.decompressobj(RAW_DEFLATE).decompress(content, surface.elements), np.uint8)
        errors = (packed[:, None] >> _shifts(surface)).ravel()[: surface.elements]
        predicted[order] += direction[order] * errors
    except (zlib.error, ValueError):
        raise InputError("its corrections are damaged") from None
    states: States = (predicted % surface.levels).astype(np.uint8)
    return states


def _shifts(surface: Surface) -> Integers:
    return surface.bits * np.arange(8 // surface.bits)


def _predictions(field: Integers, surface: Surface) -> tuple[Integers, Integers, Integers]:
    """Each element's nearest state and the side (+1 or -1) of its second nearest; and the elements by certainty."""
    nearest, coarse = nearest_states(field, surface).astype(np.int32), field >> 12
    below, here, above = (
        vectors[:, 0] * coarse[:, 0] + vectors[:, 1] * coarse[:, 1]
        for vectors in (unit_vectors((nearest + step) << (TURN_BITS - surface.bits)) for step in (-1, 0, 1))
    )
    # With many states the errors span several, and depend on the field's strength alone.
    certainty = (here if surface.bits > 5 else here - np.maximum(above, below)) >> 14
    return nearest, np.where(above >= below, 1, -1), np.argsort(certainty.astype(np.int16), kind="stable")

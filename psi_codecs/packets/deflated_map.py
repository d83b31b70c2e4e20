"""The content of a version 5 packet: a whole map, deflated, after a header of only two bytes.

The inflated length all but gives the number of elements, so the header need only say which shape of that size it is.
"""

import zlib
from functools import lru_cache

import numpy as np

from psi_codecs.packets.bits import BitReader, packed, to_bits
from psi_codecs.packets.deflated import RAW_DEFLATE
from shared.arrays import States
from shared.errors import InputError
from shared.surface import MAX_ELEMENTS

DEFLATED_MAP_VERSION, HEADER_BYTES, SHAPE_BITS = 5, 2, 9
BEST_LEVEL_SAVING = 0.5  # the slow, best level has not been seen to save so much over the usual one


def deflate_map(states: States, bits: int, state_bits: int, most_bytes: float) -> bytes | None:
    """One map [H, W] whose states have `state_bits`, if it takes under `most_bytes`. `bits` go in the header."""
    layouts = {8: states.tobytes(), state_bits: np.packbits(to_bits(states.reshape(-1, 1), [state_bits])).tobytes()}
    found = [(zlib.compress(content, wbits=RAW_DEFLATE), width) for width, content in layouts.items()]
    hopeful = [width for stream, width in found if BEST_LEVEL_SAVING * len(stream) < most_bytes]
    found += [(zlib.compress(layouts[width], 9, RAW_DEFLATE), width) for width in hopeful]
    stream, width = min(found, key=lambda each: len(each[0]))
    if HEADER_BYTES + len(stream) >= most_bytes:
        return None
    shape = _shapes(len(layouts[width]), width).index(states.shape)
    return packed([(DEFLATED_MAP_VERSION, 3), (bits - 1, 3), (width < 8, 1), (shape, SHAPE_BITS)]) + stream


def inflate_map(data: bytes, reader: BitReader, state_bits: int) -> States:
    """[H, W]. `reader` stands after the header's bits, and is left at the end of the content."""
    width, shape = state_bits if reader.number(1) else 8, reader.number(SHAPE_BITS)
    inflater = zlib.decompressobj(RAW_DEFLATE)
    try:
        content = inflater.decompress(data[HEADER_BYTES:], MAX_ELEMENTS + 1)
        rows, cols = _shapes(len(content), width)[shape]
    except (zlib.error, IndexError):
        raise InputError("its deflated map is damaged") from None
    if not inflater.eof:
        raise InputError("it is cut short, or its map is too large")
    reader.position = 8 * (len(data) - len(inflater.unused_data))
    return BitReader(content).digits(rows * cols, width).astype(np.uint8).reshape(rows, cols)


@lru_cache(maxsize=8)
def _shapes(size_bytes: int, width: int) -> list[tuple[int, int]]:
    """Every shape whose digits of `width` bits fill so many bytes: by its number of elements, then by its rows."""
    counts = range(max(8 * (size_bytes - 1) // width + 1, 1), 8 * size_bytes // width + 1)
    return [
        (rows, count // rows)
        for count in counts
        for rows in (np.flatnonzero(count % np.arange(1, count + 1) == 0) + 1).tolist()
    ]

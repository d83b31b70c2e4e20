"""What a decoder may ask for. An ONNX graph names its inputs after the entries here.

Released bundles depend on these names, so an entry's meaning never changes: add a new one.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.tables import BEAM_TABLE_NAMES, beam_frame_bytes, beam_tables, distinct_samples
from psi_codecs.packed.layout import PACKING_TABLE_NAMES, packed_frame_bytes, packing_of
from shared.arrays import Floats
from shared.link.channel import combine_repeats
from shared.link.frames import Frame, Header
from shared.link.rate import alpha

ReadFile = Callable[[str], bytes]  # a file of the decoder's own bundle, by name


def _padded(values: Floats, length: int) -> Floats:
    padded = np.zeros((1, length), np.float32)
    padded[0, : len(values)] = values
    return padded


def padded_received(frame: Frame) -> Floats:
    """[1, M]: the received symbols times alpha(r), then zeros."""
    length = frame.header.surface.elements
    return _padded(frame.received * alpha(length, len(frame.received)), length)


def padded_reliability(frame: Frame) -> Floats:
    """[1, ceil(M / 2)]: the reliability of each I/Q sample, then zeros."""
    return _padded(frame.reliability[::2], (frame.header.surface.elements + 1) // 2)


def _in_samples(frame: Frame) -> tuple[Floats, Floats]:
    """Symbols and reliabilities [2n] of the n distinct I/Q samples, with any repeats combined."""
    length = 2 * distinct_samples(len(frame.received))
    if length == len(frame.received):
        return frame.received, frame.reliability
    return combine_repeats(frame.received, frame.reliability, length)


class TableGroup(NamedTuple):
    """Tables that are made together, and the most memory that a frame takes with them."""

    make: Callable[[Header, ReadFile], Mapping[str, NDArray[Any]]]
    frame_bytes: Callable[[Header, ReadFile], int]


BEAM_GROUP = TableGroup(
    lambda header, read: beam_tables(header.surface.shape, distinct_samples(header.symbols)),
    lambda header, read: beam_frame_bytes(header.surface.elements),
)
PACKING_GROUP = TableGroup(lambda header, read: packing_of(header, read).decoder_tables, packed_frame_bytes)

PER_FRAME: dict[str, Callable[[Frame], NDArray[Any]]] = {
    "received": lambda frame: frame.received,
    "reliability": lambda frame: frame.reliability,
    "samples_received": lambda frame: _in_samples(frame)[0][None],
    "samples_reliability": lambda frame: _in_samples(frame)[1][None],
    "padded_received": padded_received,
    "padded_reliability": padded_reliability,
}
PER_STREAM = dict.fromkeys(BEAM_TABLE_NAMES, BEAM_GROUP) | dict.fromkeys(PACKING_TABLE_NAMES, PACKING_GROUP)


def table_groups(names: Collection[str]) -> set[TableGroup]:
    return {PER_STREAM[name] for name in names if name in PER_STREAM}


def forget_tables() -> None:
    """Free the memory of every table that was made."""
    for make in (beam_tables, packing_of, aperture_of):
        make.cache_clear()


def stream_inputs(names: Collection[str], header: Header, read: ReadFile) -> dict[str, NDArray[Any]]:
    """Those of `names` that depend on the header alone."""
    tables = (group.make(header, read) for group in table_groups(names))
    return {name: table for each in tables for name, table in each.items() if name in names}

"""Equalised symbols and header bits to states, for a PHY of your own. It needs no torch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irs_decoder.controller import Controller
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.local import LocalIrs
from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from psilink.files.boards import BoardLike, as_board
from psilink.radio.loaded import loaded_once
from shared.arrays import States
from shared.errors import InputError
from shared.link.frames import check_symbols
from shared.link.outcomes import Outcome
from shared.maps.interpret import Reading
from shared.radio.header import HeaderFormat, words_of
from shared.radio.receiver import frame_of
from shared.radio.word_code import WORD_BITS
from shared.surface import Surface


class Decoded(NamedTuple):
    states: States  # [H, W]: the decoder's best guess
    confidence: float  # the probability that it is right; 1 from a codec that cannot tell
    is_sure: bool  # if not, an IRS would keep its last map


def agreed_surface(shape: tuple[int, int] | None, bits: int | None, board: BoardLike) -> Surface:
    reading = Reading(bits, shape=None if shape is None else (shape[0], shape[1]), board=as_board(board)).on_its_board()
    if reading.shape is None or reading.bits is None:
        raise InputError("a frame does not say which surface it is for: give --shape and --bits, or --board")
    return reading.board or Surface(*reading.shape, reading.bits)


def _codecs(models: tuple[Path, ...], names: tuple[str, ...]) -> Codecs:
    return Codecs(Runtime(), models, names)


class Decoder:
    """One stream of frames. The surface and any models are the same as at the encoder."""

    def __init__(
        self,
        *,
        shape: tuple[int, int] | None = None,
        bits: int | None = None,
        board: BoardLike = None,
        models: Iterable[Path | str] = (),
        codecs: Iterable[str] = (),
    ) -> None:
        held, surface = loaded_once(_codecs, models, codecs), agreed_surface(shape, bits, board)
        self._headers, self._irs = (
            HeaderFormat(surface, held.names_by_id()),
            LocalIrs(Controller(held, Runtime(), VirtualSurface())),
        )

    def decode(self, symbols: ArrayLike, reliability: ArrayLike, header: ArrayLike) -> Decoded:
        """The next frame. `symbols` [n] come from an MMSE equaliser, and `reliability` [n] is |h|^2 / (|h|^2 + N0).

        Symbols and header bits beyond those of the frame are passed over, so a PHY may pad both.
        """
        if not np.isin(header_bits := np.ravel(header), (0, 1)).all():
            raise InputError("a header is bits, each 0 or 1")
        words = words_of(header_bits.astype(int).tolist())
        if not (read := self._headers.read(lambda place, _: words[place] if place < len(words) else None)):
            raise InputError(
                f"the header is cut short, or names a model that is not here. Its words have {WORD_BITS} bits"
            )
        heard, trust, count = np.ravel(symbols), np.ravel(reliability), (read.settings.symbols + 1) // 2
        if len(heard) < count or len(trust) not in (1, len(heard)) or np.iscomplexobj(trust):
            raise InputError(f"the header names {count} symbols: give them all, with one real reliability or one each")
        frame = frame_of(read, heard[:count], np.broadcast_to(trust, heard.shape)[:count])
        check_symbols(frame.received, frame.reliability)
        self._irs.put(frame._replace(min_confidence=0), follows=False)
        if (answer := self._irs.get()).states is None:
            raise InputError(answer.detail)
        self._headers.note(read)
        is_sure = answer.outcome == Outcome.APPLIED and answer.confidence >= read.min_confidence
        return Decoded(answer.states, max(answer.confidence, 0), is_sure)


def decode(symbols: ArrayLike, reliability: ArrayLike, header: ArrayLike, **stream: Any) -> Decoded:
    """One frame that is not tracked, as `Decoder(**stream).decode` would take it."""
    return Decoder(**stream).decode(symbols, reliability, header)

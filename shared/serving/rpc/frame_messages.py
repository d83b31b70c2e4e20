"""Frames and their answers, to and from the messages of proto/irs.proto."""

from typing import Any

import numpy as np

from shared.boards.board import Board
from shared.boards.carrier import Carrier, carrier_of
from shared.errors import InputError
from shared.link.frames import Answer, Frame, StreamSettings, check_symbols, irs_settings
from shared.link.outcomes import NotApplied, Outcome
from shared.scores import CommonPhase
from shared.serving.rpc import irs_pb2
from shared.surface import Surface

WIRE_FLOAT = np.dtype("<f4")
MAX_DETAIL_CHARACTERS = 1000
MAX_FRAMES_A_MESSAGE = 32


def settings_message(codec_id: str, settings: StreamSettings, irs_board: Board | None = None) -> irs_pb2.Frame:
    """`irs_board` is the one that the IRS is known to have."""
    message = irs_pb2.Frame(
        codec_id=codec_id,
        rows=settings.surface.rows,
        cols=settings.surface.cols,
        bits=settings.surface.bits,
        objective=settings.objective,
        design_snr_db=settings.link.snr_db,
        common_phase=settings.common_phase,
    )
    if isinstance(carrier := settings.surface, Carrier):
        message.board_id, message.ideal_phases = carrier.board.id, not carrier.holds_states
        message.board = "" if carrier.board == irs_board else carrier.board.text
    return message


def read_settings(message: irs_pb2.Frame, symbols: int, irs_board: Board | None = None) -> StreamSettings:
    told = symbols, message.design_snr_db, message.objective, message.common_phase or CommonPhase.COUNTS
    if not message.board_id:
        return irs_settings(Surface(message.rows, message.cols, message.bits), *told)
    board = Board.from_json(message.board) if message.board else irs_board
    if board is None or board.id != message.board_id:
        raise NotApplied(Outcome.WRONG_SURFACE, f"this IRS does not have the board {message.board_id[:16]}")
    return irs_settings(carrier_of(board, message.bits, not message.ideal_phases), *told)


def frame_message(
    frame: Frame, session: int, sequence: int, follows: bool = False, irs_board: Board | None = None
) -> irs_pb2.Frame:
    message = settings_message(frame.codec_id, frame.settings, irs_board)
    message.session, message.sequence, message.follows = session, sequence, follows
    message.min_confidence, message.feedback, message.lost = frame.min_confidence, frame.feedback, frame.lost
    message.step, message.kind = frame.step, frame.kind
    if frame.received.dtype == np.uint8:
        message.packet = np.packbits(frame.received).tobytes()
    else:
        message.received = frame.received.astype(WIRE_FLOAT, copy=False).tobytes()
        message.reliability = frame.reliability.astype(WIRE_FLOAT, copy=False).tobytes()
    return message


def read_frame(message: irs_pb2.Frame, irs_board: Board | None = None) -> Frame:
    if packet := message.packet:
        received = np.unpackbits(np.frombuffer(packet, np.uint8))
        reliability = np.ones(len(received), np.float32)
    else:
        symbol_bytes, reliability_bytes = message.received, message.reliability
        if (
            not (symbol_bytes or message.step)
            or len(symbol_bytes) % WIRE_FLOAT.itemsize
            or len(reliability_bytes) != len(symbol_bytes)
        ):
            raise InputError("a frame holds one or more float32 symbols, and as many reliabilities")
        received, reliability = np.frombuffer(symbol_bytes, WIRE_FLOAT), np.frombuffer(reliability_bytes, WIRE_FLOAT)
        check_symbols(received, reliability)
    settings = read_settings(message, len(received), irs_board)
    return Frame(
        message.codec_id,
        settings,
        received,
        reliability,
        message.min_confidence,
        message.feedback,
        message.lost,
        message.step,
        message.kind,
    )


def ack_message(answer: Answer, sequence: int) -> irs_pb2.Ack:
    return irs_pb2.Ack(
        sequence=sequence,
        outcome=answer.outcome,
        detail=answer.detail[:MAX_DETAIL_CHARACTERS],
        states=b"" if answer.states is None else answer.states.tobytes(),
        decode_s=answer.decode_s,
        time_s=answer.time_s,
    )


def read_ack(message: irs_pb2.Ack, surface: Surface) -> Answer:
    states = (
        np.frombuffer(message.states, np.uint8).reshape((surface.board or surface).shape) if message.states else None
    )
    return Answer(message.outcome, message.detail, states, message.decode_s, time_s=message.time_s)


def surface_fields(surface: Surface | None) -> dict[str, Any]:
    """How any message describes a surface."""
    if surface is None:
        return {}
    return {
        "rows": surface.rows,
        "cols": surface.cols,
        "bits": surface.bits,
        "board": surface.board.text if surface.board else "",
    }

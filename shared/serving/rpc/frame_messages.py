"""Frames and their answers, to and from the messages of proto/irs.proto."""

import math

import numpy as np

from shared.choices import choose
from shared.errors import InputError
from shared.link.frames import Ack, AnyFrame, Frame, Header
from shared.link.outcomes import NotApplied, Outcome
from shared.scores import Objective
from shared.serving.rpc import irs_pb2
from shared.surface import Surface

WIRE_FLOAT = np.dtype("<f4")
MAX_AMPLITUDE = 1e4


def frame_message(frame: AnyFrame, session: int, sequence: int) -> irs_pb2.Frame:
    if isinstance(frame, bytes):
        return irs_pb2.Frame(session=session, sequence=sequence, packet=frame)
    header = frame.header
    return irs_pb2.Frame(
        session=session,
        sequence=sequence,
        model_id=header.model_id,
        rows=header.surface.rows,
        cols=header.surface.cols,
        bits=header.surface.bits,
        objective=header.objective,
        noise_power=header.noise_power,
        received=frame.received.astype(WIRE_FLOAT, copy=False).tobytes(),
        reliability=frame.reliability.astype(WIRE_FLOAT, copy=False).tobytes(),
    )


def read_frame(message: irs_pb2.Frame) -> AnyFrame:
    if packet := message.packet:
        return packet
    surface = Surface(message.rows, message.cols, message.bits)
    symbol_bytes, reliability_bytes = message.received, message.reliability
    symbols, spare = divmod(len(symbol_bytes), WIRE_FLOAT.itemsize)
    if spare or not symbols or len(reliability_bytes) != len(symbol_bytes):
        raise InputError("a frame holds one or more float32 symbols, and as many reliabilities")
    received = np.frombuffer(symbol_bytes, WIRE_FLOAT)
    reliability = np.frombuffer(reliability_bytes, WIRE_FLOAT)
    if not np.abs(received).max() < MAX_AMPLITUDE:
        raise InputError("a symbol is NaN, infinite or absurdly large")
    if not (reliability.min() >= 0 and reliability.max() <= 1 and 0 < message.noise_power < math.inf):
        raise InputError("reliabilities must be from 0 to 1, and the noise power positive")
    objective = choose(Objective, message.objective)
    header = Header(message.model_id, surface, symbols, message.noise_power, objective)
    return Frame(header, received, reliability)


def read_ack(message: irs_pb2.Ack, surface: Surface) -> Ack:
    if message.outcome != Outcome.APPLIED:
        raise NotApplied(message.outcome, message.detail)
    return Ack(np.frombuffer(message.states, np.uint8).reshape(surface.shape), message.decode_s)

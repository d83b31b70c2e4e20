"""Maps, options and deliveries, to and from the messages of proto/base_station.proto."""

import math

import numpy as np

from shared import scores
from shared.arrays import Complexes, Requested
from shared.boards.board import Board
from shared.delivery import Batch, Delivery, Receipt, StageTimes, Write, check_request_size
from shared.errors import InputError
from shared.link.outcomes import SCORED_OUTCOMES, NotApplied, Outcome
from shared.maps.interpret import Reading, interpret
from shared.maps.units import Unit
from shared.nulls import checked_protected
from shared.options import OPTION_FIELDS, SendOptions
from shared.serving.rpc import base_station_pb2 as pb
from shared.serving.rpc.frame_messages import surface_fields
from shared.surface import Surface, are_states

OUTCOME_KEY, MOVED_KEY = "psilink-outcome", "psilink-surface-moved"  # in an error's trailing metadata


def request_message(batch: Batch, surface: Surface, options: SendOptions) -> pb.SendRequest:
    requested, first_index, protected = batch
    settings = pb.SendOptions(**{name: getattr(options, name) for name in OPTION_FIELDS})
    maps = {"states": requested.tobytes()} if are_states(requested) else {"phases_rad": requested.ravel().tolist()}
    message = pb.SendRequest(**surface_fields(surface), **maps, options=settings, first_index=first_index)
    if protected is not None:
        message.protected_channels, message.protected_count = protected.astype("<c8").tobytes(), protected.shape[1]
    return message


def read_protected(message: pb.SendRequest, maps_shape: tuple[int, ...]) -> Complexes | None:
    content, shape = message.protected_channels, (message.protected_count, *maps_shape[1:])
    if not (content or message.protected_count):
        return None
    if not message.protected_count or len(content) % (8 * math.prod(shape)):
        raise InputError("protected_channels must hold protected_count whole channels, at 8 bytes an element")
    return checked_protected(np.frombuffer(content, "<c8").reshape(-1, *shape), maps_shape)


def read_options(message: pb.SendOptions) -> SendOptions:
    return SendOptions(**{field.name: value for field, value in message.ListFields()})


def read_maps(message: pb.SendRequest, known_board: Board | None) -> tuple[Requested, Surface]:
    """The request's maps [N, H, W], and their surface. `known_board` is that of the surface that they go to."""
    board = Board.from_json(message.board) if message.board else None if message.HasField("board") else known_board
    surface = board or Surface(message.rows, message.cols, message.bits)
    said = zip((message.rows, message.cols, message.bits), (*surface.shape, surface.bits), strict=True)
    if any(given not in (0, real) for given, real in said):
        raise InputError(f"rows, cols and bits must be left out, or be those of the {surface}")
    state_bytes = message.states
    if bool(state_bytes) == bool(message.phases_rad):
        raise InputError("a request holds its maps in exactly one of states and phases_rad")
    values = len(state_bytes) or len(message.phases_rad)
    count, spare = divmod(values, surface.elements)
    if spare:
        raise InputError(f"wrong shape: {values} values are not whole {surface.rows}x{surface.cols} maps")
    check_request_size(count, surface)
    if state_bytes:
        return surface.checked_states(np.frombuffer(state_bytes, np.uint8).reshape(count, *surface.shape)), surface
    phases_rad = np.array(message.phases_rad).reshape(count, *surface.shape)
    return interpret(phases_rad, Reading(surface.bits, Unit.RAD, surface.shape, board=board)).requested, surface


def reply_message(delivery: Delivery, maps: int) -> pb.SendReply:
    """One result for each of the request's `maps`, applied or not."""
    reply = pb.SendReply(times=pb.StageTimes(**vars(delivery.times)))
    if delivery.receipts:
        names = "gain_loss_db", "nmse_db", "leak_db", "error_sidelobes_db"
        reply.MergeFrom(pb.SendReply(**{name: getattr(delivery, name) for name in names}))
        scored = zip(delivery.gains.tolist(), delivery.error_ratios.tolist(), strict=True)
        for states, receipt, (gain, ratio) in zip(delivery.states, delivery.receipts, scored, strict=True):
            reply.maps.add(
                states=states.tobytes(),
                gain_loss_db=abs(scores.decibels(gain)),
                nmse_db=scores.decibels(ratio) if ratio >= 0 else None,  # NaN: an all-zero map
                **receipt._asdict(),
            )
    for write in delivery.writes:
        reply.writes.add(**write._asdict() | {"states": b"" if write.states is None else write.states.tobytes()})
    if delivery.failure:
        reply.surface_moved = delivery.failure.surface_moved
        reply.maps.add(outcome=delivery.failure.outcome, detail=str(delivery.failure))
        reply.maps.extend([pb.MapResult(outcome=Outcome.NOT_SENT)] * (maps - len(reply.maps)))
    return reply


def read_reply(message: pb.SendReply, batch: Batch, surface: Surface, common_phase: str) -> Delivery:
    scored = [result for result in message.maps if result.outcome in SCORED_OUTCOMES]
    failed = message.maps[len(scored) :]
    return Delivery(
        surface,
        batch.requested[: len(scored)],
        np.frombuffer(bytearray().join(result.states for result in scored), np.uint8).reshape(-1, *surface.shape),
        [Receipt(*(getattr(result, name) for name in Receipt._fields)) for result in scored],
        StageTimes(**{field.name: value for field, value in message.times.ListFields()}),
        NotApplied(failed[0].outcome, failed[0].detail, message.surface_moved) if failed else None,
        common_phase,
        [_read_write(each, surface) for each in message.writes],
        None if batch.protected is None else batch.protected[: len(scored)],
    )


def _read_write(message: pb.SurfaceWrite, surface: Surface) -> Write:
    states = np.frombuffer(message.states, np.uint8).reshape(surface.shape) if message.states else None
    return Write(message.map_index, message.attempt, message.time_s, message.outcome, message.symbols, states)

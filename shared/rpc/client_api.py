"""Maps, options and deliveries, to and from the messages of proto/base_station.proto."""

from dataclasses import asdict, fields

import numpy as np

from shared import scores
from shared.arrays import States
from shared.delivery import MAX_REQUEST_ELEMENTS, MAX_REQUEST_MAPS, Delivery, Receipt, StageTimes
from shared.errors import InputError
from shared.link import Link
from shared.options import SendOptions
from shared.rpc import base_station_pb2 as pb
from shared.surface import Surface

LINK_FIELDS = [field.name for field in fields(Link)]


def request_message(states: States, surface: Surface, options: SendOptions, first_index: int) -> pb.SendRequest:
    settings = dict(vars(options))
    link = settings.pop("link")
    return pb.SendRequest(
        **vars(surface),
        states=states.tobytes(),
        options=pb.SendOptions(**settings, **vars(link)),
        first_index=first_index,
    )


def read_options(message: pb.SendOptions) -> SendOptions:
    given = {field.name: value for field, value in message.ListFields()}
    link = Link(**{name: given.pop(name) for name in LINK_FIELDS if name in given})
    return SendOptions(link=link, **given)


def read_maps(message: pb.SendRequest) -> tuple[States, Surface]:
    """The request's maps [N, H, W], and their surface."""
    surface = Surface(message.rows, message.cols, message.bits)
    state_bytes = message.states
    if bool(state_bytes) == bool(message.phases_rad):
        raise InputError("a request holds its maps in exactly one of states and phases_rad")
    values = len(state_bytes) or len(message.phases_rad)
    count, spare = divmod(values, surface.elements)
    if spare:
        raise InputError(f"wrong shape: {values} values are not whole {surface.rows}x{surface.cols} maps")
    if count > MAX_REQUEST_MAPS or values > MAX_REQUEST_ELEMENTS:
        raise InputError(
            f"a request holds at most {MAX_REQUEST_MAPS} maps and {MAX_REQUEST_ELEMENTS} elements: "
            "split it over SendStream"
        )
    if state_bytes:
        states = surface.checked_states(np.frombuffer(state_bytes, np.uint8))
    else:
        states = surface.nearest_states(np.array(message.phases_rad))
    return states.reshape(count, *surface.shape), surface


def reply_message(delivery: Delivery) -> pb.SendReply:
    per_map = zip(
        delivery.states, delivery.receipts, delivery.gains.tolist(), delivery.error_ratios.tolist(), strict=True
    )
    return pb.SendReply(
        maps=[
            pb.MapResult(
                states=states.tobytes(),
                gain_loss_db=abs(scores.decibels(gain)),
                nmse_db=scores.decibels(ratio) if ratio >= 0 else None,  # NaN: an all-zero map
                **receipt._asdict(),
            )
            for states, receipt, gain, ratio in per_map
        ],
        gain_loss_db=delivery.gain_loss_db,
        nmse_db=delivery.nmse_db,
        times=pb.StageTimes(**asdict(delivery.times)),
    )


def read_reply(message: pb.SendReply, requested: States, surface: Surface) -> Delivery:
    applied = bytearray().join(result.states for result in message.maps)
    return Delivery(
        surface,
        requested,
        np.frombuffer(applied, np.uint8).reshape(requested.shape),
        [Receipt(*(getattr(result, name) for name in Receipt._fields)) for result in message.maps],
        StageTimes(**{field.name: value for field, value in message.times.ListFields()}),
    )

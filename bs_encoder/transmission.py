"""One batch of maps on its way: encoder, rate mask, link, IRS, and again for a map that lands badly."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bs_encoder.courier import Courier
from bs_encoder.offer import Offer
from bs_encoder.plan import Plan
from bs_encoder.rate_control import Choices, RateControl
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.delivery import PACKET_CODEC, Receipt
from shared.link.channel import keyed_draw
from shared.link.frames import Frame

RESEND_MARGIN_DB = 2.0
RESEND_GROWTH = 1.5
MAX_FRAMES = 8


class Encoded(NamedTuple):
    """The n maps that got the same codec and length."""

    offer: Offer
    indices: Integers  # [n]
    latents: Floats  # [n, k]
    expected_gains: Floats  # [n]


class Arrival(NamedTuple):
    """One map, as it leaves the link."""

    offer: Offer
    frame: Frame
    expected_gain: float


class Transmission:
    def __init__(self, offers: Sequence[Offer], plan: Plan, courier: Courier) -> None:
        self._offers, self._plan, self._courier = offers, plan, courier
        self._target_db = plan.options.target_loss_db
        self._control = RateControl(offers, plan.lengths, 10 ** (-(self._target_db or 0) / 10))

    def run(self) -> Iterator[tuple[States, Receipt]]:
        """Deliver the maps strictly in order, so that the surface ends on the last of them."""
        arrivals = self._cross_link(self.encode(np.arange(len(self._offers[0].states))), attempt=1)
        for index in range(len(arrivals)):
            yield self._deliver(index, arrivals[index])

    def encode(self, indices: Integers, at_least: int = 0) -> list[Encoded]:
        """Choose a codec and a length of `at_least` symbols for each of these maps, and run the encoders."""
        with self._courier.timing("encode_s"):
            if self._plan.overhead or self._target_db is not None:
                choices = self._control.choose(indices, at_least)
            else:
                choices = Choices(0 * indices, 0 * indices + self._plan.lengths[0], np.full(len(indices), np.nan))
            groups = []
            for codec, length in set(zip(choices.codec.tolist(), choices.length.tolist(), strict=True)):
                offer, alike = self._offers[codec], (choices.codec == codec) & (choices.length == length)
                groups.append(
                    Encoded(offer, indices[alike], offer.batch.latents(indices[alike], length), choices.gain[alike])
                )
            return groups

    def _cross_link(self, groups: Sequence[Encoded], attempt: int) -> dict[int, Arrival]:
        arrivals = {}
        with self._courier.timing("link_s"):
            for offer, indices, latents, expected_gains in groups:
                header, keys = offer.header(latents.shape[1]), [self._courier.key(x, attempt) for x in indices.tolist()]
                draw = keyed_draw(self._plan.options.link, header.symbols, keys)
                heard = zip(indices.tolist(), draw.receive(latents), draw.reliability, expected_gains, strict=True)
                for index, received, reliability, gain in heard:
                    arrivals[index] = Arrival(offer, Frame(header, received, reliability), gain)
        return arrivals

    def _deliver(self, index: int, arrival: Arrival) -> tuple[States, Receipt]:
        symbols = frames = late_frames = 0
        missed = False
        for attempt in range(1, MAX_FRAMES + 1):
            offer, frame, expected_gain = arrival
            ack, copies, late = self._courier.carry(frame, index, attempt)
            symbols += copies * (frame.header.symbols + self._plan.overhead)
            frames, late_frames = frames + copies, late_frames + late
            if self._target_db is None:
                break
            loss_db = scores.gain_loss_db(scores.gains(offer.states[index, None], ack.states[None], self._plan.surface))
            expected_db = -scores.decibels(expected_gain)
            # A map that no length serves well is still sent again if it lands far below its forecast.
            badly = loss_db > max(self._target_db, expected_db) + RESEND_MARGIN_DB
            missed = badly or min(loss_db, expected_db) > self._target_db
            if not badly or attempt == MAX_FRAMES:
                break
            longer = self.encode(np.array([index]), math.ceil(RESEND_GROWTH * frame.header.symbols))
            arrival = self._cross_link(longer, attempt + 1)[index]
        return ack.states, Receipt(offer.bundle.codec, symbols, frames, missed, late_frames)


def deliver_packets(packets: Sequence[bytes], courier: Courier) -> Iterator[tuple[States, Receipt]]:
    """The digital channel is reliable, so each packet lands as it was made."""
    for index, packet in enumerate(packets):
        ack, copies, late = courier.carry(packet, index, 1)
        yield ack.states, Receipt(PACKET_CODEC, 8 * len(packet) * copies, copies, False, late)

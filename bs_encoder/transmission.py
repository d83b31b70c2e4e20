"""One batch of maps on its way: encoder, rate mask, link, IRS, and again for a map that lands badly."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bs_encoder.courier import Courier
from bs_encoder.offer import Offer
from bs_encoder.rate_control import Choices, RateControl
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.delivery import PACKET_CODEC, Receipt
from shared.frame import Frame
from shared.link import keyed_draw

RESEND_MARGIN_DB = 2.0
RESEND_GROWTH = 1.5
MAX_FRAMES = 8


class Plan(NamedTuple):
    """The symbol counts that the codecs may use, and the symbols that naming the choice costs."""

    lengths: Sequence[int]
    overhead: int


class Shot(NamedTuple):
    """One map, encoded."""

    offer: Offer
    latent: Floats  # [k]
    expected_gain: float


class Transmission:
    def __init__(self, offers: Sequence[Offer], plan: Plan, courier: Courier) -> None:
        self._offers, self._plan, self._courier = offers, plan, courier
        options = offers[0].options
        self._target_db = options.target_loss_db
        forecasts = [offer.expected_gains for offer in offers]
        self._control = RateControl(forecasts, plan.lengths, 10 ** (-(self._target_db or 0) / 10))

    def run(self) -> Iterator[tuple[States, Receipt]]:
        """Deliver the maps strictly in order, so that the surface ends on the last of them."""
        maps = np.arange(len(self._offers[0].states))
        for index, shot in enumerate(self.encode(maps)):
            yield self._deliver(index, shot)

    def encode(self, maps: Integers, at_least: int = 0) -> list[Shot]:
        """Choose a codec and a length of `at_least` symbols for each of these maps, and run the encoder."""
        with self._courier.timing("encode_s"):
            if self._plan.overhead or self._target_db is not None:
                choices = self._control.choose(maps, at_least)
            else:
                choices = Choices(0 * maps, 0 * maps + self._plan.lengths[0], np.full(len(maps), np.nan))
            shots = {}
            for codec, length in set(zip(choices.codec.tolist(), choices.length.tolist(), strict=True)):
                alike = np.flatnonzero((choices.codec == codec) & (choices.length == length))
                offer = self._offers[codec]
                for row, latent in zip(alike, offer.draft.latents(maps[alike], length), strict=True):
                    shots[int(row)] = Shot(offer, latent, choices.gain[row])
            return [shots[row] for row in range(len(maps))]

    def _deliver(self, index: int, shot: Shot) -> tuple[States, Receipt]:
        symbols = frames = late_frames = 0
        missed = False
        for attempt in range(1, MAX_FRAMES + 1):
            ack, copies, late = self._courier.carry(self._through_link(shot, index, attempt), index, attempt)
            symbols += copies * (len(shot.latent) + self._plan.overhead)
            frames, late_frames = frames + copies, late_frames + late
            if self._target_db is None:
                break
            offer = shot.offer
            loss_db = scores.gain_loss_db(scores.gains(offer.states[index, None], ack.states[None], offer.surface))
            expected_db = -scores.decibels(shot.expected_gain)
            # A map that no length serves well is still sent again if it lands far below its forecast.
            badly = loss_db > max(self._target_db, expected_db) + RESEND_MARGIN_DB
            missed = badly or min(loss_db, expected_db) > self._target_db
            if not badly or attempt == MAX_FRAMES:
                break
            (shot,) = self.encode(np.array([index]), math.ceil(RESEND_GROWTH * len(shot.latent)))
        return ack.states, Receipt(shot.offer.bundle.codec, symbols, frames, missed, late_frames)

    def _through_link(self, shot: Shot, index: int, attempt: int) -> Frame:
        symbols = len(shot.latent)
        with self._courier.timing("link_s"):
            draw = keyed_draw(shot.offer.options.link, symbols, [self._courier.key(index, attempt)])
            return Frame(shot.offer.header(symbols), draw.receive(shot.latent)[0], draw.reliability[0])


def deliver_packets(packets: Sequence[bytes], courier: Courier) -> Iterator[tuple[States, Receipt]]:
    """The digital channel is reliable, so each packet lands as it was made."""
    for index, packet in enumerate(packets):
        ack, copies, late = courier.carry(packet, index, 1)
        yield ack.states, Receipt(PACKET_CODEC, 8 * len(packet) * copies, copies, False, late)

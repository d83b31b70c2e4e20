"""The base station's work, apart from any transport. `send` and `simulate` both end up here."""

import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from bs_encoder.courier import Courier, Irs
from bs_encoder.offer import Offer
from bs_encoder.transmission import Plan, Transmission, deliver_packets
from psi_codecs.base import Encoder
from psi_codecs.registry import load_encoder
from shared.arrays import States
from shared.bundle import Bundle
from shared.catalog import Catalog
from shared.compressor import compress
from shared.delivery import Delivery, Receipt
from shared.errors import InputError
from shared.frame import Frame
from shared.options import AUTO_CODEC, SendOptions
from shared.outcomes import NotApplied
from shared.rate import CHOICE_SYMBOLS, ladder, symbols_at_rate
from shared.surface import Surface


def use_one_thread() -> None:
    """The encoders' arrays are small: more threads only spin, and slow down an IRS on the same machine."""
    torch.set_num_threads(1)
    threadpool_limits(1)


class BaseStation:
    def __init__(self, catalog: Catalog, replica: Callable[[Frame], States]) -> None:
        """`replica` decodes a frame as an IRS would, for rate control to rehearse with."""
        self._catalog, self._replica = catalog, replica
        self._encoders: dict[str, Encoder] = {}

    def load_all(self) -> None:
        for bundle in self._catalog.bundles:
            self._encoder(bundle)

    def send(self, states: States, surface: Surface, options: SendOptions, irs: Irs, first_index: int = 0) -> Delivery:
        """Deliver maps [N, H, W] in order, up to the first that the IRS does not apply."""
        start, courier = time.perf_counter(), Courier(irs, surface, options, first_index)
        with courier.timing("encode_s"):
            if options.digital:
                landings = deliver_packets(compress(states, surface, options.target_loss_db), courier)
            else:
                landings = Transmission(*self.offers(states, surface, options), courier).run()
        applied, receipts, failure = np.empty_like(states), list[Receipt](), None
        try:
            for landed, receipt in landings:
                applied[len(receipts)] = landed
                receipts.append(receipt)
        except NotApplied as error:
            failure = error
        courier.times.total_s = time.perf_counter() - start
        return Delivery(surface, states[: len(receipts)], applied[: len(receipts)], receipts, courier.times, failure)

    def plan(self, surface: Surface, options: SendOptions) -> tuple[Plan, list[Bundle]]:
        """The lengths and the models that the options allow. Raises InputError if there are none."""
        if options.digital:
            return Plan([], 0), []
        own = [bundle.codec for bundle in self._catalog.own if bundle.fits(surface)]
        codec = options.codec or next(iter(own), AUTO_CODEC)
        if codec == AUTO_CODEC:
            fitting = (bundle for bundle in self._catalog.bundles if bundle.fits(surface))
            bundles = [each for each in fitting if options.objective in self._encoder(each).auto_objectives]
        else:
            bundles = self._catalog.find(codec, surface)
        return _plan(codec, bundles, surface, options)

    def offers(self, states: States, surface: Surface, options: SendOptions) -> tuple[list[Offer], Plan]:
        """What each codec that the options allow makes of these maps, and the lengths."""
        plan, bundles = self.plan(surface, options)
        drafts = (self._encoder(each).draft(states, surface, options.link, options.objective) for each in bundles)
        return [
            Offer(*each, states, surface, options, self._replica) for each in zip(bundles, drafts, strict=True)
        ], plan

    def _encoder(self, bundle: Bundle) -> Encoder:
        if bundle.id not in self._encoders:
            self._encoders[bundle.id] = load_encoder(bundle)
        return self._encoders[bundle.id]


def _plan(codec: str, bundles: list[Bundle], surface: Surface, options: SendOptions) -> tuple[Plan, list[Bundle]]:
    """The lengths on offer, and those of `bundles` that can send them."""
    spans = [bundle.lengths(surface) for bundle in bundles]
    symbols = options.symbols if options.rate is None else symbols_at_rate(options.rate, surface)
    if symbols is None:
        if all(len(span) == 1 for span in spans):  # models of fixed length: with one, there is no choice to name
            return Plan(sorted(span[0] for span in spans), CHOICE_SYMBOLS * (len(spans) > 1)), bundles
        return Plan([rung - CHOICE_SYMBOLS for rung in ladder(spans[0][-1])], CHOICE_SYMBOLS), bundles
    overhead = CHOICE_SYMBOLS * (codec == AUTO_CODEC)
    able = [each for each, span in zip(bundles, spans, strict=True) if symbols in span and symbols > overhead]
    if not able:
        takes = {f"{span[0] + overhead} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans}
        raise InputError(f"codec {codec} takes {' or '.join(sorted(takes))} symbols for a {surface} map, not {symbols}")
    return Plan([symbols - overhead], overhead), able

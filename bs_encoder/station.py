"""The base station's work, apart from any transport. `send` and `simulate` both end up here."""

import threading
import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from bs_encoder.offer import Offer
from bs_encoder.transmission import Plan, Transmission
from psi_codecs.base import Encoder
from psi_codecs.registry import load_encoder
from shared.arrays import States
from shared.bundle import Bundle
from shared.catalog import Catalog
from shared.delivery import Delivery
from shared.errors import InputError
from shared.frame import Ack, Frame
from shared.options import AUTO_CODEC, SendOptions
from shared.rate import CHOICE_SYMBOLS, ladder, symbols_at_rate
from shared.surface import Surface


def use_one_thread() -> None:
    """The encoders' arrays are small: more threads only spin, and slow down an IRS on the same machine."""
    torch.set_num_threads(1)
    threadpool_limits(1)


class BaseStation:
    def __init__(self, catalog: Catalog, irs: Callable[[Frame], Ack], replica: Callable[[Frame], States]) -> None:
        """`irs` applies a frame. `replica` only decodes one, for rate control to rehearse with."""
        self._catalog, self._irs, self._replica = catalog, irs, replica
        self._encoders: dict[str, Encoder] = {}
        self._turn = threading.Lock()

    def load_all(self) -> None:
        for bundle in self._catalog.bundles:
            self._encoder(bundle)

    def send(self, states: States, surface: Surface, options: SendOptions, first_index: int = 0) -> Delivery:
        """Deliver maps [N, H, W], in order and with no other caller's maps between them."""
        with self._turn:
            start = time.perf_counter()
            offers, plan = self.offers(states, surface, options)
            drafting_s = time.perf_counter() - start
            transmission = Transmission(offers, plan, self._irs, first_index)
            applied, receipts = zip(*transmission.run(), strict=True)
        transmission.times.encode_s += drafting_s
        transmission.times.total_s = time.perf_counter() - start
        return Delivery(surface, states, np.stack(applied), receipts, transmission.times)

    def offers(self, states: States, surface: Surface, options: SendOptions) -> tuple[list[Offer], Plan]:
        """The codecs that the options allow for these maps, and the lengths."""
        own = [bundle.codec for bundle in self._catalog.own if bundle.fits(surface)]
        codec = options.codec or next(iter(own), AUTO_CODEC)
        if codec == AUTO_CODEC:
            fitting = (bundle for bundle in self._catalog.bundles if bundle.fits(surface))
            bundles = [each for each in fitting if options.objective in self._encoder(each).auto_objectives]
        else:
            bundles = self._catalog.find(codec, surface)
        plan, bundles = _plan(codec, bundles, surface, options)
        drafts = (self._encoder(each).draft(states, surface, options.link, options.objective) for each in bundles)
        return [
            Offer(bundle, draft, states, surface, options, self._replica)
            for bundle, draft in zip(bundles, drafts, strict=True)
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

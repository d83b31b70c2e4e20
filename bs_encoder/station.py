"""The base station's work, apart from any transport. `send` and `simulate` both end up here."""

from collections.abc import Callable, Iterator

import numpy as np

from bs_encoder.courier import Courier, Irs
from bs_encoder.offer import Offer
from bs_encoder.plan import Plan
from bs_encoder.transmission import Transmission, deliver_packets
from psi_codecs.model import Encoder
from psi_codecs.packets.compressor import compress
from psi_codecs.registry import load_encoder
from shared.arrays import States
from shared.delivery import Delivery, Receipt
from shared.link.frames import Frame
from shared.link.outcomes import NotApplied
from shared.models.bundle import Bundle
from shared.models.catalog import Catalog


class BaseStation:
    def __init__(self, catalog: Catalog, replica: Callable[[Frame], States]) -> None:
        """`replica` decodes a frame as an IRS would, for rate control to rehearse with."""
        self.catalog, self._replica = catalog, replica
        self._encoders: dict[str, Encoder] = {}

    def load_all(self) -> None:
        for bundle in self.catalog.bundles:
            self._encoder(bundle)

    def send(self, states: States, plan: Plan, irs: Irs, first_index: int = 0) -> Delivery:
        """Deliver maps [N, H, W] in order, up to the first that the IRS does not apply."""
        courier = Courier(irs, plan.surface, plan.options, first_index)
        applied, receipts, failure = np.empty_like(states), list[Receipt](), None
        with courier.timing("total_s"):
            try:
                for landed, receipt in self._landings(states, plan, courier):
                    applied[len(receipts)] = landed
                    receipts.append(receipt)
            except NotApplied as error:
                failure = error
        count = len(receipts)
        return Delivery(plan.surface, states[:count], applied[:count], receipts, courier.times, failure)

    def offers(self, states: States, plan: Plan) -> list[Offer]:
        """What each of the plan's codecs makes of these maps."""
        link, objective = plan.options.link, plan.options.objective
        return [
            Offer(
                bundle, self._encoder(bundle).read(states, plan.surface, link, objective), states, plan, self._replica
            )
            for bundle in plan.bundles
        ]

    def _landings(self, states: States, plan: Plan, courier: Courier) -> Iterator[tuple[States, Receipt]]:
        with courier.timing("encode_s"):
            if plan.options.digital:
                return deliver_packets(compress(states, plan.surface, plan.options.target_loss_db), courier)
            return Transmission(self.offers(states, plan), plan, courier).run()

    def _encoder(self, bundle: Bundle) -> Encoder:
        if bundle.id not in self._encoders:
            self._encoders[bundle.id] = load_encoder(bundle)
        return self._encoders[bundle.id]

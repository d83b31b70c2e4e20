"""Rivals that send a whole map, but only when the one that the surface holds has gone stale."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bs_encoder.held_map import HeldMap
from bs_encoder.menu import menu_for
from bs_encoder.pipeline import Pipeline, Request, SurfaceMemory
from psilink.lab.baselines.kronecker import kronecker
from psilink.lab.baselines.quantisers import with_free_common_phase
from psilink.lab.tracking.scheme import REFRESH_MAPS, RouteScheme, Run, Setting, Staleness
from psilink.simulator import Simulator
from shared.arrays import Floats, Integers, Requested, States
from shared.delivery import Delivery
from shared.link.feedback import Feedback
from shared.link.outcomes import Outcome
from shared.link.rate import choice_symbols
from shared.options import SendOptions
from shared.scores import CommonPhase
from shared.surface import Surface, are_states

LASTING_AGREEMENT = 0.93  # where a map is this like the one before, a better frame will last
MAX_KRONECKER_BITS = 600


class Sent(NamedTuple):
    symbols: int
    applied: States | None  # [H, W], unless the frame was lost or declined
    picture: States  # what the sender believes the surface to hold
    picture_share: float = 1.0  # of the picture's gain, that it expects the surface to have


class WhenStale(RouteScheme):
    """Frames aim at `lasting` times the target where maps change slowly, and at `passing` times it elsewhere."""

    @abstractmethod
    def send(self, index: int, target_share: float, setting: Setting, rng: np.random.Generator) -> Sent: ...

    def run(self, setting: Setting, rng: np.random.Generator) -> Run:
        staleness, feedback = Staleness(self.target_db, setting["aim"], setting["most"]), self.options.feedback
        symbols, gains = np.zeros(len(self.states), int), np.zeros(len(self.states))
        held, last, sent_at = np.zeros_like(self.states[0]), None, 0
        for index in range(len(self.states)):
            expected = last.picture_share * self.gain(index, last.picture) if last else 0.0
            if expected < staleness.least_gain or (feedback == Feedback.NONE and index - sent_at >= REFRESH_MAPS):
                will_last = index > 0 and self.gain(index, self.states[index - 1]) > LASTING_AGREEMENT**2
                last, sent_at = self.send(index, setting["lasting" if will_last else "passing"], setting, rng), index
                held, symbols[index] = held if last.applied is None else last.applied, last.symbols
                if feedback == Feedback.STATES:
                    last = Sent(0, held, held)
                expected = last.picture_share * self.gain(index, last.picture)
            staleness.record(expected)
            gains[index] = self.gain(index, held)
        return Run(symbols, gains)


class BeamWhenStale(WhenStale):
    label = "beam, when stale"
    choices = {  # noqa: RUF012
        "aim": (0.95, 1.0, 0.88, 0.8),
        "most": (1.7, 1.3, 2.2),
        "lasting": (0.8, 0.6, 1.0),
        "passing": (1.0, 1.2, 0.8),
    }

    def __init__(self, requested: Requested, surface: Surface, options: SendOptions) -> None:
        super().__init__(requested, surface, options)
        self._requested, self._surface, self._frames = requested, surface, cache(self._frame)

    def send(self, index: int, target_share: float, setting: Setting, rng: np.random.Generator) -> Sent:
        return self._frames(index, target_share)

    def _frame(self, index: int, target_share: float) -> Sent:
        """Through the base station's own pipeline, with its rate control and resending."""
        options = replace(self.options, codec="beam", max_loss_db=target_share * self.target_db)
        simulator, requested = _simulator(), self._requested[index, None]
        menu = menu_for(simulator.codecs, self._surface, options, are_states(requested))
        request = Request(requested, self._surface, options, menu, index)
        pipeline = Pipeline(request, SurfaceMemory(), simulator.irs)
        picture = HeldMap(pipeline.first_attempts()[0])
        delivery: Delivery = pipeline.run()
        applied = menu.carrier.carried(delivery.states)[0] if delivery.receipts[0].outcome == Outcome.APPLIED else None
        return Sent(delivery.receipts[0].symbols, applied, picture.states, 10 ** (-picture.noise_db / 10))


class KroneckerWhenStale(WhenStale):
    """Each frame has the shortest factorisation that meets its target, or else the best."""

    label = "Kronecker factors + 5G code, when stale"
    choices = BeamWhenStale.choices | {"passing": (1.0, 1.2, 1.1, 0.8), "error_limit": (0.01, 0.003, 0.03)}
    _standing = -1

    @cached_property
    def _formats(self) -> tuple[Integers, Floats, list[States]]:
        """For each of F formats, the shortest first: its bits [F], its gains [F, N], and its maps."""
        family = with_free_common_phase(kronecker) if self.options.common_phase == CommonPhase.FREE else kronecker
        options = family(self.states, self.settings.surface, MAX_KRONECKER_BITS)
        made = sorted(((sum(each.widths), each.states(numbers())) for each, numbers in options), key=lambda x: x[0])
        gains = np.array([self.settings.gains(self.states, states) for _, states in made])
        return np.array([bits for bits, _ in made]), gains, [states for _, states in made]

    def send(self, index: int, target_share: float, setting: Setting, rng: np.random.Generator) -> Sent:
        bits, gains, states = self._formats
        meets = gains[:, index] >= min(10 ** (-target_share * self.target_db / 10), gains[:, index].max())
        chosen, cost = int(meets.argmax()), choice_symbols(len(bits), self.options.link)
        if index and meets[self._standing] and bits[self._standing] <= bits[chosen] + 2 * cost:
            chosen, cost = self._standing, 0
        self._standing = chosen
        symbols, arrives = self.send_bits(int(bits[chosen]), cost, setting["error_limit"], rng)
        return Sent(symbols, states[chosen][index] if arrives else None, states[chosen][index])


_simulator = cache(Simulator)

"""From a user's lists of codecs, lengths and links to trials, and from their points to results."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from psi_codecs.base import Codec
from psilink.lab.baselines.registry import BOUND, Scheme, codec_version, make_codecs
from psilink.lab.evaluate.statistics import symbols_needed
from psilink.lab.evaluate.trial import Sweep, Trial
from psilink.lab.results import Point, Results
from shared.boards.carrier import carriers_for
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.frames import StreamSettings
from shared.link.rate import MAX_RATE
from shared.scores import CommonPhase
from shared.surface import Surface


def plan_trials(
    sweep: Sweep,
    schemes: Sequence[Scheme],
    lengths: Sequence[int],
    links: Sequence[LinkModel],
    objective: str,
    common_phase: str = CommonPhase.COUNTS,
) -> list[Trial]:
    """Everything that can be refused is refused here, before any work."""
    surface = sweep.maps.surface
    if not 1 <= min(lengths) <= max(lengths) <= MAX_RATE * surface.elements:
        raise InputError(f"symbols must be from 1 to {MAX_RATE * surface.elements} for a {surface} map")
    for link, error_db in itertools.product(links, sweep.snr_errors_db):
        replace(link, snr_db=link.snr_db + error_db)
    trials = list[Trial]()
    for name in schemes:
        carrier, codecs = _carrier_and_codecs(name, sweep)
        of_lengths = {
            k: x
            for x in codecs
            for span in [x.lengths(carrier)]
            for k in (span if len(span) == 1 else lengths)
            if k in span
        }
        planned = len(trials)
        for link, symbols in itertools.product(dict.fromkeys(links), sorted(of_lengths if codecs else set(lengths))):
            settings = StreamSettings(carrier, symbols, link, objective, common_phase=common_phase)
            if (version := codec_version(of_lengths[symbols], settings) if codecs else "") is not None:
                trials.append(Trial(sweep, name, settings, version))
        if len(trials) == planned:
            raise InputError(f"{name} can send none of these lengths on a {surface} surface")
    return trials


def _carrier_and_codecs(name: Scheme, sweep: Sweep) -> tuple[Surface, list[Codec]]:
    """On a board, the best carrier that the scheme fits. Those that count each element's bits get the board's own."""
    carriers = carriers_for(sweep.maps.surface, sweep.maps.has_states, name in (BOUND, "per-element"))
    if name == BOUND:
        return carriers[0], []
    for carrier in carriers[:-1]:
        with suppress(InputError):
            return carrier, make_codecs(name, sweep.models, carrier)
    return carriers[-1], make_codecs(name, sweep.models, carriers[-1])


def summarise(points: list[Point], targets_db: Sequence[float]) -> Results:
    needed = [
        row
        for score, target_db in itertools.product(("gain_loss_db", "power_loss_db"), targets_db)
        for row in symbols_needed(points, score, target_db)
    ]
    return Results(points=points, tables={"symbols_needed": needed})

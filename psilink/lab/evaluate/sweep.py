"""From a user's lists of codecs, lengths and links to trials, and from their points to results."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from psilink.lab.baselines.registry import BOUND, make_codecs
from psilink.lab.evaluate.statistics import symbols_needed
from psilink.lab.evaluate.trial import Sweep, Trial
from psilink.lab.results import Point, Results
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.frames import StreamSettings
from shared.link.rate import MAX_RATE
from shared.scores import CommonPhase


def plan_trials(
    sweep: Sweep,
    schemes: Sequence[str],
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
    trials = []
    for name in dict.fromkeys(schemes):
        codecs = [] if name == BOUND else make_codecs(name, sweep.models, surface)
        spans: list[Sequence[int]] = [codec.lengths(surface) for codec in codecs] or [lengths]
        able = {length for span in spans for length in (span if len(span) == 1 else lengths) if length in span}
        if not able:
            raise InputError(f"{name} can send none of these lengths on a {surface} surface")
        version = " ".join(codec.id for codec in codecs)
        for link, symbols in itertools.product(dict.fromkeys(links), sorted(able)):
            trials.append(
                Trial(
                    sweep, name, StreamSettings(surface, symbols, link, objective, common_phase=common_phase), version
                )
            )
    return trials


def summarise(points: list[Point], targets_db: Sequence[float]) -> Results:
    needed = [
        row
        for score, target_db in itertools.product(("gain_loss_db", "power_loss_db"), targets_db)
        for row in symbols_needed(points, score, target_db)
    ]
    return Results(points=points, tables={"symbols_needed": needed})

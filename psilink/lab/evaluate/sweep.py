"""From a user's lists of codecs, lengths and links to trials, and from their points to results."""

import hashlib
import inspect
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from psilink.lab.evaluate.statistics import symbols_needed
from psilink.lab.evaluate.trial import Sweep, Trial
from psilink.lab.results import Point, Results
from psilink.lab.schemes.base import Setup
from psilink.lab.schemes.registry import BOUND, DIGITAL, SIMPLE, make_scheme
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.rate import MAX_RATE
from shared.models.catalog import Catalog
from shared.plugins import load_object


def plan_trials(
    sweep: Sweep, schemes: Sequence[str], lengths: Sequence[int], links: Sequence[LinkModel], objective: str
) -> list[Trial]:
    """Everything that can be refused is refused here, before any work."""
    surface, catalog = sweep.maps.surface, Catalog(sweep.models)
    if not 1 <= min(lengths) <= max(lengths) <= MAX_RATE * surface.elements:
        raise InputError(f"symbols must be from 1 to {MAX_RATE * surface.elements} for a {surface} map")
    for link, error_db in itertools.product(links, sweep.snr_errors_db):
        replace(link, snr_db=link.snr_db + error_db)
    trials = []
    for name in dict.fromkeys(schemes):
        able = lengths if name == BOUND else make_scheme(name, catalog, surface).lengths(surface, lengths)
        if not able:
            raise InputError(f"{name} can send none of these lengths on a {surface} surface")
        version = _version(name, catalog)
        for link, symbols in itertools.product(dict.fromkeys(links), sorted(set(able))):
            trials.append(Trial(sweep, name, Setup(surface, symbols, link, objective), version))
    return trials


def _version(name: str, catalog: Catalog) -> str:
    if ":" in name:
        return hashlib.sha256(Path(inspect.getfile(load_object(name))).read_bytes()).hexdigest()
    if name in {BOUND, *DIGITAL, *SIMPLE}:
        return ""
    return " ".join(bundle.id for bundle in catalog.bundles if name.startswith(bundle.codec))


def summarise(points: list[Point], targets_db: Sequence[float]) -> Results:
    needed = [
        row
        for score, target_db in itertools.product(("gain_loss_db", "power_loss_db"), targets_db)
        for row in symbols_needed(points, score, target_db)
    ]
    return Results(points=points, tables={"symbols_needed": needed})

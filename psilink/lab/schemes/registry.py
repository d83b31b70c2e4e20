"""Schemes by name: a model's codec, a baseline, an ablation, or the user's own `module:Class`."""

import importlib.util
from functools import partial
from typing import Any

from psilink.lab.schemes import bundled, quantisers
from psilink.lab.schemes.base import Scheme, Setup
from psilink.lab.schemes.kronecker import kronecker
from psilink.lab.schemes.simple import Analog, Constant
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.models.catalog import Catalog
from shared.options import AUTO_CODEC
from shared.plugins import load_object
from shared.surface import Surface

BOUND = "shannon"
SIMPLE = {"analog": Analog, "constant": Constant}
DIGITAL: dict[str, tuple[str, quantisers.Family]] = {
    "per-element": ("each element's bits + 5G code", quantisers.per_element),
    "codebook": ("codebook beam + 5G code", quantisers.codebook),
    "low-rank": ("Kronecker, rows x columns + 5G code", partial(kronecker, finer=False)),
    "kronecker": ("Kronecker, any factors + 5G code", kronecker),
    "beam-list": ("quantised beam list + 5G code", quantisers.beam_list),
}
ABLATIONS = {
    "beam-no-prompt": bundled.BeamWithoutPrompt,
    "beam-fixed-rule": bundled.BeamWithFixedRule,
    "beam-no-gates": bundled.BeamWithoutGates,
}


class _Foreign(Scheme):
    """A user's object that has `encode` and `decode` but does not derive from `Scheme`."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def encode(self, states: States, setup: Setup) -> Floats:
        symbols: Floats = self._inner.encode(states, setup)
        return symbols

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        states: States = self._inner.decode(received, reliability, setup)
        return states


def make_scheme(name: str, catalog: Catalog, surface: Surface) -> Scheme:
    """A new instance."""
    if ":" in name:
        made = load_object(name)()
        if not (hasattr(made, "encode") and hasattr(made, "decode")):
            raise InputError(f"{name} needs the methods encode and decode")
        return made if isinstance(made, Scheme) else _Foreign(made)
    if name in SIMPLE:
        return SIMPLE[name]()
    if name in ABLATIONS:
        return ABLATIONS[name](catalog, surface)
    if name in DIGITAL:
        if importlib.util.find_spec("sionna") is None:
            raise InputError(f"{name} needs Sionna: install psilink with its lab extra")
        from psilink.lab.schemes.digital import Digital

        return Digital(*DIGITAL[name])
    if name == AUTO_CODEC:
        raise InputError("evaluate compares single codecs at fixed lengths: name beam and packed in place of auto")
    if name not in {bundle.codec for bundle in catalog.bundles}:
        known = dict.fromkeys([*(bundle.codec for bundle in catalog.bundles), *DIGITAL, *SIMPLE, BOUND, *ABLATIONS])
        raise InputError(f"unknown codec {name!r}: use {', '.join(known)}, your own module:Class, or give its --model")
    return bundled.Bundled(catalog, name, surface)

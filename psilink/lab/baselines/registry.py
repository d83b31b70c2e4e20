"""What `evaluate` can run, by name: a node's codec, a baseline, an ablation, or the user's own."""

import copy
import hashlib
import importlib.util
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from irs_decoder.runtime import Runtime
from psi_codecs.base import Codec
from psi_codecs.bundled import BundledCodec
from psi_codecs.own import as_codec
from psi_codecs.registry import Codecs, UnknownCodec
from psilink.lab.baselines import ablations, quantisers
from psilink.lab.baselines.kronecker import kronecker
from psilink.lab.baselines.simple import Analog, Constant
from shared.errors import InputError
from shared.link.frames import StreamSettings
from shared.maps.scenarios import generate
from shared.options import AUTO_CODEC
from shared.surface import Surface

BOUND = "shannon"
PROBED_MAPS = 16
SIMPLE = {"analog": Analog, "constant": Constant}
DIGITAL: dict[str, tuple[str, quantisers.Family]] = {
    "per-element": ("each element's bits + 5G code", quantisers.per_element),
    "codebook": ("codebook beam + 5G code", quantisers.codebook),
    "low-rank": ("Kronecker, rows x columns + 5G code", partial(kronecker, finer=False)),
    "kronecker": ("Kronecker, any factors + 5G code", kronecker),
    "beam-list": ("quantised beam list + 5G code", quantisers.beam_list),
}
ABLATIONS = {
    "beam-no-prompt": ablations.BeamWithoutPrompt,
    "beam-fixed-rule": ablations.BeamWithFixedRule,
    "beam-no-gates": ablations.BeamWithoutGates,
}


@dataclass(frozen=True)
class CodecObject:
    """A user's own instance. It is copied for each use, and never changed."""

    label: str
    instance: Any

    def __str__(self) -> str:
        return self.label


Scheme = str | CodecObject


def make_codecs(name: Scheme, models: Sequence[Path], surface: Surface) -> list[Codec]:
    """New instances: one, or one for each fixed length."""
    if isinstance(name, CodecObject):
        try:
            return [as_codec(copy.deepcopy(name.instance), name.label)]
        except (TypeError, RuntimeError) as error:
            raise InputError(f"{name} must allow copy.deepcopy, since each end gets its own: {error}") from None
    if name in SIMPLE:
        return [SIMPLE[name]()]
    if name in DIGITAL:
        if importlib.util.find_spec("sionna") is None:
            raise InputError(f"{name} needs Sionna: install psilink with its lab extra")
        from psilink.lab.baselines.digital import Digital

        return [Digital(*DIGITAL[name])]
    if name in ABLATIONS:
        (beam,) = make_codecs("beam", models, surface)
        assert isinstance(beam, BundledCodec)
        return [ABLATIONS[name](beam.bundle, Runtime())]
    if name == AUTO_CODEC:
        raise InputError("evaluate compares single codecs at fixed lengths: name beam and packed in place of auto")
    try:
        return Codecs(Runtime(), models, [name]).find(name, surface)
    except UnknownCodec as error:
        raise InputError(f"{error}. The baselines are {', '.join([*DIGITAL, *SIMPLE, BOUND, *ABLATIONS])}") from None


def series_name(name: Scheme, codecs: Sequence[Codec]) -> str:
    """In tables and plots. A trained codec's name has its size and its training."""
    if isinstance(name, CodecObject):
        return name.label
    if name in SIMPLE or name in DIGITAL:
        return codecs[0].label
    runs = [codec.bundle.manifest.training for codec in codecs if isinstance(codec, BundledCodec)]
    if name in ABLATIONS or not runs or not all(run.keys() >= {"parameters", "steps", "batch"} for run in runs):
        return name
    counts = sorted({round(run["parameters"] / 1e3) for run in runs})
    size = "-".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    stages = [*runs[0].get("earlier_stages", []), runs[0]]
    trained_maps = sum(stage.get("steps", 0) * stage.get("batch", 0) for stage in stages)
    training = f"{runs[0]['steps']} x {runs[0]['batch']}" if len(stages) == 1 else f"{trained_maps:,}"
    return f"{name} ({size} k parameters, {training} maps)"


def codec_version(codec: Codec, settings: StreamSettings) -> str | None:
    """Equal for codecs that give the same points. None if the codec cannot do this length.

    A user's class may load its weights from anywhere, so it is judged by what it makes of a few fixed maps and frames.
    """
    if not codec.is_own:
        return codec.id
    if type(codec).tune is not Codec.tune:  # it cannot be tried before it is tuned, so it is never resumed
        return secrets.token_hex()
    rng = np.random.default_rng(0)
    states = generate("multipath", PROBED_MAPS, settings.surface, rng)
    received = rng.standard_normal((PROBED_MAPS, settings.symbols), np.float32)
    try:
        sent = codec.encode(states, settings)
    except NotImplementedError:
        return None
    decoded = [codec.decode(each, np.full_like(each, 0.9), settings) for each in (sent, received)]
    return hashlib.sha256(b"".join([codec.id.encode(), *(each.tobytes() for each in (sent, *decoded))])).hexdigest()

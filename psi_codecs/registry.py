"""Every codec by name. A new codec is one module and one line here."""

import safetensors.torch
from pydantic import ValidationError

from psi_codecs.beam.model import BeamModel
from psi_codecs.gapscn.model import AttentionCsiNet, Gapscn, Pscdn, Saldr, SGapscn
from psi_codecs.model import Encoder, Model
from psi_codecs.packed.model import PackedModel
from psi_codecs.prompt.model import PromptModel
from shared.errors import InputError
from shared.models.bundle import ENCODER_FILE, Bundle

CODECS: dict[str, type[Model]] = {
    codec.name: codec for codec in (PromptModel, BeamModel, PackedModel, Gapscn, SGapscn, Pscdn, AttentionCsiNet, Saldr)
}


def codec_class(name: str) -> type[Model]:
    if name not in CODECS:
        raise InputError(f"unknown codec {name!r}: use {', '.join(CODECS)}")
    return CODECS[name]


def load_encoder(bundle: Bundle) -> Encoder:
    kind = codec_class(bundle.codec)
    try:
        encoder = kind(kind.Config.model_validate(bundle.manifest.config)).encoder
        encoder.load_state_dict(safetensors.torch.load(bundle.read(ENCODER_FILE)))
    except (ValidationError, RuntimeError):
        raise InputError(f"the config in {bundle.folder}'s manifest does not describe its weights") from None
    return encoder.eval()

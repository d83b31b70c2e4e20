"""`psilink train --start-from`: a `prompt` model that goes on from a bundle's weights."""

import math
from dataclasses import replace
from typing import Any

import onnx
import torch

from psi_codecs.model import Model
from psi_codecs.prompt.model import PromptModel
from shared.arrays import States
from shared.errors import InputError
from shared.link.frames import StreamSettings
from shared.models.bundle import Bundle

SORTED_RATE = 0.1
SHORT_SHARE = 0.25


def continued(fresh: Model, bundle: Bundle, states: States) -> PromptModel:
    """A model with `fresh`'s settings and the bundle's weights. Maps [N, H, W] are for sorting its latent.

    A first training spreads a beam's direction over the latent's first tenth, so shorter frames carry little.
    Those entries are turned to their principal components, strongest first, and short frames are trained more often.
    That is done once: a model that has been sorted only trains on.
    """
    if not isinstance(fresh, PromptModel) or bundle.codec != fresh.codec.name:
        raise InputError("only a prompt model can start from another")
    earlier = PromptModel.Config(**bundle.manifest.config)
    count = earlier.sorted_entries or math.ceil(SORTED_RATE * fresh.config.surface.elements)
    prompts = replace(fresh.config.prompts, short_share=0 if earlier.sorted_entries else SHORT_SHARE)
    changes = {"sorted_entries": count, "prompts": prompts}
    model = PromptModel(fresh.config.model_copy(update=changes))
    if differing := [name for name, value in earlier if name not in changes and getattr(model.config, name) != value]:
        raise InputError(f"{bundle.folder} was trained with other settings: {', '.join(differing)}")
    model.encoder.load_state_dict(model.encoder.state_dict() | PromptModel.load_encoder(bundle).state_dict())
    graph = onnx.load_from_string(bundle.read(bundle.manifest.decoders[0].file)).graph
    stored = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
    if not stored.keys() >= (names := model.decoder.state_dict().keys()):
        raise InputError(f"the weights of {bundle.folder}'s decoder cannot be read back from its graph")
    model.decoder.load_state_dict({name: stored[name] for name in names})
    if not earlier.sorted_entries:
        _sort_latent(model, states)
    return model


def earlier_stages(bundle: Bundle) -> dict[str, Any]:
    """What the manifest of a model that went on from this bundle says of its past: every stage, the first one first."""
    last = {"command": bundle.manifest.command, **bundle.manifest.training}
    return {"earlier_stages": [*last.pop("earlier_stages", []), last]}


def _sort_latent(model: PromptModel, states: States) -> None:
    """The decoder's expansion turns the entries back, so frames that hold them all decode as before."""
    count, mix = model.config.sorted_entries, model.encoder.mix
    assert mix is not None
    latent = torch.tensor(model.encoder.encode(states, StreamSettings(model.config.surface, count)))
    components = torch.linalg.eigh(latent.T @ latent).eigenvectors.flip(1)
    with torch.no_grad():
        mix.copy_(components)
        expansion = model.decoder.expand.weight
        expansion[:, :count] = expansion[:, :count] @ components

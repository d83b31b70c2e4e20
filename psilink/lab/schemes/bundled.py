"""psilink's own codecs as schemes, and the beam codec with a learned part taken out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from irs_decoder.runtime import Decoders
from psi_codecs.beam.candidates import CURVED_BEAMS
from psi_codecs.beam.config import BeamConfig
from psi_codecs.beam.decoder import BeamDecoder, decode_batch
from psi_codecs.beam.encoder import BeamBatch
from psi_codecs.model import EncodedBatch, Encoder
from psi_codecs.registry import load_encoder
from psilink.lab.schemes.base import Scheme, Setup, TrySetting
from shared.arrays import Floats, States
from shared.link.channel import LinkModel
from shared.link.frames import Frame, Header
from shared.models.bundle import Bundle
from shared.models.catalog import Catalog
from shared.surface import Surface

TUNING_FRAMES = 200


class Bundled(Scheme):
    """A codec's PyTorch encoder and ONNX decoder, as the nodes run them."""

    def __init__(self, catalog: Catalog, codec: str, surface: Surface) -> None:
        self._catalog, self._bundles = catalog, catalog.find(codec, surface)
        self._encoders: dict[str, Encoder] = {}
        self.label = codec
        if training := self._bundles[0].manifest.training:
            counts = sorted({round(each.manifest.training["parameters"] / 1e3) for each in self._bundles})
            size = "-".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
            self.label = f"{codec} ({size} k parameters, {training['steps']} x {training['batch']} maps)"

    def lengths(self, surface: Surface, asked: Sequence[int]) -> Sequence[int]:
        spans = [bundle.lengths(surface) for bundle in self._bundles]
        return sorted({length for span in spans for length in (span if len(span) == 1 else asked) if length in span})

    def encode(self, states: States, setup: Setup) -> Floats:
        return self._read(states, setup).latents(np.arange(len(states)), setup.symbols)

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        header = Header(self._bundle(setup).id, setup.surface, setup.symbols, setup.link.noise_power, setup.objective)
        return np.stack(
            [self._decoders.decode(Frame(header, *each)) for each in zip(received, reliability, strict=True)]
        )

    @cached_property
    def _decoders(self) -> Decoders:
        return Decoders(self._catalog)

    def _bundle(self, setup: Setup) -> Bundle:
        return next(bundle for bundle in self._bundles if setup.symbols in bundle.lengths(setup.surface))

    def _read(self, states: States, setup: Setup) -> EncodedBatch:
        bundle = self._bundle(setup)
        if bundle.id not in self._encoders:
            self._encoders[bundle.id] = load_encoder(bundle)
        return self._encoders[bundle.id].read(states, setup.surface, setup.link, setup.objective)


class BeamAblation(Bundled):
    def __init__(self, catalog: Catalog, surface: Surface) -> None:
        super().__init__(catalog, "beam", surface)
        self.label, self.config = None, BeamConfig.model_validate(self._bundles[0].manifest.config)


class BeamWithoutPrompt(BeamAblation):
    """The encoder knows the length, but always takes the link to be the default one."""

    def encode(self, states: States, setup: Setup) -> Floats:
        return super().encode(states, replace(setup, link=LinkModel()))


class BeamWithFixedRule(BeamAblation):
    """No ViT: every map's best fit of at most so many beams, that number being the best for the point."""

    def tune(self, states: States, setup: Setup, try_setting: TrySetting) -> int:
        best, best_gain = 1, -1.0
        for beams in range(1, self.config.tier_at(setup.symbols).beams + 1):
            if (gain := try_setting(beams, TUNING_FRAMES)) > best_gain:
                best, best_gain = beams, gain
            elif beams > best + 1:
                break
        return best

    def encode(self, states: States, setup: Setup) -> Floats:
        batch, maps = self._read(states, setup), np.arange(len(states))
        assert isinstance(batch, BeamBatch)
        tier = self.config.tier_at(setup.symbols)
        batch.candidates.extend(maps, max(setup.setting, CURVED_BEAMS), tier.finds_curvature)
        beams = np.r_[1 : CURVED_BEAMS + 1, 1 : batch.candidates.gains.shape[1] - CURVED_BEAMS + 1]
        beams[:CURVED_BEAMS] += 1  # the curvature takes a beam's place
        chosen = (batch.candidates.gains * (beams <= setup.setting)).argmax(axis=1)
        return batch.latents_of(maps, chosen, setup.symbols)


class BeamWithoutGates(BeamAblation):
    """No DWCG block: every beam that passes the finder's fixed threshold is kept as found."""

    @torch.inference_mode()
    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        decoder = BeamDecoder(self.config.tier_at(setup.symbols), gates=None)
        real, imag = decode_batch(decoder, received, reliability, setup.surface).unbind(dim=1)
        return setup.surface.nearest_states(torch.atan2(imag, real).numpy()).reshape(-1, *setup.surface.shape)

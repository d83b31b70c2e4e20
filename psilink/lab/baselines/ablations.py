"""The beam codec with a learned part taken out."""

from dataclasses import replace

import numpy as np
import torch

from psi_codecs.base import TrySetting
from psi_codecs.beam.candidates import CURVED_BEAMS
from psi_codecs.beam.codec import BeamCodec
from psi_codecs.beam.decoder import BeamDecoder, decode_batch
from shared.arrays import Floats, States
from shared.link.channel import LinkModel
from shared.link.frames import StreamSettings

TUNING_FRAMES = 200


class BeamWithoutPrompt(BeamCodec):
    """The encoder knows the length, but always takes the link to be the default one."""

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        return super().encode(states, replace(settings, link=LinkModel()))


class BeamWithFixedRule(BeamCodec):
    """No ViT: every map's best fit of at most so many beams, that number being the best for the point."""

    def tune(self, states: States, settings: StreamSettings, try_setting: TrySetting) -> int:
        best, best_gain = 1, -1.0
        for beams in range(1, self.encoder.config.tier_at(settings.symbols).beams + 1):
            if (gain := try_setting(beams, TUNING_FRAMES)) > best_gain:
                best, best_gain = beams, gain
            elif beams > best + 1:
                break
        return best

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        batch, indices = self.encoder.read(states, settings), np.arange(len(states))
        tier = self.encoder.config.tier_at(settings.symbols)
        batch.candidates.extend(indices, max(settings.setting, CURVED_BEAMS), tier.finds_curvature)
        beams = np.r_[1 : CURVED_BEAMS + 1, 1 : batch.candidates.gains.shape[1] - CURVED_BEAMS + 1]
        beams[:CURVED_BEAMS] += 1  # the curvature takes a beam's place
        chosen = (batch.candidates.gains * (beams <= settings.setting)).argmax(axis=1)
        latents: Floats = batch.latents_of(indices, chosen, settings.symbols)
        return latents


class BeamWithoutGates(BeamCodec):
    """No DWCG block: every beam that passes the finder's fixed threshold is kept as found."""

    @torch.inference_mode()
    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        decoder = BeamDecoder(self.encoder.config.tier_at(settings.symbols), gates=None)
        real, imag = decode_batch(decoder, received, reliability, settings.surface)[0].unbind(dim=1)
        return settings.surface.nearest_states(torch.atan2(imag, real).numpy()).reshape(-1, *settings.surface.shape)

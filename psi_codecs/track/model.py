"""The track codec's networks. `psilink.lab.tracking.training` trains them, since that takes whole streams."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from psi_codecs.beam.tables import surface_terms
from psi_codecs.model import Graph, Model, ModelRequest, Size
from psi_codecs.track.codec import TrackCodec, tracker_inputs
from psi_codecs.track.encoder import TrackConfig, TrackEncoder
from psi_codecs.track.roster import MEMORY, NEW_BEAM_VARIANCES, Track
from psi_codecs.track.state import COMMON_TOKENS, SLOTS, Estimate
from psi_codecs.track.tracker import Tracker
from shared.errors import InputError
from shared.link.frames import Frame, StreamSettings
from shared.scores import Objective
from shared.surface import Surface

OUTPUTS = "phasors", "confidence", "next_mean", "next_covariance", "next_memory"
DYNAMIC_AXES = {
    "mean": [0],
    "covariance": [0, 1],
    "memory": [0],
    "samples_received": [1],
    "samples_reliability": [1],
    "sample_terms": [1],
    "surface_terms": [1],
}


class TrackModel(Model):
    codec = TrackCodec
    Config = TrackConfig
    fits_any_surface = True
    config: TrackConfig
    encoder: TrackEncoder

    def __init__(self, config: TrackConfig) -> None:
        super().__init__(config)
        self.encoder, self.tracker = TrackEncoder(config), Tracker(config.tracker_width)

    @classmethod
    def configure(cls, request: ModelRequest) -> TrackConfig:
        if request.surface or request.prompts or request.size != Size.COMPACT or request.objective != Objective.GAIN:
            raise InputError("track has one size, optimises gain, and trains on generated routes over every link")
        return TrackConfig(**cls.variant(request))

    def graphs(self) -> Iterator[Graph]:
        examples = [_example(Surface(20, 24, 4), 3, 10), _example(Surface(1, 600, 1), 1, 2)]
        yield Graph(self.tracker, OUTPUTS, [], DYNAMIC_AXES, example_inputs=examples)


def _example(surface: Surface, beams: int, symbols: int) -> dict[str, Tensor]:
    rng = np.random.default_rng(0)
    estimate = Estimate.empty().with_tokens(rng.random((beams, SLOTS)), np.tile(NEW_BEAM_VARIANCES + 0.01, (beams, 1)))
    track = Track(estimate, np.full((COMMON_TOKENS + beams, MEMORY), 0.01, np.float32), 0)
    frame = Frame(
        "", StreamSettings(surface, symbols), rng.standard_normal(symbols), np.full(symbols, 0.9), step=1, kind=1
    )
    inputs = tracker_inputs(track, frame) | {"surface_terms": surface_terms(surface.grid)}
    return {name: torch.tensor(value) for name, value in inputs.items()}

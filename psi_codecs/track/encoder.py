"""The track codec's encoder: a prompt-conditioned network that forecasts what each frame would deliver.

For silence, and for each length of frame, it gives the share of the gain that the surface would lose, and the risk that
it loses far more than the target. It reads a shadow of the IRS's tracker, which hears every frame without noise.
"""

import math

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.layers import GatedFilm
from psi_codecs.model import Encoder
from psi_codecs.track.frames import SAMPLE_LENGTHS, ignores_common_phase
from psi_codecs.track.shadow import Situation
from shared.arrays import Floats
from shared.link.channel import Fading, Receiver, capacity_bits
from shared.link.feedback import Feedback
from shared.link.frames import StreamSettings

PROMPT_SIZE, PROMPT_WIDTH = 12, 8
CHOICES = 1 + len(SAMPLE_LENGTHS)
OUTAGE_FACTOR = 3.0  # a map is in outage if it loses this many times the target, in dB

Modulation = list[tuple[Tensor, Tensor]]


class TrackConfig(BaseModel, frozen=True):
    encoder_width: int = 32
    tracker_width: int = 24


class TrackEncoder(Encoder):
    def __init__(self, config: TrackConfig) -> None:
        super().__init__()
        width = config.encoder_width
        self.is_learned = True  # else it forecasts by a formula: at the start of training, and for comparison
        self.layers = nn.ModuleList([nn.Linear(len(Situation._fields), width), nn.Linear(width, width)])
        self.film = GatedFilm(PROMPT_SIZE, PROMPT_WIDTH, [width, width])
        self.head = nn.Linear(width, 3 * 4)
        self.lengths = nn.Buffer(torch.tensor([0.0, *SAMPLE_LENGTHS]), persistent=False)

    def forward(self, situations: Tensor, modulation: Modulation) -> Tensor:
        """Situations [n, S], and `film` of their prompts -> logits [n, 3, CHOICES], as `forecast` lists them."""
        hidden = (situations + 0.01).log() / 2 + 0.5
        for layer, (scale, shift) in zip(self.layers, modulation, strict=True):
            hidden = functional.gelu(torch.addcmul(shift, layer(hidden), scale))
        # Each forecast falls with the length, from a ceiling to a floor, and is half way at a scale of its own.
        silent, floor, rise, scale = self.head(hidden).unflatten(1, (3, 4)).split(1, dim=2)
        curve = floor + functional.softplus(rise + 2) / (1 + self.lengths[1:] * torch.exp(-scale - 1))
        logits = torch.cat([silent, curve], dim=2) - 2
        return logits if self.is_learned else self._by_hand(situations)

    def _by_hand(self, situations: Tensor) -> Tensor:
        """A formula: each sample takes a share off the tracker's error, and adds some noise."""
        fit_loss, now, _, later, variance, beams = situations[:, :6, None].split(1, dim=1)
        shadow_loss = torch.cat([now, later], dim=1)
        left = torch.exp(-self.lengths / (1.5 * beams + 0.5))
        error = left * (shadow_loss + 0.1 * variance) + (1 - left) * 0.12 * beams / (beams + self.lengths / 2)
        logits = torch.logit(1 - (1 - fit_loss) * torch.exp(-error), 1e-3)
        return torch.cat([logits, 2 * logits[:, :1] - 2], dim=1)

    @torch.inference_mode()
    def prompted(self, settings: StreamSettings, drop: float) -> Modulation:
        modulation: Modulation = self.film(torch.tensor([describe(settings, drop)]))
        return modulation

    @torch.inference_mode()
    def forecast(self, situation: Situation, modulation: Modulation) -> Floats:
        """[3, CHOICES]: the share of the gain lost now; the same some maps on; and the risk of an outage."""
        forecasts: Floats = self(torch.tensor([situation], dtype=torch.float32), modulation)[0].sigmoid().numpy()
        return forecasts


def describe(settings: StreamSettings, drop: float) -> list[float]:
    """The prompt [PROMPT_SIZE]: the link, the target, and the surface's size and depth."""
    link, surface, fades = settings.link, settings.surface, 1 - settings.link.los_power_fraction
    return [
        math.log2(min(max(capacity_bits(link), 0.1), 5)) - 1,
        fades,
        fades * (link.fading == Fading.BLOCK),
        fades * (link.receiver == Receiver.BLIND),
        3 * drop,
        float(settings.feedback == Feedback.STATES),
        math.log2(min(max(settings.max_loss_db or 1, 0.2), 4)),
        float(ignores_common_phase(settings)),
        math.log2(surface.elements) / 4 - 2,
        float(surface.bits == 1),
        float(surface.bits == 2),
        float(surface.bits == 3),
    ]

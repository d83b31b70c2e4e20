"""Train your own encoder and decoder through psilink's link, export them, and compare them.

python examples/own_networks.py
psilink up --model my-model        # both nodes then serve them
"""

import numpy as np
import torch
from torch import nn

import psilink

SHAPE, SYMBOLS, STEPS = (4, 4), 8, 600
ELEMENTS = SHAPE[0] * SHAPE[1]
rng = np.random.default_rng(0)


def beams(count):
    """Phases [count, H, W] in radians: one beam each."""
    rows, cols = np.indices(SHAPE)
    down, across, offset = rng.uniform(-np.pi, np.pi, (3, count, 1, 1))
    return (down * rows + across * cols + offset) % (2 * np.pi)


def layers(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), nn.Linear(128, 128), nn.GELU(), nn.Linear(128, outputs))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = layers(2 * ELEMENTS, SYMBOLS)

    def forward(self, phases_rad):  # [N, H, W] -> [N, k]
        return self.layers(torch.cat([phases_rad.cos(), phases_rad.sin()], dim=1).flatten(1))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = layers(2 * SYMBOLS, 2 * ELEMENTS)

    def forward(self, received, reliability):  # [N, k] twice -> cosines and sines [N, 2, H, W]
        return self.layers(torch.cat([received, reliability], dim=1)).reshape(-1, 2, *SHAPE)


torch.manual_seed(0)
encoder, decoder, link = Encoder(), Decoder(), psilink.Link(snr_db=(10, 20), seed=0)
optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=5e-3)
for _ in range(STEPS):
    phases_rad = torch.tensor(beams(128), dtype=torch.float32)
    wanted = torch.stack([phases_rad.cos(), phases_rad.sin()], dim=1)
    loss = nn.functional.mse_loss(decoder(*link(encoder(phases_rad))), wanted)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

psilink.export(encoder, decoder, "my-model", shape=SHAPE, name="mine")
result = psilink.evaluate(
    beams(200), ["mine", "beam", "packed"], unit="rad", bits=4, symbols=[8, 16], models=["my-model"]
)
for row in result.table:
    print(f"{row['series']}: {row['gain_loss_db']:.2f} dB at {row['symbols']} symbols")
psilink.plot(result, "my-model.pdf")

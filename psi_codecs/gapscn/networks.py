"""GAPSCN and S-GAPSCN. An encoder maps bits [N, 1, L] to [N, 1, k]; a decoder maps those to logits [N, 1, L]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.gapscn.attention import ATTENTIONS, Cbam
from psi_codecs.gapscn.config import BitNetworkConfig


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv1d:
    return nn.Conv1d(inputs, outputs, kernel, stride, padding=kernel // 2)


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.layers(x)
        return x + update


class Gdn(nn.Module):
    """Generalised divisive normalisation, x / sqrt(beta + gamma x^2), or its inverse."""

    def __init__(self, channels: int, inverse: bool) -> None:
        super().__init__()
        self.inverse = inverse
        # Stored as square roots, which keeps both positive.
        self.beta = nn.Parameter(torch.ones(channels))
        self.gamma = nn.Parameter((0.1 * torch.eye(channels) + 1e-4).sqrt()[..., None])

    def forward(self, x: Tensor) -> Tensor:
        norm = functional.conv1d(x * x, self.gamma**2, self.beta**2 + 1e-6).sqrt()
        return x * norm if self.inverse else x / norm


def _gdn(config: BitNetworkConfig, channels: int, inverse: bool) -> nn.Module:
    return Gdn(channels, inverse) if config.gdn else nn.Identity()


def _residual_block(filters: int) -> Residual:
    return Residual(
        conv(filters, filters, 1), nn.ReLU(), conv(filters, filters, 3), nn.ReLU(), conv(filters, filters, 1)
    )


class _Rescale(nn.Module):
    """The CRB, which halves the length, or the RRB, which doubles it."""

    def __init__(self, inputs: int, filters: int, up: bool) -> None:
        super().__init__()
        resize = nn.Upsample(scale_factor=2) if up else nn.MaxPool1d(2)
        self.short = nn.Sequential(conv(inputs, filters, 3), resize)
        self.long = nn.Sequential(conv(inputs, filters, 3), nn.ReLU(), resize, conv(filters, filters, 3))

    def forward(self, x: Tensor) -> Tensor:
        total: Tensor = self.short(x) + self.long(x)
        return total


def _attention_block(config: BitNetworkConfig, inputs: int, length: int, up: bool) -> nn.Sequential:
    """A CARB or, with `up`, a RARB, whose output has `length` positions."""
    filters = config.filters
    return nn.Sequential(
        _Rescale(inputs, filters, up),
        _gdn(config, filters, up),
        *(_residual_block(filters) for _ in range(3)),
        Residual(ATTENTIONS[config.attention](filters, length), _gdn(config, filters, up)),
    )


def gapscn_encoder(config: BitNetworkConfig) -> nn.Module:
    blocks = (
        _attention_block(config, config.filters if stage else 1, config.length >> (stage + 1), up=False)
        for stage in range(config.halvings)
    )
    return nn.Sequential(*blocks, conv(config.filters, 1, 1), _gdn(config, 1, inverse=False))


def gapscn_decoder(config: BitNetworkConfig) -> nn.Module:
    blocks = (
        _attention_block(config, config.filters if stage else 1, config.symbols << (stage + 1), up=True)
        for stage in range(config.halvings)
    )
    return nn.Sequential(*blocks, conv(config.filters, 1, 1))


class _JointlyGated(nn.Module):
    """A stride-2 convolution times a gate: a stride-2 1 x 1 2-D convolution over channels and length."""

    def __init__(self, body: nn.Module, up: bool) -> None:
        super().__init__()
        self.body = body
        self.gate = nn.ConvTranspose2d(1, 1, 1, 2, output_padding=1) if up else nn.Conv2d(1, 1, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        gated: Tensor = self.body(x) * self.gate(x[:, None])[:, 0].sigmoid()
        return gated


def _multi_scale_denoiser(config: BitNetworkConfig) -> nn.Module:
    """JAAMSN, or AGSN: the same scales with channel and spatial attention in place of the joint gates."""
    full, half, quarter = config.filters, config.filters // 2, config.filters // 4

    def widen(inputs: int, outputs: int) -> nn.Module:
        return nn.ConvTranspose1d(inputs, outputs, 5, stride=2, padding=2, output_padding=1)

    def attended(body: nn.Module, up: bool) -> nn.Module:
        body = nn.Sequential(body, nn.ReLU())
        if config.denoiser == "jaamsn":
            return _JointlyGated(body, up)
        return nn.Sequential(body, Cbam(half, config.length // 2))

    return Residual(
        attended(conv(full, half, 3, stride=2), up=False),
        conv(half, quarter, 3, stride=2),
        nn.ReLU(),
        attended(widen(quarter, half), up=True),
        widen(half, full),
    )


def s_gapscn_decoder(config: BitNetworkConfig) -> nn.Module:
    """The paper does not say how its residual block regains the length: here one transposed convolution does."""
    growth = 1 << config.halvings
    return nn.Sequential(
        nn.ConvTranspose1d(1, config.filters, growth, stride=growth),
        _residual_block(config.filters),
        nn.Identity() if config.denoiser == "none" else _multi_scale_denoiser(config),
        conv(config.filters, 1, 1),
    )

"""The earlier networks that the GAPSCN paper compares with, in one dimension. Shapes are as in networks.py."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.gapscn.attention import Cbam
from psi_codecs.gapscn.config import BitNetworkConfig
from psi_codecs.gapscn.networks import Residual, conv


def _dense(inputs: int, channels: int, length: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, channels * length), nn.Unflatten(1, (channels, length)))


def _relu_convs(*channels: int) -> nn.Sequential:
    return nn.Sequential(*(nn.Sequential(conv(a, b, 3), nn.ReLU()) for a, b in itertools.pairwise(channels)))


def _normed_convs(*channels: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Sequential(conv(a, b, 3), nn.BatchNorm1d(b), nn.LeakyReLU(0.3)) for a, b in itertools.pairwise(channels))
    )


class _Beside(Residual):
    """The layers' output, with their input as further channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.layers(x)], dim=1)


class _Denoise(nn.Module):
    """PSCDN's module: estimate the noise with one block run twice, and subtract it."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.block, self.merge = _relu_convs(*[filters] * 5), conv(2 * filters, filters, 1)

    def forward(self, x: Tensor) -> Tensor:
        noise: Tensor = self.merge(torch.cat([x, self.block(self.block(x))], dim=1))
        return x - noise


def pscdn_encoder(config: BitNetworkConfig) -> nn.Module:
    filters = config.filters
    return nn.Sequential(_relu_convs(1, filters, filters, filters), _dense(filters * config.length, 1, config.symbols))


def pscdn_decoder(config: BitNetworkConfig) -> nn.Module:
    filters = config.filters
    return nn.Sequential(
        _dense(config.symbols, filters, config.length), nn.ReLU(), _Denoise(filters), conv(filters, 1, 3)
    )


def csinet_encoder(config: BitNetworkConfig) -> nn.Module:
    """An approximation of Attention-CsiNet, which has no published layer table: CsiNet with CBAM."""
    return nn.Sequential(_normed_convs(1, 2), Cbam(2, config.length), _dense(2 * config.length, 1, config.symbols))


def csinet_decoder(config: BitNetworkConfig) -> nn.Module:
    blocks = (Residual(_normed_convs(2, 8, 16), Cbam(16, config.length), _normed_convs(16, 2)) for _ in range(2))
    return nn.Sequential(_dense(config.symbols, 2, config.length), *blocks, conv(2, 1, 3))


class _LocalAttention(nn.Module):
    """Each position attends to itself and its two neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = conv(channels, 3 * channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, *others = self.project(x).chunk(3, dim=1)
        length = x.shape[2]
        keys, values = (
            torch.stack([functional.pad(each, (1, 1))[..., shift : shift + length] for shift in range(3)], dim=1)
            for each in others
        )
        weights = ((query[:, None] * keys).sum(dim=2, keepdim=True) / x.shape[1] ** 0.5).softmax(dim=1)
        attended: Tensor = (weights * values).sum(dim=1)
        return attended


def saldr_encoder(config: BitNetworkConfig) -> nn.Module:
    features = _Beside(
        conv(1, 16, 1),
        nn.LeakyReLU(0.3),
        conv(16, 16, 1),
        Residual(_LocalAttention(16)),
        _normed_convs(16, 32, 16, 8, 2),
    )
    return nn.Sequential(features, conv(3, 2, 1), _dense(2 * config.length, 1, config.symbols))


def saldr_decoder(config: BitNetworkConfig) -> nn.Module:
    def dense_block() -> nn.Module:
        growth = (_Beside(_normed_convs(inputs, new)) for inputs, new in ((2, 32), (34, 16), (50, 8)))
        return Residual(*growth, conv(58, 2, 1))

    return nn.Sequential(_dense(config.symbols, 2, config.length), *(dense_block() for _ in range(5)), conv(2, 1, 3))

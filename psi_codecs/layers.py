"""The prompt paper's building blocks. Equation numbers are the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def _mlp(inputs: int, width: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), activation(), nn.Linear(width, width), activation())


class GatedFilm(nn.Module):
    """Equations 10 and 18: H <- H * (1 + g * gamma) + g * beta, for each of several layers."""

    def __init__(self, prompt_size: int, width: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.describe = _mlp(prompt_size, width, nn.ReLU)
        self.gate = nn.Linear(width, 1, bias=False)
        self.sizes = [2 * count for count in channels]
        self.project = nn.Linear(width, sum(self.sizes))

    def forward(self, prompts: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Prompts [N, F] -> (1 + g * gamma, g * beta) for each layer, both [N, channels]."""
        descriptor = self.describe(prompts)
        modulation = torch.sigmoid(self.gate(descriptor)) * self.project(descriptor)
        halves = (layer.chunk(2, dim=1) for layer in modulation.split(self.sizes, dim=1))
        return [(1 + gamma, beta) for gamma, beta in halves]


class SoftPrompt(nn.Module):
    """Equations 11 and 19: prompt tokens placed in front of the data tokens."""

    def __init__(self, prompt_size: int, width: int, tokens: int, token_width: int) -> None:
        super().__init__()
        self.describe = _mlp(prompt_size, width, nn.GELU)
        self.project = nn.Linear(width, tokens * token_width)
        self.tokens = tokens

    def forward(self, data: Tensor, prompts: Tensor) -> Tensor:
        """Tokens [N, T, d] and prompts [N, F] -> [N, P + T, d]."""
        return torch.cat([self.tokens_for(prompts), data], dim=1)

    def tokens_for(self, prompts: Tensor) -> Tensor:
        """[N, F] -> [N, P, d]."""
        soft: Tensor = self.project(self.describe(prompts)).unflatten(1, (self.tokens, -1))
        return soft


class Vit(nn.TransformerEncoder):
    """A pre-norm Vision Transformer backbone (equations 8 and 9).

    It has its base class's weights, under the same names. The forward pass is written out, since on a few tokens the
    base class spends most of its time on checking its arguments.
    """

    norm: nn.LayerNorm

    def __init__(self, width: int, depth: int, heads: int, expansion: int) -> None:
        layer = nn.TransformerEncoderLayer(
            width, heads, expansion * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        super().__init__(layer, depth, nn.LayerNorm(width), enable_nested_tensor=False)
        self.heads = heads
        for weight in self.parameters():
            if weight.dim() > 1:  # torch starts every layer as a copy of the first
                nn.init.xavier_uniform_(weight, gain=0.5)

    def forward(self, tokens: Tensor, causal: bool = False) -> Tensor:  # type: ignore[override]
        """[N, T, d] or [T, d] -> the same shape. With `causal`, a token attends to none that come after it."""
        length, width = tokens.shape[-2:]
        hidden = tokens.reshape(-1, width)
        for layer in self.layers:
            attention = layer.self_attn
            projected = functional.linear(_norm(hidden, layer.norm1), attention.in_proj_weight, attention.in_proj_bias)
            query, key, value = projected.view(-1, length, 3, self.heads, width // self.heads).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
            hidden = hidden + _linear(attended.transpose(1, 2).reshape(-1, width), attention.out_proj)
            expanded = functional.gelu(_linear(_norm(hidden, layer.norm2), layer.linear1))
            hidden = hidden + _linear(expanded, layer.linear2)
        return _norm(hidden, self.norm).view(tokens.shape)


def _linear(inputs: Tensor, layer: nn.Linear) -> Tensor:
    return functional.linear(inputs, layer.weight, layer.bias)


def _norm(inputs: Tensor, layer: nn.LayerNorm) -> Tensor:
    return functional.layer_norm(inputs, inputs.shape[-1:], layer.weight, layer.bias)


class DwcgBlock(nn.Module):
    """Depthwise convolutional gating, equations 12 to 16."""

    def __init__(self, width: int, expansion: int = 2, kernel: int = 3) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.depthwise = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=width)
        # Equation 14's pointwise convolution, as its two halves.
        self.value = nn.Linear(width, expansion * width)
        self.gate = nn.Linear(width, expansion * width)
        self.fuse = nn.Linear(expansion * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[N, T, E] or [T, E] -> the same shape."""
        local = self.depthwise(self.norm(tokens).mT).mT
        update: Tensor = self.fuse(functional.gelu(self.value(local)) * self.gate(local).sigmoid())
        return tokens + update


class ConvBlock(nn.Module):
    """The DWCG block's rivals in the paper's Figure 10, with about as many parameters: plain or gated."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.norm, self.gated = nn.LayerNorm(width), gated
        self.first = nn.Conv1d(width, 2 * width if gated else width, 3, padding=1)
        self.second = nn.Conv1d(width, width, 1 if gated else 3, padding="same")

    def forward(self, tokens: Tensor) -> Tensor:
        """[N, T, E] or [T, E] -> the same shape."""
        hidden = self.first(self.norm(tokens).mT)
        update: Tensor = self.second(functional.glu(hidden, dim=-2) if self.gated else functional.gelu(hidden)).mT
        return tokens + update


def prefix_mask(symbols: Tensor, length: int) -> Tensor:
    """Equation 21's M(r): symbol counts [N] -> [N, length], true for the first k of each row."""
    return torch.arange(length, device=symbols.device) < symbols[:, None]


def rate_mask(latent: Tensor, symbols: Tensor) -> Tensor:
    """Keep the first k of each latent [N, D] at mean square 1, and zero the rest."""
    kept = latent * prefix_mask(symbols, latent.shape[1])
    return kept * torch.rsqrt(kept.square().sum(dim=1, keepdim=True) / symbols[:, None] + 1e-20)

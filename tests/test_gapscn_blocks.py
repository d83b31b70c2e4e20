"""The GAPSCN paper's blocks against their definitions, worked out in NumPy."""

import numpy as np
import pytest
import torch
from scipy.special import expit

from psi_codecs.gapscn.attention import GlobalAttention
from psi_codecs.gapscn.networks import Gdn

FEATURES = np.random.default_rng(0).normal(size=(3, 5))  # [channels, length]


def randomised(block):
    """Its output for FEATURES, and its weights."""
    torch.manual_seed(0)
    for parameter in block.double().requires_grad_(False).parameters():
        parameter.normal_()
    return block(torch.tensor(FEATURES[None]))[0].numpy(), {key: x.numpy() for key, x in block.state_dict().items()}


@pytest.mark.parametrize("inverse", [False, True])
def test_gdn_divides_each_channel_by_a_weighted_norm_of_all(inverse):
    made, weights = randomised(Gdn(3, inverse))
    norm = np.sqrt(weights["beta"][:, None] ** 2 + weights["gamma"][..., 0] ** 2 @ FEATURES**2)
    np.testing.assert_allclose(made, FEATURES * norm if inverse else FEATURES / norm, rtol=1e-4)


def test_global_attention_sums_three_gated_branches():
    made, weights = randomised(GlobalAttention(3, 5))
    spatial = weights["spatial.weight"][..., 0] @ FEATURES + weights["spatial.bias"][:, None]
    channel = (weights["channel.weight"] @ FEATURES.T + weights["channel.bias"][:, None]).T
    joint = weights["joint"][0] * FEATURES + weights["joint"][1]
    np.testing.assert_allclose(made, sum(FEATURES * expit(each) for each in (spatial, channel, joint)))

"""The prompt paper's network against its equations, and the shipped models' quality."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from psi_codecs.layers import DwcgBlock, GatedFilm, rate_mask
from psi_codecs.model import ModelRequest, Size
from psi_codecs.prompt.model import PromptModel
from shared.link.channel import LinkModel
from shared.link.frames import StreamSettings
from shared.surface import Surface


def build(surface, size=Size.COMPACT, objective="nmse", variant=None):
    torch.manual_seed(0)
    return PromptModel(PromptModel.configure(ModelRequest(surface, size, objective, variant=variant)))


def millions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6


@pytest.mark.parametrize(("variant", "expected"), [("no-prompt", 10.91), ("soft-only", 11.12), (None, 11.51)])
def test_paper_size_has_the_parameters_of_table_one(variant, expected):
    codec = build(Surface(4, 4, 8), Size.PAPER, variant=variant)
    assert millions(codec.encoder) == pytest.approx(expected, rel=0.01)
    assert millions(codec.decoder) == pytest.approx(1.28, rel=0.01)


def test_dwcg_block_is_equations_12_to_16():
    block, x = DwcgBlock(6), torch.randn(2, 5, 6)
    normed = functional.pad(functional.layer_norm(x, [6]), (0, 0, 1, 1))
    taps = block.depthwise.weight[:, 0]
    local = sum(normed[:, tap : tap + 5] * taps[:, tap] for tap in range(3)) + block.depthwise.bias
    expected = x + block.fuse(functional.gelu(block.value(local)) * torch.sigmoid(block.gate(local)))
    torch.testing.assert_close(block(x), expected)


def test_a_closed_film_gate_leaves_features_alone():
    film, prompts = GatedFilm(3, 8, [4, 5]), torch.ones(2, 3)
    assert (film(prompts)[1][0] != 1).all()
    torch.nn.init.constant_(film.gate.weight, -1e6)
    for scale, shift in film(prompts):
        assert (scale == 1).all()
        assert (shift == 0).all()


def test_the_mask_keeps_a_prefix_at_unit_power():
    masked = rate_mask(torch.randn(3, 10), torch.tensor([1, 4, 10]))
    assert (masked != 0).sum(dim=1).tolist() == [1, 4, 10]
    assert (masked[1, 4:] == 0).all()
    torch.testing.assert_close(masked.square().sum(dim=1), torch.tensor([1.0, 4.0, 10.0]))


@pytest.mark.parametrize(("variant", "listens"), [(None, True), ("soft-only", True), ("no-prompt", False)])
def test_the_prompt_conditions_the_encoder(variant, listens):
    prompts = [
        StreamSettings(Surface(4, 4, 8), 8, link)
        for link in (LinkModel(), LinkModel(snr_db=5), LinkModel(channel="awgn"))
    ]
    latents = build(Surface(4, 4, 8), variant=variant).encoder(torch.rand(1, 4, 4).expand(3, 4, 4), prompts)
    assert [not torch.allclose(latents[0], other, atol=1e-5) for other in latents[1:]] == [listens] * 2


@pytest.mark.parametrize("shape", [(1, 4), (5, 7), (40, 1), (2, 50), (18, 20)])
@pytest.mark.parametrize("objective", ["gain", "nmse"])
def test_any_shape_builds_and_every_weight_gets_a_gradient(maps, shape, objective):
    surface = Surface(*shape, 3)
    codec = build(surface, objective=objective)
    codec.training_step(maps(shape=shape, bits=3), surface, np.random.default_rng(0)).loss.backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in codec.parameters())


def falls(values):
    return all(first > second for first, second in itertools.pairwise(values))


def test_the_shipped_4x4_model(simulator, maps):
    def nmse_db(**options):
        return simulator.send(maps("uniform", 500, (4, 4), 8), bits=8, codec="prompt", seed=0, **options).nmse_db

    assert nmse_db(rate=0.5) < -8.5
    assert falls([nmse_db(rate=rate) for rate in (0.1, 0.3, 0.5, 0.7, 0.9)])
    assert falls([nmse_db(rate=0.5, snr_db=snr_db) for snr_db in (-5, 5, 15, 25)])


def test_the_shipped_16x16_model(simulator, maps):
    def loss_db(**options):
        return simulator.send(maps(count=300), bits=4, codec="prompt", seed=0, **options).gain_loss_db

    assert loss_db(symbols=52) < 2.75
    assert falls([loss_db(symbols=symbols) for symbols in (12, 26, 52, 128, 256)])
    assert falls([loss_db(symbols=52, snr_db=snr_db) for snr_db in (-5, 5, 15, 25)])

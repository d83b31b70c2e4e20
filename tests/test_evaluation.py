"""`psilink.evaluate` and `plot`, channels, and the guards of a fair comparison."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import psilink as library
from psi_codecs.base import ArrayCodec
from psilink import Channels, Client, InputError, Link, evaluate, export, plot
from psilink.lab.evaluate.channels import user_rates
from psilink.lab.evaluate.map_sets import GeneratedMaps
from psilink.lab.evaluate.sweep import plan_trials
from psilink.lab.evaluate.trial import Sweep
from psilink.testbed import free_ports, running_nodes
from shared.link.channel import LinkModel
from shared.maps.scenarios import gaussian
from shared.surface import Surface

EXAMPLES = Path(__file__).parent.parent / "examples"
SURFACE = Surface(8, 8, 3)


@pytest.fixture
def states(maps):
    return maps("los", 12, (8, 8), 3)


class Constant:
    """Sets every element to the state that its checkpoint holds, and cannot do odd lengths."""

    def __init__(self, checkpoint="state.txt"):
        self.state = int(Path(checkpoint).read_text())

    def encode(self, states, setup):
        if setup.symbols % 2:
            raise NotImplementedError
        return np.ones((len(states), setup.symbols))

    def decode(self, received, reliability, setup):
        return np.full((len(received), *setup.surface.shape), self.state)


class Smuggler(ArrayCodec):
    """Hands the decoder every map that it was tuned on."""

    def tune(self, states, settings, try_setting):
        return states

    def encode(self, states, settings):
        return np.ones((len(states), settings.symbols), np.float32)

    def decode(self, received, reliability, settings):
        return np.resize(settings.setting, (len(received), *settings.surface.shape))


def test_a_users_score_is_taken_on_the_states_that_come_back(states):
    def wrong(requested, applied):
        return (requested != applied).sum(axis=(1, 2))

    result = evaluate(states, ["beam", "analog"], bits=3, symbols=[8, 64], score={"wrong": wrong}, frames=1)
    assert [row["symbols"] for row in result.table] == [8, 64, 8, 64]
    for row, applied in zip(result.table, result.states, strict=True):
        assert row["wrong"] == pytest.approx(wrong(states, applied).mean(), abs=1e-3)
        assert row["requested_wrong"] == 0
    assert len(repr(result)) < 200
    with pytest.raises(InputError, match="score"):
        evaluate(states, "beam", bits=3, symbols=8, score=lambda *_: [1, 2], frames=1)


def test_a_figure_has_a_columns_width_truetype_fonts_units_and_a_line_for_perfect_control(tmp_path):
    result = evaluate("mimo", "beam", shape=(8, 8), count=8, frames=8, symbols=[8, 16])
    figure = plot(result, tmp_path / "figure.pdf", y="spectral_efficiency")
    content, (axes,) = (tmp_path / "figure.pdf").read_bytes(), figure.axes
    assert (b"/FontFile2" in content, b"/Type3" in content) == (True, False)
    assert (figure.get_figwidth(), "bit/s/Hz" in axes.get_ylabel()) == (3.5, True)
    (perfect,) = (line for line in axes.lines if line.get_gid() == "perfect control")
    assert perfect.get_ydata()[0] == pytest.approx(result.table[0]["requested_spectral_efficiency"])


def test_a_codec_takes_a_checkpoint_and_skips_a_length_that_it_cannot_do(states, tmp_path):
    (checkpoint := tmp_path / "five.txt").write_text("5")
    codecs = {"by name": f"test_evaluation:Constant:{checkpoint}", "object": Constant(checkpoint)}
    result = evaluate(states, codecs, bits=3, symbols=[4, 5], frames=1)
    assert [(row["series"], row["symbols"]) for row in result.table] == [("by name", 4), ("object", 4)]
    assert (np.array(result.states) == 5).all()


def test_a_sweep_is_not_resumed_with_points_from_other_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def identity(state):
        Path("state.txt").write_text(state)
        sweep = Sweep(GeneratedMaps("los", 4, SURFACE))
        return plan_trials(sweep, ["test_evaluation:Constant"], [4], [LinkModel()], "gain")[0].identity

    assert identity("1") == identity("1") != identity("2")


@pytest.mark.parametrize("picked", [slice(None), [0], [0, 0, 0, 0]])
def test_tuning_never_sees_a_scored_map(maps, picked):
    states = maps("uniform", 12, (8, 8), 3)[picked]
    assert evaluate(states, Smuggler(), bits=3, symbols=1, frames=1).table[0]["gain_loss_db"] > 10


def test_symbols_needed_says_when_it_is_only_a_bound(states):
    row = evaluate(states, "beam", bits=3, symbols=[51, 64], frames=1).symbols_needed[0]
    assert (row["symbols"], row["at_most"], row["low"]) == (51, True, None)


def test_users_who_share_an_antenna_hear_each_other():
    assert user_rates(np.ones((1, 1, 1), complex), 100) == pytest.approx([np.log2(101)])
    assert user_rates(np.ones((4, 1, 1), complex), 100) == pytest.approx([np.log2(1 + 25 / 76)] * 4)
    assert user_rates(np.eye(4, dtype=complex)[..., None], 100) == pytest.approx([np.log2(26)] * 4)


def test_the_best_phases_add_to_a_direct_path():
    rng = np.random.default_rng(0)
    cascaded, direct = gaussian(rng, 3, 4, 4), gaussian(rng, 3)
    channels = Channels.of(cascaded, direct)
    reached = np.abs(channels.effective(np.exp(1j * channels.best_phases_rad()))).ravel()
    assert reached == pytest.approx(np.abs(cascaded).sum(axis=(1, 2)) + np.abs(direct), rel=1e-4)


def test_wideband_channels_from_a_file_score_as_in_python(psilink, states):
    rng = np.random.default_rng(0)
    hops = {"to_surface": gaussian(rng, 1, 3, 5, 8, 8), "to_users": gaussian(rng, 12, 2, 5, 8, 8)}
    hops["direct"] = gaussian(rng, 12, 2, 3, 5)
    np.savez("channels.npz", **hops)
    np.save("maps.npy", states)
    psilink("evaluate maps.npy --bits 3 --channels channels.npz --codec beam --symbols 8 --frames 1 --out r.json")
    (row,) = evaluate(states, "beam", bits=3, symbols=8, frames=1, channels=Channels.of_hops(**hops)).table
    assert f"{row['spectral_efficiency']}" in Path("r.json").read_text()
    with pytest.raises(InputError, match="does not fit"):
        evaluate(states[:5], "beam", bits=3, symbols=8, channels=Channels.of_hops(**hops))


def test_the_link_has_its_snr_and_a_gradient():
    sent = torch.randn(500, 20, generator=torch.Generator().manual_seed(0), requires_grad=True)
    received, reliability = Link(10, seed=0, channel="awgn")(7 * sent)
    at_unit_power = sent / sent.square().mean(dim=1, keepdim=True).sqrt()
    assert (received / reliability - at_unit_power).var().item() == pytest.approx(0.1, rel=0.05)
    received[:, 0].sum().backward()
    assert sent.grad.abs().min() > 0


def test_a_users_networks_are_trained_compared_and_served_by_nodes_that_never_import_them(tmp_path, maps):
    printed = subprocess.check_output([sys.executable, EXAMPLES / "own_networks.py"], cwd=tmp_path, text=True)
    (mine,) = (line for line in printed.splitlines() if line.startswith("mine"))
    assert float(mine.split()[1]) < 1.5
    states, model = maps("los", 20, (4, 4)), tmp_path / "my-model"
    with running_nodes(free_ports(4), ["--model", str(model)]) as (bs, _), Client(bs.target) as client:
        served = client.send(states, bits=4, symbols=8, seed=0)
    assert (served.summary()["codecs"], served.gain_loss_db < 2) == ({"mine": 20}, True)
    assert (served.states == library.Simulator([model]).send(states, bits=4, symbols=8, seed=0).states).all()


def test_networks_of_the_wrong_shape_or_name_are_not_exported(tmp_path):
    class Decoder(torch.nn.Module):
        def forward(self, received, reliability):
            return received

    for name, cause in (("mine", "a decoder gives"), ("beam", "name"), ("os:system", "name")):
        with pytest.raises(InputError, match=cause):
            export(torch.nn.Flatten(), Decoder(), tmp_path / "model", shape=(2, 2), name=name)
    assert not (tmp_path / "model").exists()


def test_a_seeded_simulators_draws_advance(states):
    def calls():
        simulator = library.Simulator(seed=3)
        return np.array([simulator.send(states, bits=3, codec="packed", symbols=64).states for _ in range(2)])

    first = calls()
    assert (first == calls()).all()
    assert (first[0] != first[1]).any()

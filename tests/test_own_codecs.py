"""The open registry, sessions, and ids."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import BaseModel

from irs_decoder.runtime import Runtime
from psi_codecs.base import EncodedOnDemand, EncoderSession
from psi_codecs.bundled import BundledCodec
from psi_codecs.model import Encoder, Graph, Model
from psi_codecs.patterns.kinds import PATTERNS
from psi_codecs.registry import Codecs
from psilink import Client, InputError, Simulator
from psilink.lab.export import write_bundle
from psilink.testbed import free_ports, running_nodes
from shared.link.frames import StreamSettings
from shared.models.bundle import Scope
from shared.surface import Surface

EXAMPLE = f"{Path(__file__).parent.parent}/examples/own_codec.py:EveryOtherRow"
SURFACE = Surface(2, 3, 4)


def test_a_class_named_on_the_command_line_runs_on_both_nodes(psilink, maps):
    np.save("maps.npy", maps(count=12))
    simulated = psilink(f"simulate maps.npy --bits 4 --codec {EXAMPLE} --rate 1 --seed 1 --json --out got.npy").json
    assert simulated["codecs"] == {"EveryOtherRow": 12}
    with running_nodes(free_ports(4), ["--codec", EXAMPLE]) as (bs, _), Client(bs.target) as client:
        sent = client.send(maps(count=12), bits=4, codec="EveryOtherRow", rate=1, seed=1)
        assert (sent.states == np.load("got.npy")).all()
        with pytest.raises(InputError, match="unknown codec"):  # a request imports nothing
            client.send(maps(count=1), bits=4, codec="test_lab:Honest")


def test_an_installed_package_adds_a_codec_by_an_entry_point(tmp_path, monkeypatch, maps):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[psilink.codecs]\nmine = test_lab:Honest\n")
    monkeypatch.syspath_prepend(tmp_path)
    delivery = Simulator(codecs=["mine"]).send(maps(count=2), bits=4, symbols=5)
    assert [receipt.codec for receipt in delivery.receipts] == ["mine"] * 2
    assert not delivery.states.any()  # what its encoder kept did not reach its decoder


class Differences(EncoderSession):
    """Sends each map's phasors less those of the map before."""

    before = 0

    def read(self, states, settings):
        now = SURFACE.responses[states].ravel()
        change, self.before = now - self.before, now
        return EncodedOnDemand(lambda *_: np.r_[change.real, change.imag][None].astype(np.float32), states, settings)


class DifferenceCodec(BundledCodec):
    name, model, keeps_state = "difference", "test_own_codecs:DifferenceModel", True

    def encoder_session(self):
        return Differences()


class Summing(torch.nn.Module):
    def forward(self, received, state):
        return (state + received).reshape(2, -1), state + received


class DifferenceModel(Model):
    codec, configure, scope = DifferenceCodec, None, Scope(shape=SURFACE.shape, symbols=12)

    class Config(BaseModel):
        pass

    def __init__(self, config):
        super().__init__(config)
        self.encoder = Encoder()
        self.encoder.read = lambda states, settings: EncodedOnDemand(
            lambda x, _: np.ones((len(x), 12), "f4"), states, settings
        )

    def graphs(self):
        yield Graph(Summing(), ["phasors", "next_state"], [StreamSettings(SURFACE, 12)], state_size=12)


def test_sessions_carry_state_from_map_to_map_and_through_the_onnx_graph(tmp_path, maps):
    write_bundle(DifferenceModel(DifferenceModel.Config()), tmp_path, "", {})
    with pytest.raises(InputError, match="unknown codec 'difference'"):
        Simulator([tmp_path])
    simulator, states = Simulator([tmp_path], ["test_own_codecs:DifferenceCodec"]), maps("uniform", 12, (2, 3))
    for part in (states[:7], states[7:]):
        assert (simulator.send(part, bits=4, symbols=12, channel="awgn", snr_db=60).states == part).all()


def test_a_bundle_cannot_name_code_to_import(tmp_path):
    write_bundle(DifferenceModel(DifferenceModel.Config()), tmp_path, "", {})
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"codec": "test_own_codecs:DifferenceCodec"}))
    with pytest.raises(InputError, match="unknown codec"):
        Simulator([tmp_path])


@pytest.mark.parametrize(
    ("label", "constant"),
    [
        ("beam", "beam.tables.CURVATURE_AMPLITUDE"),
        ("beam", "beam.sampling.CANDIDATES"),
        ("packed", "packed.layout.HORSESHOE_CENTRE"),
    ],
)
def test_an_id_covers_the_constants_of_the_wire_format(monkeypatch, label, constant):
    before = Codecs(Runtime()).labels_by_id()
    monkeypatch.setattr(f"psi_codecs.{constant}", 3)
    changed = {before[key] for key in before.keys() - Codecs(Runtime()).by_id.keys()}
    assert changed - {"track", *PATTERNS} == {label}

"""Training the track codec, and its rivals."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import walk

from psilink import Simulator
from psilink.lab.baselines.modem import _code
from psilink.lab.tracking import comparison, training
from psilink.lab.tracking.bit_pipe import frame_symbols
from shared.link.channel import LinkModel, capacity_bits
from shared.maps.routes import Motion
from shared.options import SendOptions
from shared.surface import Surface


@pytest.mark.parametrize(("bits", "distance"), [(6, 16), (10, 12), (11, 10)])
def test_the_short_code_has_its_published_distances(bits, distance):
    blocks = (torch.arange(1, 1 << bits)[:, None] >> torch.arange(bits) & 1).float()
    assert _code("short", bits, 32)[0](blocks).sum(dim=1).min() == distance


def test_a_digital_frame_stays_under_capacity_and_pays_for_fewer_errors():
    (safe, rare), (short, frequent) = (frame_symbols(8, LinkModel(), limit) for limit in (0.003, 0.03))
    assert safe > short > 8 / capacity_bits(LinkModel())
    assert rare <= 0.003 < frequent <= 0.03


@pytest.mark.parametrize("feedback", ["none", "states"])
@pytest.mark.parametrize("name", comparison.RIVALS)
def test_each_rival_keeps_the_target_and_exploits_a_free_common_phase(name, feedback):
    kind, states, runs = comparison.rival(name), walk("close", 50, (8, 8), speed_mps=0.02, phase_jumps=True), []
    for common_phase in ("counts", "free"):
        scheme = kind(states, Surface(8, 8, 4), SendOptions(seed=0, feedback=feedback, common_phase=common_phase))
        runs.append(scheme.run({part: values[0] for part, values in kind.choices.items()}, np.random.default_rng(0)))
        assert runs[-1].gains.mean() > 10**-0.125
    assert runs[1].symbols.mean() < runs[0].symbols.mean() / 2


def test_evaluate_tunes_a_rival_on_other_routes_and_writes_a_table(psilink, monkeypatch):
    monkeypatch.setattr(comparison, "TUNING_ROUTES", [("street", Motion())])
    monkeypatch.setattr(comparison, "TUNING_MAPS", 30)
    rows = []
    for name in ("street", "close"):
        np.save("=route.npy", walk(name, 60))
        words = "evaluate =route.npy --bits 4 --track --frames 1 --csv rows.csv --json"
        rows.append(psilink(words, "--codec track,differential,track-no-forecast").json["tables"]["tracking"])
    assert rows[0][1]["setting"] == rows[1][1]["setting"] != ""
    direct = Simulator().send(walk("close", 60), bits=4, track=True, feedback="none", seed=0)
    assert rows[1][0]["symbols"] == pytest.approx(direct.symbols.mean(), abs=1e-3)
    assert rows[1][2]["symbols"] != rows[1][0]["symbols"]
    with Path("rows.csv").open(encoding="utf-8-sig") as file:
        assert [row["maps"] for row in csv.DictReader(file)] == ["'=route.npy"] * 3
    assert "differential" in psilink("evaluate =route.npy --bits 4 --track --codec beam").error
    assert "--track" in psilink("evaluate --feedback ack").error


def test_a_trained_bundle_takes_the_place_of_the_shipped_one(psilink, monkeypatch):
    monkeypatch.setattr(training, "TRACKER_ROUNDS", 1)
    monkeypatch.setattr(training, "ENCODER_ROUNDS", 0)
    assert psilink("train --codec track --steps 2 --batch 2 --out mine").returncode == 0
    mine, shipped = (Simulator(x).send(walk(count=30), bits=4, track=True, seed=0) for x in (["mine"], []))
    assert mine.summary()["codecs"]["track"] > 10
    assert mine.symbols.tolist() != shipped.symbols.tolist()

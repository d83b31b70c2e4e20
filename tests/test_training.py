"""`psilink train`, and the bundles that it writes."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from psi_codecs.beam.config import BeamConfig
from psi_codecs.beam.model import BeamModel
from psi_codecs.model import ModelRequest
from psi_codecs.prompt.model import PromptModel
from psilink.lab.export import check_graph, export_graph
from psilink.lab.sources import FileSource, MixedSource
from psilink.lab.training import Trainer
from shared.errors import InputError
from shared.models.bundle import Bundle
from shared.models.catalog import SHIPPED_MODELS, Catalog
from shared.surface import Surface

SMALL = "train --scenario uniform --shape 2x3 --bits 3 --objective nmse --batch 16"


def test_training_on_a_file_makes_a_model_that_is_then_used(psilink, maps, tmp_path):
    np.save("mine.npy", maps("uniform", 400, (2, 3), 3))
    assert psilink("train mine.npy --bits 3 --steps 250 --out model").returncode == 0
    manifest = Bundle.open(tmp_path / "model").manifest
    assert manifest.command == "psilink train mine.npy --bits 3 --steps 250 --out model"
    assert sorted(manifest.sha256) == ["decoder.onnx", "encoder.safetensors"]
    result = psilink("simulate mine.npy --bits 3 --model model --rate 1 --json").json
    assert result["codecs"] == {"prompt": 400}
    assert result["gain_loss_db"] < 4
    assert "already holds a model" in psilink("train mine.npy --bits 3 --steps 250 --out model").error


def test_a_run_resumed_after_ctrl_c_ends_as_an_unbroken_one(psilink, tmp_path):
    words = f"{SMALL} --steps 300 --out".split()
    process = subprocess.Popen([sys.executable, "-m", "psilink", *words, "broken"], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not (tmp_path / "broken/checkpoint.safetensors").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert "repeat the command to resume" in process.communicate()[1]
    assert process.returncode == 130
    assert "other settings (seed)" in psilink(*words, "broken --seed 1").error
    assert "resuming at step" in psilink(*words, "broken").stderr
    psilink(*words, "whole")
    assert Bundle.open(tmp_path / "broken").digest == Bundle.open(tmp_path / "whole").digest


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--device abacus", "abacus"),
        ("--codec morse", "morse"),
        ("--variant x", "no-prompt"),
        ("--variant prompted-decoder", "never sent the prompt"),
        ("--rate 2", "stop at 1"),
        ("--snr 20 10", "SNR"),
        ("--codec gapscn --cr 1/3", "1/8"),
    ],
)
def test_bad_training_options(psilink, words, cause):
    assert cause in psilink(SMALL, "--out model", words).error


def test_validation_maps_are_never_trained_on(maps):
    source, rng = (FileSource(maps("uniform", 30).repeat(2, axis=0), Surface(16, 16, 4)), np.random.default_rng(0))
    trained = {each.tobytes() for each in source.batch(2000, rng)[0]}
    held_out = {each.tobytes() for states, _ in source.validation(20, rng) for each in states}
    assert (len(trained), len(held_out), trained & held_out) == (27, 3, set())


def test_export_notices_a_graph_that_differs_from_torch():
    codec = PromptModel(PromptModel.configure(ModelRequest(Surface(2, 2, 2)))).eval()
    graph = next(codec.graphs())
    content = export_graph(codec, graph)
    codec.decoder.head.bias.data += 0.1
    with pytest.raises(RuntimeError, match="differs from torch"):
        check_graph(codec, graph, content)


def test_the_beam_codec_learns_to_forecast_and_exports():
    torch.manual_seed(0)
    codec = BeamModel(BeamConfig(tiers=BeamConfig().tiers[:3], forecasts_failure=True))
    trainer = Trainer(codec, MixedSource(), codec.recipe(ModelRequest())._replace(steps=25, batch=4), 0)
    before = trainer.validate()["forecast_error_percent"]
    assert list(trainer.steps())[-1] == 25
    assert trainer.validate()["forecast_error_percent"] < before
    assert b"/psi_codecs/" not in export_graph(codec.eval(), next(codec.graphs()))


def test_shipped_bundles_are_small_and_hold_no_paths():
    files = [path for path in SHIPPED_MODELS.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 6e6
    assert not any(b"/psi_codecs" in path.read_bytes() for path in files)
    assert [bundle.label for bundle in Catalog().bundles] == ["beam", "packed", "prompt-16x16", "prompt-4x4", "track"]


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "decoder.onnx").write_bytes(b"cut short"), "damaged or altered"),
        (lambda folder: (folder / "encoder.safetensors").unlink(), "cannot read"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "not a manifest"),
        (lambda folder: edit_manifest(folder, version=2), "version"),
        (lambda folder: edit_manifest(folder, decoders=[{"file": "../x.onnx"}]), "decoders"),
        (shutil.rmtree, "not a model bundle"),
    ],
)
def test_a_damaged_bundle_is_refused(tmp_path, damage, cause):
    folder = shutil.copytree(SHIPPED_MODELS / "prompt-4x4", tmp_path / "model")
    damage(folder)
    with pytest.raises(InputError, match=cause):
        Catalog([folder])


@pytest.mark.parametrize(
    ("model", "changes", "cause"),
    [
        ("packed", {"decoders": [{"file": "decoder.onnx", "min_symbols": 500}]}, "min_symbols"),
        ("packed", {"scope": {"max_rate": 0}}, "max_rate"),
        ("packed", {"scope": {"shape": [0, 4]}}, "elements"),
        ("packed", {"decoders": [{"file": "designs.npz"}]}, "cannot be loaded"),
        ("beam", {"config": {"tiers": []}}, "does not describe"),
        ("prompt-4x4", {"scope": {}}, "does not fit its manifest"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(psilink, tmp_path, model, changes, cause):
    edit_manifest(shutil.copytree(SHIPPED_MODELS / model, tmp_path / "model"), **changes)
    np.save("a.npy", np.eye(4, dtype=np.uint8))
    assert cause in psilink("simulate a.npy --model model --symbols 8").error


def test_an_encoder_is_not_loaded_for_more_than_it_can_carry(tmp_path):
    edit_manifest(shutil.copytree(SHIPPED_MODELS / "prompt-4x4", tmp_path / "model"), scope={})
    with pytest.raises(InputError, match="more than its model can carry"):
        PromptModel.load_encoder(Bundle.open(tmp_path / "model"))


def test_the_shipped_prompt_model_carries_a_beam_in_twelve_symbols(simulator, maps):
    assert simulator.send(maps(count=300), bits=4, codec="prompt", symbols=12, seed=0).gain_loss_db < 5.5

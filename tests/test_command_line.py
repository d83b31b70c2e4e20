import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from psilink.testbed import free_ports


@pytest.fixture
def saved(psilink, maps):
    np.save("maps.npy", maps(count=300))
    np.save("few.npy", maps(count=3))


@pytest.mark.parametrize("options", ["--codec prompt --rate 0.2", "--channel rician --seed 3"])
def test_send_and_simulate_give_the_same_result(psilink, saved, ports, options):
    sent = psilink(f"send maps.npy --bits 4 --bs 127.0.0.1:{ports.bs} --json --out sent.npy", options).json
    simulated = psilink("simulate maps.npy --bits 4 --json --out simulated.npy", options).json
    for name in ("maps", "symbols", "gain_loss_db", "nmse_db", "codecs", "resent_maps"):
        assert sent[name] == simulated[name]
    applied = np.load("sent.npy")
    assert (applied.dtype, applied.shape) == (np.uint8, (300, 16, 16))
    assert (applied == np.load("simulated.npy")).all()
    cosines = np.cos((applied.astype(float) - np.load("maps.npy")) * np.pi / 8).mean(axis=(1, 2))
    assert sent["gain_loss_db"] == pytest.approx(-10 * np.log10((cosines.clip(0) ** 2).mean()))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.npy", "missing.npy"),
        ("few.npy", "--bits"),
        ("few.npy --bits 2", "states 0 to 3"),
        ("few.npy --bits 9", "bits must be"),
        ("few.npy --bits 4 --shape 4x4", "wrong shape"),
        ("few.npy --bits 4 --rate 9", "rate must be"),
        ("few.npy --bits 4 --rate nan", "rate must be"),
        ("few.npy --bits 4 --rate fast", "--rate"),
        ("few.npy --bits 4 --symbols 2049", "takes 1 to 2048"),
        ("few.npy --bits 4 --feedback some", "states, ack, none"),
        ("few.npy --bits 4 --codec prompt --symbols 257", "takes 1 to 256"),
        ("few.npy --bits 4 --rate 1 --symbols 5", "only one of"),
        ("few.npy --bits 4 --max-loss 0", "max loss"),
        ("few.npy --bits 4 --snr 99", "SNR"),
        ("few.npy --bits 4 --channel foggy", "foggy"),
        ("few.npy --bits 4 --codec morse", "morse"),
        ("few.npy --bits 4 --out few.npy", "input file"),
        ("few.npy --bits 4 --out nowhere/x.npy", "nowhere"),
        ("few.npy --bits 4 --plot x.doc", "x.doc"),
    ],
)
def test_bad_input_exits_2_with_one_line(psilink, saved, words, cause):
    assert cause in psilink("simulate", words).error


def test_a_missed_target_warns_and_exits_3_with_the_result_kept(psilink, saved):
    outcome = psilink("simulate few.npy --bits 4 --snr -20 --max-loss 0.1 --json --out best.npy")
    assert (outcome.returncode, outcome.json["target_missed_maps"]) == (3, 3)
    assert "warning: 3 of 3 maps" in outcome.stderr
    assert np.load("best.npy").shape == (3, 16, 16)


def test_no_base_station_is_one_line(psilink, saved):
    outcome = psilink(f"send few.npy --bits 4 --bs 127.0.0.1:{free_ports(1)[0]}")
    assert outcome.returncode == 1
    assert "0 of 3 maps" in outcome.stderr


def test_generate_is_seeded(psilink):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        psilink(f"generate los --count 5 --shape 3x7 --bits 2 --seed {seed} --out {name}.npy")
    a, b, c = (np.load(f"{name}.npy") for name in "abc")
    assert (a.shape, a.max()) == ((5, 3, 7), 3)
    assert (a == b).all()
    assert (a != c).any()


def test_demo_runs_in_a_folder_that_has_its_own_shared_package(psilink, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/__init__.py").write_text("raise SystemExit('the wrong package')")
    outcome = psilink("demo")
    assert outcome.returncode == 0
    assert all(codec in outcome.stdout for codec in ("auto", "beam", "packed", "prompt"))
    assert imread("psilink-demo.png").std() > 0.1


def test_bench_times_psilink_beside_its_baselines(psilink, ports):
    report = psilink(
        f"bench --frames 50 --json --rate-hz 200 --plot load.png --irs 127.0.0.1:{ports.irs} --bs 127.0.0.1:{ports.bs}"
    ).json
    stages = {"decoder", "irs_round_trip", "whole_path", "decoder_paper_onnx", "decoder_paper_torch", "echo_stream"}
    assert stages <= report["timings"].keys()
    assert all(0 < each["p50_us"] <= each["p99_us"] <= each["max_us"] for each in report["timings"].values())
    assert {"tracking_step", "tracked_path"} <= report["timings"].keys()
    assert report["ratio_ranges"].keys() == report["ratios"].keys()
    assert all(0 < low <= high for low, high in report["ratio_ranges"].values())
    assert report["irs"]["peak_memory_mib"] > 10
    assert sum(report["open_loop"]["outcomes"].values()) == 50
    assert imread("load.png").std() > 0.05


def test_an_irs_loads_no_library_that_only_other_commands_need():
    command = [sys.executable, "-X", "importtime", "-m", "psilink", "irs", "--memory-budget-mib", "1"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.split()[-1] for line in lines}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "typer", "pydantic", "scipy", "numba"}


def test_the_client_and_the_irs_load_neither_torch_nor_numba():
    modules = "psilink.client, psilink.cli.commands, psilink.digital, irs_decoder.service"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

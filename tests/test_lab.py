"""`psilink evaluate`, its baselines, and the GAPSCN family."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from distributed import LocalCluster

from psilink import Simulator
from psilink.lab.baselines.bound import shannon_bound
from psilink.lab.baselines.modem import Modem
from psilink.lab.baselines.registry import series_name
from psilink.lab.evaluate.channels import Channels, user_powers
from psilink.lab.evaluate.map_sets import GeneratedMaps, StoredMaps
from psilink.lab.evaluate.statistics import mean_estimate, symbols_needed
from psilink.lab.evaluate.trial import Sweep, Trial
from psilink.lab.jobs import run_jobs
from psilink.lab.results import Estimate, Point, Results
from shared.errors import InputError
from shared.link.channel import LinkModel, random_draw
from shared.link.frames import StreamSettings
from shared.maps.scenarios import gaussian
from shared.models.bundle import Bundle
from shared.surface import Surface

ROOT = Path(__file__).parent.parent
SURFACE = Surface(8, 8, 3)


def trial(scheme, symbols, scenario="los", link=None, **sweep):
    maps = GeneratedMaps(scenario, 20, SURFACE)
    return Trial(Sweep(maps, frames=40, **sweep), scheme, StreamSettings(SURFACE, symbols, link or LinkModel()))()


def point(series="a", symbols=8, seed=0, **scores):
    values = {name: Estimate(value=value) for name, value in scores.items()}
    return Point.on_link(
        LinkModel(), SURFACE, series=series, maps="m", symbols=symbols, believed_snr_db=15, seed=seed, scores=values
    )


def test_evaluate_agrees_with_simulate(simulator, maps):
    states = maps(shape=(8, 8), bits=3)
    (measured,) = Trial(
        Sweep(StoredMaps("m", states, SURFACE), frames=1), "beam", StreamSettings(SURFACE, 26, LinkModel())
    )()
    simulated = simulator.send(states, bits=3, codec="beam", symbols=26, seed=0)
    assert measured.scores["gain_loss_db"].value == pytest.approx(simulated.gain_loss_db, abs=1e-3)
    assert measured.scores["nmse_db"].value == pytest.approx(simulated.nmse_db, abs=1e-3)
    assert measured.scores["state_error_rate"].value == pytest.approx((simulated.states != states).mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("scheme", "symbols"),
    [
        ("codebook", 24),
        ("beam-list", 24),
        ("kronecker", 32),
        ("low-rank", 60),
        ("per-element", 130),
        ("analog", 128),
        ("beam-fixed-rule", 26),
        ("beam-no-gates", 26),
        ("beam-no-prompt", 26),
    ],
)
def test_every_baseline_carries_one_beam_at_unit_power(scheme, symbols):
    (measured,) = trial(scheme, symbols)
    assert measured.scores["gain_loss_db"].value < 0.8
    assert measured.scores["power"].value == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("code", "bits"), [("polar", 40), ("ldpc", 200), ("ldpc", 10), ("uncoded", 9)])
def test_modems_work_above_capacity_and_fail_below_it(code, bits):
    modem, rng = Modem(code, 2, bits, bits + 21), np.random.default_rng(0)
    payload = rng.integers(2, size=(30, bits), dtype=np.uint8)
    for snr_db, works in ((20, True), (-10, False)):
        draw = random_draw([LinkModel(snr_db, "awgn")] * 30, modem.symbols, rng)
        assert (modem.receive(draw.receive(modem.transmit(payload)), draw.reliability) == payload).all() == works


def test_tuning_finds_the_finest_quantiser_that_a_generous_link_carries():
    (measured,) = trial("codebook", 60)
    assert measured.setting.startswith("1 beam in 20 bits")
    assert measured.scores["gain_loss_db"].value < 0.15


def test_a_digital_scheme_falls_off_a_cliff_when_the_snr_is_worse_than_believed():
    known, worse = trial("beam-list", 30, "multipath", snr_errors_db=(0, -12))
    assert (worse.snr_db, worse.believed_snr_db, worse.setting) == (3, 15, known.setting)
    assert worse.scores["gain_loss_db"].value > known.scores["gain_loss_db"].value + 1.5


@pytest.mark.parametrize(
    ("link", "nmse_db"), [(LinkModel(20, "awgn"), -17.6), (LinkModel(15), -14.1), (LinkModel(10), -11.9)]
)
def test_the_shannon_bound(link, nmse_db):
    assert shannon_bound(Surface(4, 4, 8), 8, link)["nmse_db"] == pytest.approx(nmse_db, abs=0.1)


class Honest:
    def encode(self, states, setup):
        self.kept = states
        return np.ones((len(states), setup.symbols))

    def decode(self, received, reliability, setup):
        return getattr(self, "kept", np.zeros((len(received), *setup.surface.shape)))


class Loud(Honest):
    def encode(self, states, setup):
        return 1.2 * super().encode(states, setup)


class Long(Honest):
    def encode(self, states, setup):
        return np.ones((len(states), setup.symbols + 1))


def test_nothing_passes_beside_the_link_and_no_codec_shouts_or_overruns():
    assert trial("test_lab:Honest", 50)[0].scores["gain_loss_db"].value > 10
    for name, cause in (("Loud", "mean power of 1.44"), ("Long", "must send"), ("Missing", "cannot load")):
        with pytest.raises(InputError, match=cause):
            trial(f"test_lab:{name}", 50)


def test_equation_one():
    rng = np.random.default_rng(0)
    channels = Channels.generate(6, SURFACE, 4, 2, rng)
    best = channels.best_maps(SURFACE)
    tuned, shuffled = (
        user_powers(channels.effective(SURFACE.reflections(x))) for x in (best, rng.permuted(best, axis=1))
    )
    assert tuned.sum() > 5 * shuffled.sum()

    to_surface, to_users, direct = (
        gaussian(rng, 1, 4, *SURFACE.shape),
        gaussian(rng, 1, 2, *SURFACE.shape),
        gaussian(rng, 1, 2, 4),
    )
    phi = np.diag(np.exp(1j * SURFACE.phases_rad(best[0].ravel())))
    by_hand = to_users.reshape(2, -1) @ phi @ to_surface.reshape(4, -1).T + direct[0]
    effective = Channels.of_hops(to_surface, to_users, direct).effective(SURFACE.reflections(best[:1]))
    np.testing.assert_allclose(effective[0, ..., 0], by_hand, atol=1e-4)


def test_intervals_and_symbols_needed():
    covered = [
        (each := mean_estimate(values)).low < 5 < each.high
        for values in np.random.default_rng(0).normal(5, 1, (400, 2, 60))
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
    curve = [point(symbols=10, gain_loss_db=3), point(symbols=40, gain_loss_db=1)]
    assert [symbols_needed(curve, "gain_loss_db", target)[0]["symbols"] for target in (2, 0.5)] == [20, None]


def test_the_command_with_a_users_codec_gives_the_same_numbers_on_dask(psilink):
    own = f"{ROOT}/examples/own_codec.py:EveryOtherRow"
    sweep = f"evaluate --scenario mimo --shape 8x8 --count 10 --frames 20 --symbols 26,64 --codec beam,{own}"
    assert "symbols needed" in psilink(sweep, "--workers 2 --out local.json --csv local.csv --plot local.png").stdout
    local = Results.read(Path("local.json")).points
    assert len(local) == len(list(csv.DictReader(Path("local.csv").read_text("utf-8-sig").splitlines()))) == 4
    assert all(
        each.scores["power_loss_db"].value > 0 and each.scores["spectral_efficiency"].value > 0 for each in local
    )
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        processes=False,
    ) as cluster:
        psilink(sweep, "--out dask.json --scheduler", cluster.scheduler_address)
    assert Results.read(Path("dask.json")).points == local
    assert psilink("plot local.json --y power_loss_db --out again.svg").returncode == 0
    assert sorted(path.name for path in Path().iterdir()) == [
        "again.svg",
        "dask.json",
        "local.csv",
        "local.json",
        "local.png",
    ]


@dataclass
class Job:
    identity: str
    fails: bool = False

    def __call__(self):
        if self.fails:
            raise InputError("interrupted")
        return [point(self.identity)]


def test_a_sweep_resumes_where_it_stopped(tmp_path):
    with pytest.raises(InputError):
        run_jobs([Job("a"), Job("b", fails=True)], tmp_path, 1, None, int)
    assert run_jobs([Job("a", fails=True), Job("b")], tmp_path, 1, None, int) == [[point("a")], [point("b")]]


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    Results(points=[point("=1+1", nmse_db=-3)]).write_csv(tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (row["series"], row["nmse_db"]) == ("'=1+1", "-3.0")


def test_committed_results_open():
    files = list((ROOT / "results").rglob("*.json"))
    assert files
    assert all(each.points or each.tables["tracking"] for each in map(Results.read, files))


def test_training_goes_on_from_a_bundle_whose_long_frames_decode_as_before(psilink, maps):
    psilink("train --shape 8x8 --steps 3 --batch 4 --out first")
    for earlier, later in (("first", "second"), ("second", "third")):
        psilink(f"train --shape 8x8 --start-from {earlier} --steps 1 --batch 4 --learning-rate 1e-9 --out {later}")
    link = {"bits": 4, "symbols": 32, "channel": "awgn", "snr_db": 60}
    first, *others = (Simulator([x]).send(maps(shape=(8, 8)), **link).states for x in ("first", "second", "third"))
    assert (np.array(others) == first).mean() > 0.99
    stages = Bundle.open(Path("third")).manifest.training["earlier_stages"]
    assert [(stage["steps"], stage["command"].split()[-1]) for stage in stages] == [(3, "first"), (1, "second")]
    assert ", 20 maps" in series_name("prompt", Simulator(["third"]).codecs.own)
    assert "other settings: surface" in psilink("train --shape 8x6 --start-from first --out no").error
    assert "only a prompt model" in psilink("train --codec beam --start-from first --out no").error


def test_behind_the_blind_receiver_the_decoder_is_not_told_the_snr(psilink, maps):
    psilink("train --shape 2x2 --bits 2 --receiver blind --steps 2 --batch 4 --out model")
    read = {name for node in onnx.load("model/decoder.onnx").graph.node for name in node.input}
    assert ("padded_received" in read, "padded_reliability" in read) == (True, False)
    np.save("maps.npy", maps("uniform", 5, (2, 2), 2))
    assert psilink("simulate maps.npy --bits 2 --model model --receiver blind --rate 1 --json").json["codecs"] == {
        "prompt": 5
    }


@pytest.mark.parametrize("name", ["gapscn", "s-gapscn", "pscdn", "attention-csinet", "saldr"])
def test_the_gapscn_family_trains_exports_and_runs_as_a_codec(psilink, maps, name):
    np.save("maps.npy", maps("uniform", 50, (2, 4), 2))
    psilink(
        f"train --codec {name} --cr 1/2 --scenario uniform --shape 2x4 --bits 2",
        "--steps 80 --learning-rate 0.02 --out model",
    )
    result = psilink("simulate maps.npy --bits 2 --model model --symbols 8 --channel awgn --json").json
    assert result["codecs"] == {name: 50}
    assert result["gain_loss_db"] < 10  # a blind guess loses 13 dB
    assert "takes 8 symbols" in psilink("simulate maps.npy --bits 2 --model model --symbols 9").error

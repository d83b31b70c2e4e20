"""The burst format and its receiver, with channels made here; and symbols for a PHY of the user's own."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import board_of, eventually, http_call, ideal_phases, walk
from hypothesis import given
from hypothesis import strategies as st

import psilink as api
from psilink import InputError
from psilink.radio.loaded import loaded_once
from psilink.testbed import free_ports, node
from shared import scores
from shared.boards.carrier import carrier_of
from shared.link.frames import irs_settings
from shared.radio import word_code
from shared.radio.burst import AMPLITUDE, burst_samples
from shared.radio.header import LEAST_CONFIDENCES, Header, HeaderFormat
from shared.radio.pulses import pulse_of
from shared.radio.receiver import BurstReceiver
from shared.radio.sockets import checked_address
from shared.surface import Surface

SURFACE, NAMES, PULSE = Surface(16, 16, 4), {"b": "beam", "t": "track", "p": "packed"}, pulse_of(4)
STREAM = {"shape": (16, 16), "bits": 4}


def noise(rng, count, snr_db):
    return (AMPLITUDE * 10 ** (-snr_db / 20) * rng.standard_normal(2 * count).view(complex) / 2**0.5).astype("c8")


def burst(rng, symbols=40, surface=SURFACE, names=NAMES, pulse=PULSE):
    """Its samples, and its payload."""
    payload = rng.standard_normal(symbols).view(complex) / 2**0.5
    header = Header(
        next(iter(names)), irs_settings(surface, symbols, 15.0, "gain", "counts"), 0.5, 0, 0, rng.integers(16)
    )
    return burst_samples(HeaderFormat(surface, names).write(header), payload, pulse), payload


def heard(*pieces, pulse=PULSE):
    receiver = BurstReceiver(HeaderFormat(SURFACE, NAMES), pulse)
    return [*itertools.chain.from_iterable(map(receiver.push, pieces)), *receiver.finish()]


def loss_db(requested, states, surface=SURFACE):
    return scores.gain_loss_db(scores.gains(requested, np.array(states), surface))


def test_the_word_code_has_distance_12_and_mends_five_errors():
    words = np.array([word_code.encode_word(word, "key") for word in range(1 << 14)]).view("f4") > 0
    assert np.sort((words != words[0]).sum(axis=1))[:2].tolist() == [0, 12]
    symbols = word_code.encode_word(12345, "key").copy()
    symbols.view("f4")[[1, 9, 18, 27, 39]] *= -0.1
    assert word_code.decode_word(symbols, 0.2, "key") == (12345, True)
    assert not word_code.decode_word(word_code.encode_word(12345, "another key"), 0.2, "key")[1]


def test_the_pulse_is_free_of_interference_and_keeps_to_its_band():
    both = np.convolve(PULSE.taps, PULSE.taps).real[::4]
    assert (both.max(), (both**2).sum()) == pytest.approx((1, 1), abs=1e-3)
    powers = np.abs(np.fft.fft(PULSE.taps, 4096)) ** 2
    assert powers[np.abs(np.fft.fftfreq(4096, 1 / 4)) > 0.8].sum() < 1e-3 * powers.sum()


BOARD = board_of([0, 110, 235])


@given(
    st.sampled_from([SURFACE, *(carrier_of(BOARD, bits, x) for bits in (1, 2, 4, 8) for x in (True, False))]),
    st.lists(
        st.tuples(
            st.sampled_from("btp"),
            st.sampled_from([0, 6, 40, 41, 126, 128, 8191, 8192, 524_288]),
            st.sampled_from(LEAST_CONFIDENCES),
            st.sampled_from([0, 1, 1, 1, 31, 32, 4000]),
            st.sampled_from([0, 0, 1, 543]),
        ),
        max_size=8,
    ),
    st.tuples(st.integers(-20, 60), st.sampled_from(["gain", "nmse"]), st.sampled_from(["counts", "free"])),
)
def test_a_tracked_stream_s_headers_read_as_they_were_written(carrier, frames, link):
    (sender, receiver), step = (HeaderFormat(carrier.board or carrier, NAMES) for _ in range(2)), 1
    for codec, symbols, confidence, advance, kind in frames:
        step += advance
        header = Header(codec, irs_settings(carrier, symbols, *link), confidence, step, kind, step % 16)
        words = sender.write(header)
        assert receiver.read(lambda at, key, words=words: words[at][0] if words[at][1] == key else None) == header
        receiver.note(header)


@pytest.mark.parametrize("spacing", [2, 3, 4, 10])
def test_the_receiver_measures_each_burst_however_the_stream_is_cut(spacing):
    rng, pulse = np.random.default_rng(0), pulse_of(spacing)
    bursts = [burst(rng, symbols, pulse=pulse) for symbols in (2, 40, 126, 128, 130, 1500)]
    gains_db = [-20, 20, 0, 5, -5, 10]
    parts = [
        (x + noise(rng, len(x), 25)) * 10 ** (gain_db / 20) for (x, _), gain_db in zip(bursts, gains_db, strict=True)
    ]
    parts = [np.pad(each, (0, 4 * spacing)) for each in parts]
    stream = np.concatenate(parts)
    stream = stream * np.exp(1j + 2j * np.pi * -0.015 / spacing * np.arange(len(stream)))
    for pieces in ([stream], np.array_split(stream, 997)):
        found = heard(*pieces, pulse=pulse)
        assert [each.start_sample for each in found] == np.cumsum([0, *map(len, parts[:-1])]).tolist()
        assert [each.gain_db for each in found] == pytest.approx(gains_db, abs=0.5)
        for each, (_, payload) in zip(found, bursts, strict=True):
            assert (each.frequency_offset, each.snr_db) == (pytest.approx(-0.015, abs=1e-3), pytest.approx(24, abs=3))
            assert np.mean((each.frame.received - 2**0.5 * payload.view(float)) ** 2) < 0.02


def test_a_long_burst_follows_the_sample_clock():
    rng, fine, surface = np.random.default_rng(0), pulse_of(64), Surface(64, 64, 4)
    samples, payload = burst(rng, 20_000, surface, pulse=fine)
    times = np.arange(0, len(samples) - 1, 16 * (1 + 100e-6))  # a whole symbol late by its end
    receiver = BurstReceiver(HeaderFormat(surface, NAMES), PULSE)
    (found,) = (
        *receiver.push(4 * np.interp(times, np.arange(len(samples)), samples) + noise(rng, len(times), 20)),
        *receiver.finish(),
    )
    assert np.mean((found.frame.received - 2**0.5 * payload.view(float))[-2000:] ** 2) < 0.013


def cut_short(rng, samples):
    return samples[: rng.integers(len(samples) - 24)]  # it loses at least its last pilots


def clipped(samples, limit):
    return samples.astype("c8").view("f4").clip(-limit, limit).view("c8")


JUNK = {
    "noise": lambda rng: noise(rng, 5000, rng.uniform(-20, 20)),
    "tones": lambda rng: np.exp(1j * np.outer(rng.uniform(-1.5, 1.5, rng.integers(1, 4)), np.arange(3000))).sum(0),
    "cut off": lambda rng: np.pad(cut_short(rng, burst(rng)[0]), (0, 250)),
    "cut off by the next": lambda rng: cut_short(rng, burst(rng)[0])[:-8],
    "no start": lambda rng: np.pad(burst(rng)[0][rng.integers(20, 200) :], (20, 0)),
    "flattened": lambda rng: np.pad(0.2 * np.exp(1j * np.angle(burst(rng)[0])), 20),
    "limited": lambda rng: np.pad(4 * clipped(burst(rng)[0], 0.05), 20),
    "another surface": lambda rng: burst(rng, surface=Surface(*rng.integers(2, 16, 2).tolist(), 4))[0],
    "another model": lambda rng: burst(rng, names={f"b{rng.integers(10**6)}": "beam", "t": "track"})[0],
}


@pytest.mark.parametrize("kind", JUNK)
def test_junk_gives_no_frame(kind):
    rng = np.random.default_rng(1)
    stream = np.concatenate([JUNK[kind](rng) for _ in range(200)])
    assert not heard(stream + noise(rng, len(stream), 15))


@pytest.mark.parametrize("limit", [0.02, 0.1, 0.2, 0.3])
def test_a_burst_that_a_converter_clipped_gives_no_frame_and_one_that_it_rounded_does(limit):
    rng = np.random.default_rng(1)
    stream = np.concatenate([burst(rng)[0] for _ in range(100)])
    stream += noise(rng, len(stream), 15)
    assert not heard(clipped(stream, limit))
    assert len(heard(np.round(stream * 5 / limit))) >= 97


def test_absurd_samples_give_no_frame_and_spoil_no_later_one():
    rng = np.random.default_rng(1)
    assert (
        len(heard(np.full(999, 3e38 + 3e38j), np.zeros(50), noise(rng, 9999, -700), np.zeros(50), burst(rng)[0])) == 1
    )


@pytest.mark.parametrize(
    ("written", "read"), [("a.cf32", "a.cf32"), ("a.sigmf-data", "a.sigmf-meta"), ("a.sigmf", "a.sigmf")]
)
def test_maps_go_to_a_file_of_samples_and_back(psilink, maps, written, read):
    np.save("maps.npy", states := maps("twohop", 40))
    spacing = "--samples-per-symbol 6" * written.endswith("sigmf")
    made = psilink(f"modulate maps.npy {written} --bits 4 --sample-rate 1e6 --json", spacing).json
    assert made["burst_iq_symbols"] < 3 * made["payload_iq_symbols"]
    assert psilink(f"demodulate {read} back.npy --shape 16x16 --bits 4 --json").json["map_indices"] == list(range(40))
    assert loss_db(states, np.load("back.npy")) < 0.9
    assert "no sound burst" in psilink(f"demodulate {read} other.npy --shape 16x16 --bits 3").error
    assert not Path("other.npy").exists()


@pytest.mark.parametrize(
    ("options", "scenario"),
    [
        ("--snr 7", "uniform"),
        ("--codec prompt --rate 0.5", "los"),
        ("--symbols 53", "los"),
        ("--objective nmse --rate 4", "uniform"),
        ("--track --common-phase free", "walk"),
        ("--track --symbols 5", "walk"),
    ],
)
def test_a_header_carries_all_that_the_decoder_needs(psilink, maps, options, scenario):
    np.save("maps.npy", states := walk(count=120) if scenario == "walk" else maps(scenario, 8))
    psilink("modulate maps.npy a.cf32 --bits 4", options)
    psilink("demodulate a.cf32 back.npy --shape 16x16 --bits 4")
    common_phase = "free" if "free" in options else "counts"
    assert scores.gain_loss_db(scores.gains(states, np.load("back.npy"), SURFACE, common_phase)) < 1


def test_a_missed_burst_is_counted_and_a_track_goes_on(psilink):
    np.save("maps.npy", states := walk(count=100))
    psilink("modulate maps.npy a.cf32 --bits 4 --track")
    starts = psilink("demodulate a.cf32 back.npy --shape 16x16 --bits 4 --json").json["start_samples"]
    samples = np.fromfile("a.cf32", "c8")
    samples[starts[40] : starts[43]] = 0
    samples.tofile("a.cf32")
    report = psilink("demodulate a.cf32 back.npy --shape 16x16 --bits 4 --json").json
    assert (report["missed_maps"], report["map_indices"]) == (3, [*range(40), *range(43, 100)])
    assert loss_db(states[report["map_indices"]], np.load("back.npy")) < 1


def test_a_recording_of_whole_numbers_from_another_program(psilink, maps):
    np.save("maps.npy", maps(count=5))
    psilink("modulate maps.npy a.cf32 --bits 4")
    (2000 * np.fromfile("a.cf32", "f4")).astype("<i2").tofile("b.sigmf-data")
    meta = {"global": {"core:datatype": "ci16_le", "core:version": "1.0.0"}, "captures": [], "annotations": []}
    Path("b.sigmf-meta").write_text(json.dumps(meta))
    assert psilink("demodulate b.sigmf-meta back.npy --shape 16x16 --bits 4 --json").json["maps"] == 5


def test_a_bad_recording_gets_a_clear_error(psilink, maps):
    np.save("maps.npy", maps(count=5))
    for name in ("a.cf32", "a.sigmf-meta"):
        psilink("modulate maps.npy --bits 4", name)
    content = Path("a.cf32").read_bytes()
    cases = {
        "short.cf32": (content[:-3], "cut short"),
        "nan.cf32": (content[:800] + np.complex64("nan").tobytes(), "sample 100 is NaN"),
        "empty.cf32": (b"", "empty"),
        "half.cf32": (content[: 8 * 220], "1 damaged"),
        "a.sigmf-data": (content[:800], "cut short"),
        "text.sigmf-meta": (b"{", "text.sigmf-meta"),
        "b.wav": (content, "raw complex float32"),
    }
    for name, (content, message) in cases.items():
        Path(name).write_bytes(content)
        assert message in psilink(f"demodulate {name} back.npy --shape 16x16 --bits 4").error
    assert "--shape and --bits" in psilink("demodulate a.cf32 back.npy").error
    assert ".cf32" in psilink("modulate maps.npy a.npy --bits 4").error
    assert "2 to 64" in psilink("modulate maps.npy b.cf32 --bits 4 --samples-per-symbol 1").error


@pytest.mark.parametrize("board", [None, BOARD, board_of([0, 180])], ids=["ideal", "phases", "ranks"])
def test_encode_and_decode_carry_maps_over_any_phy(maps, board):
    surface, rng = board or SURFACE, np.random.default_rng(0)
    states, stream = (board.nearest_states(ideal_phases(board)), {"board": board}) if board else (maps(), STREAM)
    frames, made = api.encode(states, board=board, bits=surface.bits), []
    for symbols, header in frames:
        assert (symbols.dtype, len(header) % 14) == (np.complex64, 0)
        fading = rng.standard_normal(2 * len(symbols)).view(complex) / 2**0.5
        received, total = fading * symbols + noise(rng, len(symbols), 15) / AMPLITUDE, np.abs(fading) ** 2 + 10**-1.5
        made.append(api.decode(fading.conj() * received / total, np.abs(fading) ** 2 / total, header, **stream))
    assert np.mean(np.abs(np.concatenate([each.symbols for each in frames])) ** 2) == pytest.approx(1, abs=0.05)
    assert all(each.is_sure for each in made)
    assert loss_db(states, [each.states for each in made], surface) < 1.05


def test_decode_is_unsure_of_noise_and_needs_no_torch(maps):
    ((symbols, header),) = api.encode(maps(count=1), bits=4)
    junk = noise(np.random.default_rng(0), len(symbols), -6)
    assert not api.decode(junk, 0.97, header, **STREAM).is_sure
    code = f"import sys, psilink; psilink.decode({symbols.tolist()}, 0.97, {header.tolist()}, **{STREAM})"
    assert subprocess.run([sys.executable, "-c", code + "; sys.exit('torch' in sys.modules)"]).returncode == 0
    for arguments, message in (
        ((symbols[:-1], 1, header), "names .* symbols"),
        ((symbols * np.nan, 1, header), "NaN"),
        ((symbols, 2, header), "from 0 to 1"),
        ((symbols, 1, header[:-1]), "cut short"),
        ((symbols, 1, header + 1), "0 or 1"),
    ):
        with pytest.raises(InputError, match=message):
            api.decode(*arguments, **STREAM)


def test_an_encoder_and_a_decoder_keep_a_track():
    encoder, decoder, states = api.Encoder(bits=4, track=True), api.Decoder(**STREAM), walk(count=100)
    frames = [encoder.encode(each)[0] for each in states]
    assert np.median([len(each.header) for each in frames]) == 14
    assert loss_db(states, [decoder.decode(0.97 * x.symbols, 0.97, x.header).states for x in frames]) < 1
    assert not api.decode(frames[50].symbols, 0.97, frames[50].header, **STREAM).is_sure


def test_the_sionna_example():
    printed = subprocess.check_output(
        [sys.executable, Path(__file__).parents[1] / "examples/sionna_ofdm.py"], text=True
    )
    assert float(printed.split()[-2]) < 0.6


@pytest.mark.parametrize("address", ["tcp://0.0.0.0:5555", "tcp://*:5555", "192.0.2.1:5555"])
def test_samples_stay_on_loopback_unless_that_is_waived(address):
    with pytest.raises(InputError, match="--insecure"):
        checked_address(address, False)
    assert checked_address(address, True).endswith(":5555")
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        checked_address(address.removesuffix(":5555"), True)


def test_a_node_on_a_radio_refuses_one_that_is_not_and_a_surface_that_it_does_not_know(maps):
    ports = free_ports(6)
    with node("irs", ports[2:], "--radio", f"127.0.0.1:{ports[4]}") as irs:
        assert irs.process.wait(60) == 2
    with (
        node("irs", ports[2:], "--radio", f"127.0.0.1:{ports[4]}", "--surface=virtual:16x16:4"),
        node("bs", ports, "--irs", f"127.0.0.1:{ports[2]}"),
    ):
        eventually(lambda: "give --radio to both" in str(http_call(ports[1], "/readyz")[1]))


def test_encoders_share_their_models_but_not_their_streams():
    first, second, states = api.Encoder(bits=4, track=True), api.Encoder(bits=4, track=True), walk(count=12)
    for each in states:
        (one,), (other,) = first.encode(each), second.encode(each)
        assert np.array_equal(one.symbols, other.symbols)


def test_models_are_loaded_again_only_once_one_is_replaced(tmp_path):
    loads, manifest = [], tmp_path / "manifest.json"

    def load(*given):
        loads.append(manifest.read_text())

    for content in ("old", "old", "new"):
        manifest.write_text(content)
        loaded_once(load, [tmp_path], [])
    assert loads == ["old", "new"]


def test_a_codec_is_made_again_once_its_checkpoint_changes(tmp_path):
    loads, checkpoint = [], tmp_path / "weights"

    def load(*given):
        loads.append(checkpoint.read_text())

    for content in ("old", "newer"):
        checkpoint.write_text(content)
        for _ in range(2):
            loaded_once(load, [], ["prompt", f"mine:Codec:{checkpoint}"])
    assert loads == ["old", "newer"]

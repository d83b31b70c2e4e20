"""The radio's figures: the receiver's speed and memory, junk that must not move a surface, and airtime.

python benchmarks/radio.py [MAPS.npy]    4-bit 16x16 states. Default: generated twohop maps
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np

from irs_decoder.controller import Controller
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.radio import apply_bursts
from irs_decoder.runtime import Runtime
from psi_codecs.cpu import use_threads
from psi_codecs.registry import Codecs
from psilink.hardware import describe_hardware
from psilink.lab.evaluate.map_sets import StoredMaps
from psilink.lab.evaluate.sweep import plan_trials
from psilink.lab.evaluate.trial import Sweep
from psilink.radio.encoder import Encoder
from shared.link.channel import LinkModel
from shared.maps.interpret import Reading, interpret
from shared.maps.scenarios import generate
from shared.radio.burst import AMPLITUDE, RAMP_SYMBOLS, burst_samples, burst_symbols
from shared.radio.header import HeaderFormat
from shared.radio.pulses import pulse_of
from shared.radio.receiver import CHUNK_SAMPLES, BurstReceiver
from shared.surface import Surface

SURFACE, PULSE, RNG = Surface(16, 16, 4), pulse_of(4), np.random.default_rng(0)
PERIOD_SAMPLES, JUNK_SAMPLES, ROUNDS = 10_000, 10**7, 7


def bursts_of(states: np.ndarray, bits: int = 4, **options: object) -> list[np.ndarray]:
    bursts: list[np.ndarray] = []
    Encoder(**options).send(interpret(states, Reading(bits)), lambda frame: bursts.append(burst_samples(*frame, PULSE)))
    return bursts


def noisy(samples: np.ndarray) -> np.ndarray:
    """At 15 dB, with a random phase."""
    noise = RNG.standard_normal(2 * len(samples), np.float32).view(np.complex64)
    return (samples * np.exp(6.3j * RNG.random()) + AMPLITUDE * 10**-0.75 / 2**0.5 * noise).astype(np.complex64)


def outcomes(codecs: Codecs, chunks: Iterator[np.ndarray]) -> Iterator[str]:
    receiver = BurstReceiver(HeaderFormat(SURFACE, codecs.names_by_id()), PULSE)
    return (
        answer.outcome for _, answer in apply_bursts(chunks, receiver, Controller(codecs, Runtime(), VirtualSurface()))
    )


def seconds(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def report_speed(codecs: Codecs, bursts: list[np.ndarray]) -> None:
    stream = noisy(np.concatenate([np.pad(each, (0, PERIOD_SAMPLES - len(each))) for each in bursts]))
    chunks = np.array_split(stream, len(stream) // CHUNK_SAMPLES + 1)

    def find() -> list[object]:
        receiver = BurstReceiver(HeaderFormat(SURFACE, codecs.names_by_id()), PULSE)
        return [burst for chunk in chunks for burst in receiver.push(chunk)]

    works = {
        "matched filter": lambda: [PULSE.filter(chunk) for chunk in chunks],
        "receiver": find,
        "receiver and decoder": lambda: list(outcomes(codecs, iter(chunks))),
    }
    times_s = np.median([[seconds(work) for work in works.values()] for _ in range(ROUNDS)], axis=0)
    for name, time_s in zip(works, times_s, strict=True):
        rate = len(stream) / time_s / 1e6
        print(f"{name}: {rate:.1f} million samples a second, {time_s / times_s[0]:.1f} times the filter's time")
    for repeats in (1, 10):
        tracemalloc.start()
        count = sum(1 for _ in outcomes(codecs, iter(chunks * repeats)))
        peak_mib = tracemalloc.get_traced_memory()[1] / 2**20
        print(f"{count} bursts in {repeats * len(stream):,} samples: {peak_mib:.1f} MiB at most")
        tracemalloc.stop()


def report_junk(codecs: Codecs, bursts: list[np.ndarray], foreign: list[np.ndarray]) -> None:
    def any_of(some: list[np.ndarray]) -> np.ndarray:
        return some[RNG.integers(len(some))]

    def cut_short() -> np.ndarray:
        return (whole := any_of(bursts))[: RNG.integers(len(whole) - 24)]

    def clipped(samples: np.ndarray) -> np.ndarray:
        limit = RNG.uniform(0.1, 0.5) * np.abs(samples.view(np.float32)).max()
        return samples.view(np.float32).clip(-limit, limit).view(np.complex64)

    kinds = {
        "noise": lambda: noisy(np.zeros(9999)) * 10 ** RNG.uniform(-1, 1),
        "tones": lambda: noisy(
            np.exp(1j * np.outer(RNG.uniform(-1.5, 1.5, RNG.integers(1, 4)), np.arange(9999))).sum(0)
        ),
        "clipped by a converter": lambda: clipped(noisy(any_of(bursts))),
        "cut off": lambda: noisy(np.pad(cut_short(), (0, 300))),
        "cut off by the next": lambda: noisy(cut_short()[:-8]),
        "with no start": lambda: noisy(any_of(bursts)[RNG.integers(20, 200) :]),
        "for another surface": lambda: noisy(any_of(foreign)),
        "clipped before the noise": lambda: noisy(2 * clipped(any_of(bursts))),
    }

    def pieces(make: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
        total = 0
        while total < JUNK_SAMPLES:
            total += len(piece := np.concatenate([make() for _ in range(50)]))
            yield piece

    for name, make in kinds.items():
        print(
            f"{name}: {list(outcomes(codecs, pieces(make))).count('applied')} maps applied in {JUNK_SAMPLES:,} samples"
        )


def report_airtime(states: np.ndarray) -> None:
    """The rival gets the shortest length, in steps of 8, at which it loses at most 1.1 dB, which two bits allow."""
    for channel in ("rayleigh", "awgn"):
        ours = np.mean([len(each) for each in bursts_of(states, channel=channel)]) / PULSE.samples_per_symbol
        payload = np.mean([len(each.symbols) for each in Encoder(bits=4, channel=channel).encode(states)])
        sweep, link = Sweep(StoredMaps("maps", states, SURFACE), frames=len(states)), LinkModel(channel=channel)
        trials = plan_trials(sweep, ["per-element"], range(200, 520, 8), [link], "gain")
        symbols = next(
            point.symbols for trial in trials for point in trial() if point.scores["gain_loss_db"].value <= 1.1
        )
        rival = burst_symbols(1, symbols // 2) + 2 * RAMP_SYMBOLS - 0.75
        print(f"{channel}: payload {payload:.1f} in a burst of {ours:.1f} I/Q symbols")
        print(f"  each element's bits: {symbols // 2} in {rival:.1f}, so psilink takes {ours / rival:.2f} of that")


def main(path: str | None = None) -> None:
    use_threads()
    print(describe_hardware())
    states = np.load(path) if path else generate("twohop", 140, SURFACE, RNG)
    codecs, bursts = Codecs(Runtime()), bursts_of(states)
    report_speed(codecs, bursts)
    report_junk(codecs, bursts, bursts_of(states[:, :15]) + bursts_of(states >> 1, 3))
    report_airtime(states)


if __name__ == "__main__":
    main(*sys.argv[1:])

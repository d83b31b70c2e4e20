"""Reading one burst: its timing, frequency, gain, phase and noise, then its header and its payload.

The preamble gives a first phase. Each word of the header that passes its check then joins the known symbols, from which
all is estimated again. The pilots after each block of payload keep the estimates up to date, and show that the burst
is whole.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from shared.arrays import Complexes, Floats, Integers
from shared.radio.burst import BLOCK_SYMBOLS, PILOTS, PREAMBLE
from shared.radio.pulses import PULSE_SLOPES, Pulse
from shared.radio.word_code import WORD_SYMBOLS, decode_word, encode_word

MAX_FREQUENCY_RAD = math.tau * 0.02  # a symbol
FIRST_SYMBOLS = len(PREAMBLE) + WORD_SYMBOLS
TRIED_FREQUENCIES_RAD = np.linspace(-MAX_FREQUENCY_RAD, MAX_FREQUENCY_RAD, 25)
TRIED_TURNS = np.exp(-1j * np.outer(TRIED_FREQUENCIES_RAD, np.arange(FIRST_SYMBOLS))).astype(np.complex64)
LEAST_NOISE, MOST_NOISE = 1e-4, 0.55  # beside the signal's power
WORD_TRIES, DOUBTFUL_NOISE = 2, 1.2  # a word that fails is decoded again, with the estimates that its likeliest gives
SEGMENT_BLOCKS = 4  # the channel is taken to change linearly over so many
CLOCK_ERROR = 60e-6  # the standard deviation that the two sample clocks are expected to differ by
PILOT_SLOPES = np.convolve(PILOTS, PULSE_SLOPES)[2:-2]

# A burst is refused beyond these limits. Each has a part for what the estimates miss, and a part for the noise.
OUTLIER_POWER, OUTLIER_NOISES = 0.45, 14.0  # the error in one known symbol
PILOT_MISFIT, PILOT_NOISES = 0.05, 19.0  # the errors in a block's pilots, together
GAIN_STEP, GAIN_DEVIATIONS = 0.15, 4.5  # from one block's gain to the next, in size and in phase
LEAST_PILOT_SIZE = 0.35  # beside those before, at any SNR
START_MISFIT = 0.2  # in place of PILOT_MISFIT, for as many symbols at the preamble's start
COMPRESSION, COMPRESSION_DEVIATIONS = 0.15, 4.0  # as a share of what a hard limiter does
RAIL_SAMPLES, RAIL_RATIO, RAIL_TOLERANCE = 4, 3, 0.99999  # samples at a converter's limit
CLEAN_NOISE = 1e-3  # a burst with less has not been harmed, and its own peaks may well be equal


class NeedsSamples(Exception):
    """The burst goes on beyond the samples that have arrived."""

    def __init__(self, count: int) -> None:
        self.count = count


class Node(NamedTuple):
    """The channel as some known symbols show it, less the frequency of the header."""

    place: float  # in symbols from the burst's first
    size: float
    phase_rad: float  # unwrapped
    weight: float  # the number of those symbols


class Demodulator:
    """For the burst whose first symbol peaks near `time`, in samples."""

    def __init__(self, samples: Complexes, time: float, pulse: Pulse) -> None:
        self._samples, self._pulse, self.time = samples, pulse, time
        self._drift = 0.0  # of the clock, in symbols a symbol
        self._known = PREAMBLE
        self.gain, self.frequency_rad, self.noise_power = 1 + 0j, 0.0, 1.0  # the last is beside the signal's power
        self._heard = self._read(np.arange(FIRST_SYMBOLS))
        self._acquire()

    @property
    def header_symbols(self) -> int:
        return len(self._known)

    def word(self, place: int, key: str) -> int | None:
        """As `shared.radio.header.ReadWord`. Words are asked for in order."""
        start = len(PREAMBLE) + place * WORD_SYMBOLS
        places = np.arange(start + WORD_SYMBOLS)
        if len(self._heard) != len(places):
            self._heard = self._read(places)
        for _ in range(WORD_TRIES):
            if self.noise_power > MOST_NOISE:
                break
            noise_power = self.noise_power
            symbols = self._heard[start:] * np.exp(-1j * self.frequency_rad * places[start:]) / self.gain
            word, passes = decode_word(symbols, noise_power, key)
            self._known = np.concatenate([self._known[:start], encode_word(word, key)])
            self._estimate(places)
            if passes:
                return word
            self.noise_power = min(
                self.noise_power, DOUBTFUL_NOISE * noise_power
            )  # a wrong word must not excuse itself
        return None

    def header_is_sound(self) -> bool:
        """Whether no known symbol is missing, and no amplifier has flattened them."""
        errors = np.square(np.abs(self._errors))
        usual = np.sort(errors)[len(errors) // 2] / math.log(2)  # the noise power, from the median
        is_whole = errors.max() < max(OUTLIER_POWER, OUTLIER_NOISES * usual)
        is_whole &= errors[: len(PILOTS)].sum() < START_MISFIT + PILOT_NOISES * errors[len(PREAMBLE) :].mean()
        return bool(is_whole and self.noise_power < MOST_NOISE and not self._is_compressed())

    def payload(self, count: int) -> tuple[Complexes, Floats] | None:
        """The I/Q symbols [count] after an MMSE equaliser, and their reliabilities; None if it is damaged."""
        start, span = len(self._known), SEGMENT_BLOCKS * BLOCK_SYMBOLS
        nodes = [Node((start - 1) / 2, 1.0, 0.0, start)]
        symbols, powers = np.empty(count, np.complex64), np.empty(count, np.float32)
        misfits, drift_moment, drift_weight = (
            [self.noise_power * (start - 2)],
            0.0,
            self.noise_power / 2 / CLOCK_ERROR**2,
        )
        for first in range(0, count, span):
            length = min(span, count - first)
            ends = np.minimum(np.arange(BLOCK_SYMBOLS, length + BLOCK_SYMBOLS, BLOCK_SYMBOLS), length)
            of_pilots = (ends + len(PILOTS) * np.arange(len(ends)))[:, None] + np.arange(len(PILOTS))
            places = start + np.arange(length + of_pilots.size)
            heard = self._read(places) * np.exp(-1j * self.frequency_rad * places) / self.gain
            del nodes[:-3]
            for pilots, place in zip(heard[of_pilots], (start + of_pilots.mean(axis=1)).tolist(), strict=True):
                gain = complex(np.vdot(PILOTS, pilots)) / len(PILOTS)
                errors = pilots - gain * PILOTS
                misfits.append(float(np.vdot(errors, errors).real))
                if (node := self._next_node(nodes, place, gain, misfits[-1])) is None:
                    return None
                nodes.append(node)
                # A timing error shows as the pulses' slopes. The clock's drift is a line through all such errors.
                late = (gain.conjugate() * complex(np.vdot(PILOT_SLOPES, errors))).real
                weight = abs(gain) ** 2 * float(np.vdot(PILOT_SLOPES, PILOT_SLOPES).real)
                drift_moment += place * (weight * self._drift * place - late)
                drift_weight += weight * place**2
            self._drift, start = drift_moment / drift_weight, start + len(places)
            channel = _along_line(nodes, places)
            is_payload = np.ones(len(places), bool)
            is_payload[of_pilots] = False
            symbols[first : first + length] = (heard * channel.conj())[is_payload]
            powers[first : first + length] = np.square(np.abs(channel[is_payload]))
        freedom = len(self._known) - 2 + (len(PILOTS) - 1) * (len(misfits) - 1)
        self.noise_power = max(sum(misfits) / freedom, LEAST_NOISE)
        if self.noise_power > CLEAN_NOISE and _is_clipped(self._samples[int(self.time) : int(self.time_of(start))]):
            return None
        total = powers + np.float32(self.noise_power)
        return symbols / total, powers / total

    def time_of(self, place: float) -> float:
        """Of a symbol's peak, in samples."""
        return self.time + place * (1 + self._drift) * self._pulse.samples_per_symbol

    def _read(self, places: Integers) -> Complexes:
        if (needed := int(self.time_of(places[-1])) + self._pulse.reach + 2) > len(self._samples):
            raise NeedsSamples(needed)
        return self._pulse.read(
            self._samples, self.time + places * ((1 + self._drift) * self._pulse.samples_per_symbol)
        )

    def _acquire(self) -> None:
        """The frequency at which the preamble matches best, and the first word lies nearest to QPSK."""
        turned = self._heard * TRIED_TURNS
        gains = turned[:, : len(PREAMBLE)] @ PREAMBLE.conj()
        sizes = np.abs(gains) + 1e-30
        words = (turned[:, len(PREAMBLE) :] * (gains.conj() / sizes)[:, None]).view(np.float32)
        fits = sizes + np.abs(words).sum(axis=1) * math.sqrt(0.5)
        best = int(fits.argmax())
        self.frequency_rad, size = float(TRIED_FREQUENCIES_RAD[best]), float(fits[best]) / FIRST_SYMBOLS
        self.gain = size * cmath.exp(1j * cmath.phase(gains[best]))
        power = float(np.vdot(self._heard, self._heard).real) / FIRST_SYMBOLS
        self.noise_power = max(power / size**2 - 1, LEAST_NOISE)

    def _estimate(self, places: Integers) -> None:
        """A Gauss-Newton step on the timing, and then one on the frequency, from the known symbols."""
        known, slopes = self._known, np.convolve(self._known, PULSE_SLOPES)[2:-2]
        turns = np.exp(-1j * self.frequency_rad * places)
        steady = self._heard * turns
        late = (np.vdot(slopes, steady) * len(known) / np.vdot(known, steady)).real / np.vdot(slopes, slopes).real
        self.time -= min(max(float(late), -0.3), 0.3) * self._pulse.samples_per_symbol
        self._heard = self._read(places)
        ratios, centred = self._heard * turns * known.conj(), places - places[-1] / 2
        self.frequency_rad += float((centred @ ratios / ratios.mean()).imag / (centred @ centred))
        ratios = self._heard * np.exp(-1j * self.frequency_rad * places) * known.conj()
        self.gain = complex(ratios.mean())
        self._errors = ratios / self.gain - 1
        self.noise_power = max(float(np.vdot(self._errors, self._errors).real) / (len(known) - 2), LEAST_NOISE)

    def _next_node(self, nodes: list[Node], place: float, gain: complex, misfit: float) -> Node | None:
        """For one block's pilots, unless they are not there or do not follow from those before."""
        last, size = nodes[-1], (nodes[-1].size + nodes[max(len(nodes) - 2, 0)].size) / 2
        noise = self.noise_power / size**2
        gap, variance = place - last.place, noise / 2 * (1 / len(PILOTS) + 1 / last.weight)
        if len(nodes) > 1:
            lever = gap / (last.place - nodes[0].place)
            expected_rad = last.phase_rad + lever * (last.phase_rad - nodes[0].phase_rad)
            turn_variance = variance * lever * (2 + lever)
        else:
            expected_rad, turn_variance = last.phase_rad, 6 * noise * gap**2 / last.weight**3
        off_rad = math.remainder(cmath.phase(gain) - expected_rad, math.tau)
        fits = (
            misfit < PILOT_MISFIT * size**2 + PILOT_NOISES * self.noise_power
            and abs(abs(gain) / size - 1) < GAIN_STEP + GAIN_DEVIATIONS * math.sqrt(variance)
            and abs(gain) > LEAST_PILOT_SIZE * size
            and abs(off_rad) < GAIN_STEP + GAIN_DEVIATIONS * math.sqrt(variance + turn_variance)
        )
        return Node(place, abs(gain), expected_rad + off_rad, len(PILOTS)) if fits else None

    def _is_compressed(self) -> bool:
        """Regresses the header's samples on what a hard limiter would have added to them."""
        pulse = self._pulse
        margin = pulse.reach + pulse.samples_per_symbol  # clear of the symbols before and after
        sent, first = pulse.shape(self._known)[margin:-margin], round(self.time) - pulse.reach + margin
        places = (first - self.time + np.arange(len(sent))) / pulse.samples_per_symbol
        errors = self._samples[first : first + len(sent)] * np.exp(-1j * self.frequency_rad * places) / self.gain - sent
        for limited in (sent / (np.abs(sent) + 1e-6), np.sign(sent.view(np.float32)).view(np.complex64)):
            added = limited * (np.vdot(sent, sent).real / np.vdot(sent, limited).real) - sent
            energy, along = np.vdot(added, added).real, np.vdot(added, errors).real
            variance = (np.vdot(errors, errors).real - along**2 / energy) / (2 * len(errors))
            if along > max(COMPRESSION * energy, COMPRESSION_DEVIATIONS * math.sqrt(max(variance, 0) * energy)):
                return True
        return False


def _along_line(nodes: list[Node], places: Integers) -> Complexes:
    """The channel at these places [n], from weighted straight lines through the nodes' sizes and phases."""
    table = np.array(nodes)
    weights = table[:, 3] / table[:, 3].sum()
    centre = weights @ table[:, :3]
    offsets = table[:, :3] - centre
    slopes = (weights * offsets[:, 0]) @ offsets
    size, phase_rad = centre[1:, None] + (slopes[1:, None] / slopes[0]) * (places - centre[0])
    channel: Complexes = size * np.exp(1j * phase_rad)
    return channel


def _is_clipped(samples: Complexes) -> bool:
    """Whether far more samples stop at one limit than at the next value: in I and Q, as in a converter, or in size."""
    for sizes in (np.abs(samples.view(np.float32)), np.abs(samples)):
        below = sizes[sizes < RAIL_TOLERANCE * sizes.max()]
        at_limit = len(sizes) - len(below)
        if at_limit >= RAIL_SAMPLES and at_limit > RAIL_RATIO * (below > RAIL_TOLERANCE * below.max(initial=0)).sum():
            return True
    return False

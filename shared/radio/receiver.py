"""From a continuous stream of samples to frames, in bounded memory."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shared.arrays import Complexes, Floats
from shared.link.frames import Frame
from shared.link.rate import MAX_RATE
from shared.radio.burst import AMPLITUDE, BLOCK_SYMBOLS, PILOTS, PREAMBLE, RAMP_SYMBOLS, as_real, burst_symbols
from shared.radio.demodulator import Demodulator, NeedsSamples
from shared.radio.detector import Candidate, find_preambles
from shared.radio.header import Header, HeaderFormat
from shared.radio.pulses import HALF_SPAN_SYMBOLS, Pulse
from shared.scores import decibels

CHUNK_SAMPLES = 1 << 15  # searched at once
SURE_MATCH = 0.8  # a preamble this clear inside a burst means that another burst has cut it off
# A burst comes out once so many symbols have followed the peak of its last.
LOOK_AHEAD_SYMBOLS = len(PREAMBLE) + HALF_SPAN_SYMBOLS + 4


class Burst(NamedTuple):
    """A frame, and what the receiver measured of it."""

    frame: Frame
    number: int  # the map's, modulo 16
    start_sample: int
    snr_db: float
    frequency_offset: float  # as a share of the symbol rate
    gain_db: float


def frame_of(header: Header, symbols: Complexes, reliability: Floats) -> Frame:
    """From equalised I/Q symbols and their reliabilities, both [ceil(k / 2)]."""
    count = header.settings.symbols
    heard = as_real(symbols, count), reliability.astype(np.float32).repeat(2)[:count]
    return Frame(header.codec_id, header.settings, *heard, header.min_confidence, step=header.step, kind=header.kind)


class BurstReceiver:
    def __init__(self, headers: HeaderFormat, pulse: Pulse) -> None:
        self._headers, self._pulse = headers, pulse
        self.refused = 0  # bursts for this surface that were damaged or cut off
        # All times count from the buffer's first sample, which is so many into the stream. It starts with silence.
        self._buffer, self._offset = np.zeros(2 * pulse.reach, np.complex64), -2 * pulse.reach
        self._searched, self._needed, self._busy_until = 0, 0, 0.0
        self._candidates: deque[Candidate] = deque()  # with their times in the stream

    def push(self, samples: Complexes) -> Iterator[Burst]:
        """The bursts that these next samples [n] complete."""
        for start in range(0, len(samples), CHUNK_SAMPLES):
            self._buffer = np.concatenate([self._buffer, samples[start : start + CHUNK_SAMPLES]], dtype=np.complex64)
            found, done = find_preambles(self._buffer[self._searched :], self._pulse)
            origin = self._offset + self._searched
            self._candidates.extend(Candidate(origin + time, match) for time, match in found)
            self._searched += done
            if len(self._buffer) >= self._needed:
                yield from self._read_candidates()
            self._let_go()

    def finish(self) -> Iterator[Burst]:
        """At the end of the stream, which silence is taken to follow."""
        while True:
            silence = max(self._needed - len(self._buffer), LOOK_AHEAD_SYMBOLS * self._pulse.samples_per_symbol)
            yield from self.push(np.zeros(silence, np.complex64))
            if not self._candidates:
                return

    def _read_candidates(self) -> Iterator[Burst]:
        self._needed = 0
        while self._candidates:
            time = self._candidates[0].time
            try:
                with np.errstate(all="ignore"):  # absurd samples fail the checks
                    burst = self._read(time - self._offset) if time > self._busy_until else None
            except NeedsSamples as lack:
                self._needed = lack.count
                return
            self._candidates.popleft()
            if burst:
                yield burst

    def _read(self, time: float) -> Burst | None:
        demodulator = Demodulator(self._buffer, time, self._pulse)
        header = self._headers.read(demodulator.word)
        if header is None or header.settings.symbols > MAX_RATE * max(self._headers.surface.elements, 1024):
            return None
        count = math.ceil(header.settings.symbols / 2)
        last = demodulator.header_symbols + burst_symbols(0, count) - len(PREAMBLE) - 1
        self._wait_for(demodulator.time_of(last))
        if not demodulator.header_is_sound():
            self.refused += 1
            return None
        payload = demodulator.payload(count)
        self._wait_for(end := demodulator.time_of(last))
        if payload is None or self._is_overrun(demodulator.time_of(max(last - BLOCK_SYMBOLS - len(PILOTS), 2)), end):
            self.refused += 1
            return None
        self._busy_until = self._offset + end
        self._headers.note(header)
        return Burst(
            frame_of(header, *payload),
            header.number,
            round(self._offset + demodulator.time_of(-RAMP_SYMBOLS)),
            -decibels(demodulator.noise_power),
            demodulator.frequency_rad / math.tau,
            2 * decibels(abs(demodulator.gain) / AMPLITUDE),
        )

    def _wait_for(self, time: float) -> None:
        """Until any preamble that starts by then would have been found."""
        if (lacking := time - self._pulse.reach - self._searched) > 0:
            raise NeedsSamples(len(self._buffer) + math.ceil(lacking))

    def _is_overrun(self, start: float, end: float) -> bool:
        for time, match in self._candidates:
            if time - self._offset > end:
                break
            if time - self._offset > start and match > SURE_MATCH:
                return True
        return False

    def _let_go(self) -> None:
        """Of the samples that neither the search nor a waiting burst needs."""
        waiting = self._candidates[0].time - self._offset if self._candidates else math.inf
        if (spare := int(min(self._searched, waiting - self._pulse.reach)) - 2 * self._pulse.reach) > 0:
            self._buffer, self._offset = self._buffer[spare:], self._offset + spare
            self._searched, self._needed = self._searched - spare, max(self._needed - spare, 0)

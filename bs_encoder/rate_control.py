"""Choosing each map's codec and length from the link's statistics, never from its draw."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bs_encoder.candidate import CodecCandidate
from shared.arrays import Flags, Floats, Integers

# The ladder is climbed in strides, since longer lengths take more work to forecast. For a few maps the calls cost more
# than the work, so their strides are longer: the first ends at so many symbols, and each later one so many times on.
STRIDE_RUNGS, FEW_MAPS = 3, 4
FIRST_STRIDE_SYMBOLS, STRIDE_GROWTH = 58, 1.5
LEAST_CORRECTION = 1.06  # of the forecast loss after each failed check, so that a map needs few
EQUAL_GAIN = 0.002  # within 0.01 dB, the shorter length is as good


class Choices(NamedTuple):
    """For each of n maps: the index of a codec, a length, and the gain expected of them."""

    codec: Integers
    length: Integers
    gain: Floats

    @classmethod
    def fixed(cls, count: int, length: int | Integers) -> "Choices":
        """The first codec, at a length that leaves nothing to expect."""
        return cls(np.zeros(count, int), np.broadcast_to(length, count), np.ones(count))


def best_forecast(candidates: Sequence[CodecCandidate], indices: Integers, length: int) -> Choices:
    """For a set length, where only the codec is chosen."""
    gains = np.hstack([each.expected_gains(indices, [length]) for each in candidates])
    return Choices(gains.argmax(axis=1), np.full(len(indices), length), gains.max(axis=1))


class RateControl:
    """Forecasts propose each map's shortest frame that should meet the target, and a check by decoding confirms it.

    Its tables are [n maps, R lengths, codecs], with NaN for what has not been worked out.
    """

    def __init__(
        self, candidates: Sequence[CodecCandidate], indices: Integers, lengths: Sequence[int], target_db: float
    ) -> None:
        self._candidates, self._indices, self._lengths = candidates, indices, lengths
        self._target_gain = 10 ** (-target_db / 10)
        self._forecasts, self._checks = np.full((2, len(indices), len(lengths), len(candidates)), np.nan)
        # When a check finds more lost than was forecast, the map's other forecasts from that codec are corrected
        # by the square root of that ratio: part of it is chance.
        self._loss_scale = np.ones((len(indices), 1, len(candidates)))

    def choose(self) -> Choices:
        """For each map, the shortest frame that meets the target, or else the best there is."""
        rows = unsettled = np.arange(len(self._indices))
        rung, codec = np.zeros((2, len(rows)), int)
        while unsettled.size:
            self._forecast(unsettled)
            rung[unsettled], codec[unsettled] = self._pick(self._expected(unsettled))
            unsettled = unsettled[np.isnan(self._checks[rows, rung, codec][unsettled])]
            for each_rung, each_codec, alike in groups(rung[unsettled], codec[unsettled]):
                self._check(unsettled[alike], each_rung, each_codec)
            unsettled = unsettled[self._checks[rows, rung, codec][unsettled] < self._target_gain]
        return Choices(codec, np.take(self._lengths, rung), self._checks[rows, rung, codec])

    def _expected(self, rows: Integers) -> Floats:
        corrected, checks = 1 - (1 - self._forecasts[rows]) * self._loss_scale[rows], self._checks[rows]
        expected: Floats = np.where(np.isnan(checks), np.fmax(corrected, -np.inf), checks)
        return expected

    def _forecast(self, rows: Integers) -> None:
        """First only what could meet the target, until something does; then, for maps that nothing does, the rest."""
        strides = _strides(tuple(self._lengths), len(self._indices) <= FEW_MAPS)
        for floor, (start, stop) in itertools.product((self._target_gain, 0), strides):
            for codec in range(len(self._candidates)):
                self._forecast_stride(rows, codec, start, stop, floor)
            rows = rows[self._expected(rows)[:, start:stop].max(axis=(1, 2)) < self._target_gain]
            if not rows.size:
                return

    def _forecast_stride(self, rows: Integers, codec: int, start: int, stop: int, floor: float) -> None:
        """From the first rung at which any of the maps lacks a forecast, and could have a gain of `floor`."""
        candidate, wanted = self._candidates[codec], np.isnan(self._forecasts[rows, start:stop, codec])
        if floor:
            wanted &= candidate.batch.gain_limits(self._indices[rows], self._lengths[start:stop]) >= floor
        if wanted.any():
            rows, start = rows[wanted.any(axis=1)], start + int(wanted.any(axis=0).argmax())
            gains = candidate.expected_gains(self._indices[rows], self._lengths[start:stop])
            self._forecasts[rows, start:stop, codec] = gains

    def _pick(self, gains: Floats) -> tuple[Integers, Integers]:
        by_length = gains.max(axis=2)
        best = by_length.max(axis=1)
        enough = np.where(best >= self._target_gain, self._target_gain, best - EQUAL_GAIN * np.abs(best))
        rung = (by_length >= enough[:, None]).argmax(axis=1)
        return rung, gains[np.arange(len(gains)), rung].argmax(axis=1)

    def _check(self, rows: Integers, rung: int, codec: int) -> None:
        forecasts = self._forecasts[rows, rung, codec]
        doubted = (forecasts >= 1) | ~np.isnan(self._checks[rows, :, codec]).all(axis=1)
        gains = self._candidates[codec].checked_gains(
            self._indices[rows], self._lengths[rung], self._target_gain, doubted
        )
        self._checks[rows, rung, codec] = gains
        ratio = (1 - gains) / np.maximum(1 - forecasts, 1e-3)
        self._loss_scale[rows, 0, codec] = np.maximum(
            np.sqrt(ratio), LEAST_CORRECTION * self._loss_scale[rows, 0, codec]
        )


@lru_cache(maxsize=64)
def _strides(lengths: tuple[int, ...], for_few_maps: bool) -> list[tuple[int, int]]:
    """The first rung of each, and the one after its last."""
    growths = np.log(np.maximum(lengths, FIRST_STRIDE_SYMBOLS) / FIRST_STRIDE_SYMBOLS) / np.log(STRIDE_GROWTH)
    stride_of = np.ceil(growths) if for_few_maps else np.arange(len(lengths)) // STRIDE_RUNGS
    return list(itertools.pairwise([*np.unique(stride_of, return_index=True)[1].tolist(), len(lengths)]))


def groups(first: Integers, second: Integers) -> Iterator[tuple[int, int, Flags]]:
    """Each distinct pair of values in two arrays [n], with the places [n] that have it."""
    for one, other in set(zip(first.tolist(), second.tolist(), strict=True)):
        yield one, other, (first == one) & (second == other)

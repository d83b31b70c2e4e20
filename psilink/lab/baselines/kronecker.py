"""A map as a sum of a few Kronecker products of short vectors of phases."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.fields import waves_of
from psi_codecs.beam.fit import Fit
from psilink.lab.baselines.quantisers import Options
from shared.arrays import Complexes, Integers, States
from shared.surface import Surface

MAX_RANK = 5
WEIGHT_BITS = 3
PASSES = 3


@dataclass(frozen=True)
class KroneckerFormat:
    """Each term holds a weight (but for the first), a common phase, and each factor's phases after its first."""

    surface: Surface
    sizes: tuple[int, ...]
    rank: int
    phase_bits: int

    def __str__(self) -> str:
        return f"rank {self.rank}, factors {'x'.join(map(str, self.sizes))}, {self.phase_bits}-bit phases"

    @property
    def widths(self) -> list[int]:
        phases = [self.phase_bits] * (1 + sum(self.sizes) - len(self.sizes))
        return [width for term in range(self.rank) for width in (WEIGHT_BITS * (term > 0), *phases)]

    @property
    def phase_fields(self) -> list[int]:
        """Which numbers are the terms' common phases."""
        return list(range(1, len(self.widths), len(self.widths) // self.rank))

    def quantise(self, target: Complexes, terms: list[list[Complexes]], gains: list[Complexes]) -> Integers:
        """Round one factor at a time, refitting each to those already rounded."""
        step_rad, columns = math.tau / 2**self.phase_bits, []
        parts = [gain[:, None] * _product(term) for term, gain in zip(terms, gains, strict=True)]
        for index, term in enumerate(terms):
            wanted, factors, steps = target - sum(parts) + parts[index], list(term), []
            for mode in range(len(factors)):
                best = _best_factor(wanted, factors, mode)
                steps.append(np.rint(np.angle(best * best[:, :1].conj()) / step_rad))
                factors[mode] = np.exp(1j * step_rad * steps[-1])
            gain = (wanted * _product(factors).conj()).mean(axis=1)
            parts[index] = gain[:, None] * _product(factors)
            steps_down = np.rint((1 - np.abs(gain / gains[0])) * 2**WEIGHT_BITS)
            weight = np.clip(steps_down, 0, 2**WEIGHT_BITS - 1) * (index > 0)
            phases = np.column_stack([np.rint(np.angle(gain) / step_rad), *(each[:, 1:] for each in steps)])
            columns += [weight, phases % 2**self.phase_bits]
        return np.column_stack(columns).astype(np.int64)

    def states(self, numbers: Integers) -> States:
        field = np.zeros((len(numbers), self.surface.elements), complex)
        for term in np.split(numbers, self.rank, axis=1):
            common, *rest = np.split(
                np.exp(1j * math.tau / 2**self.phase_bits * term[:, 1:]),
                np.cumsum([1, *np.subtract(self.sizes[:-1], 1)]),
                axis=1,
            )
            factors = [np.pad(each, [(0, 0), (1, 0)], constant_values=1) for each in rest]
            field += (1 - term[:, :1] / 2**WEIGHT_BITS) * common * _product(factors)
        return self.surface.nearest_states(np.angle(field)).reshape(-1, *self.surface.shape)


def _product(factors: list[Complexes]) -> Complexes:
    """Factors [N, size] -> their Kronecker product [N, M]."""
    return functools.reduce(lambda left, right: (left[..., None] * right[:, None]).reshape(len(left), -1), factors)


def _best_factor(wanted: Complexes, factors: list[Complexes], mode: int) -> Complexes:
    """The phasors [N, size] of one factor that best match `wanted` [N, M], given the others."""
    matched = wanted * _product([np.ones_like(each) if at == mode else each for at, each in enumerate(factors)]).conj()
    before = math.prod(each.shape[1] for each in factors[:mode])
    result: Complexes = np.exp(
        1j * np.angle(matched.reshape(len(wanted), before, factors[mode].shape[1], -1).sum(axis=(1, 3)))
    )
    return result


def _factors_of(wave: Complexes, sizes: tuple[int, ...]) -> list[Complexes]:
    """A plane wave [N, M] is a Kronecker product for any sizes that split its rows and columns."""
    strides = [math.prod(sizes[mode + 1 :]) for mode in range(len(sizes))]
    return [wave[:, : size * stride : stride] for size, stride in zip(sizes, strides, strict=True)]


def _splits(side: int, largest: int) -> tuple[int, ...]:
    """`side` as a product of factors, each at most `largest` where its primes allow."""
    if side == 1:
        return ()
    factor = next((each for each in range(min(largest, side), 1, -1) if side % each == 0), side)
    return (factor, *_splits(side // factor, largest))


def kronecker(states: States, surface: Surface, max_bits: int, finer: bool = True) -> Options:
    """Rows by columns and, with `finer`, shorter factors too. Terms start from the map's beams, then alternate."""
    basis = aperture_of(surface.shape).basis

    @functools.cache
    def fit_of(rank: int) -> Fit:
        return fit_of(rank - 1).with_another_beam() if rank else Fit.empty(states, surface)

    @functools.lru_cache(maxsize=1)
    def factorise(sizes: tuple[int, ...], rank: int) -> tuple[Complexes, list[list[Complexes]], list[Complexes]]:
        fit = fit_of(rank)
        strongest_first = np.argsort(-fit.beams.amplitude, axis=1)[..., None]
        waves = np.take_along_axis(waves_of(fit.beams, basis), strongest_first, axis=1)
        terms = [_factors_of(waves[:, index], sizes) for index in range(rank)]
        gains, wanted = _alternate(fit.target, terms, fit.field)
        return wanted, terms, gains

    def quantise(form: KroneckerFormat) -> Integers:
        return form.quantise(*factorise(form.sizes, form.rank))

    largest_factors = (max(surface.shape), 2, 4) if finer else (max(surface.shape),)
    splits = dict.fromkeys(_splits(surface.rows, most) + _splits(surface.cols, most) for most in largest_factors)
    for sizes, rank in itertools.product(splits, range(1, MAX_RANK + 1)):
        formats = [KroneckerFormat(surface, sizes, rank, bits) for bits in (2, 3, 4, 5)]
        for each in [each for each in formats if sum(each.widths) <= max_bits] or formats[: rank == 1]:
            yield each, functools.partial(quantise, each)


def _alternate(target: Complexes, terms: list[list[Complexes]], field: Complexes) -> tuple[list[Complexes], Complexes]:
    """Refine `terms` in place. Returns their gains [N], and the field [N, M] that they were last fitted to.

    That field has the map's phases and the fit's own amplitudes, since only its phases are used.
    """
    gains = [(field * _product(term).conj()).mean(axis=1) for term in terms]
    for _ in range(PASSES):
        wanted = target * np.abs(field)
        parts = [gain[:, None] * _product(term) for term, gain in zip(terms, gains, strict=True)]
        for index, term in enumerate(terms):
            rest = wanted - sum(parts) + parts[index]
            for mode in range(len(term)):
                term[mode] = _best_factor(rest, term, mode)
            gains[index] = (rest * _product(term).conj()).mean(axis=1)
            parts[index] = gains[index][:, None] * _product(term)
        field = np.sum(parts, axis=0)
    return gains, wanted

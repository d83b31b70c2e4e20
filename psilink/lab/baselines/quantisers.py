"""The usual ways to turn a map into a fixed number of bits. Each family lists its options."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np

from psi_codecs.beam.config import MAX_BEAMS
from psi_codecs.beam.fit import Fit
from psi_codecs.packets.beam_list import BeamFormat, formats_of
from psi_codecs.scatter import scattered_order
from shared.arrays import Integers, States
from shared.surface import Surface

if TYPE_CHECKING:
    from psilink.lab.baselines.kronecker import KroneckerFormat

MAX_CURVED_BEAMS = 3
MAX_PHASE_BITS = 6


class Format(Protocol):
    @property
    def widths(self) -> list[int]:
        """The bits of each number."""

    def states(self, numbers: Integers) -> States:
        """Numbers [N, len(widths)] -> maps [N, H, W]."""


Quantise = Callable[[], Integers]  # the numbers [N, len(widths)] that a format gives the maps
Options = Iterator[tuple[Format, Quantise]]  # a family's formats; a sweep needs the numbers of only one
Family = Callable[[States, Surface, int], Options]  # given maps, and the most bits worth trying


@dataclass(frozen=True)
class ElementFormat:
    """Gray-coded bits for each of the first `elements` elements, in a scattered order."""

    surface: Surface
    bits: int
    elements: int

    def __str__(self) -> str:
        return f"{self.bits} bit{'s' * (self.bits > 1)} for each of {self.elements} elements"

    @property
    def widths(self) -> list[int]:
        return [self.bits] * self.elements

    @property
    def _sent(self) -> Integers:
        return scattered_order(self.surface.elements)[: self.elements]

    def quantise(self, states: States) -> Integers:
        coarse = self.surface.coarse_digits(states.reshape(len(states), -1)[:, self._sent], self.bits)
        result: Integers = coarse ^ coarse >> 1
        return result

    def states(self, numbers: Integers) -> States:
        coarse = np.arange(1 << self.bits)
        states = np.zeros((len(numbers), self.surface.elements), np.uint8)
        states[:, self._sent] = np.argsort(coarse ^ coarse >> 1)[numbers] << (self.surface.bits - self.bits)
        return states.reshape(-1, *self.surface.shape)


def per_element(states: States, surface: Surface, max_bits: int) -> Options:
    """Every element's bits; or, where they cannot fit, those of as many elements as can."""
    for bits in range(1, surface.bits + 1):
        shares = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4) if bits <= 2 else (1.0,)
        for count in {max(int(share * min(surface.elements, max_bits / bits)), 1) for share in shares}:
            if bits <= 2 or count == surface.elements:
                each = ElementFormat(surface, bits, count)
                yield each, partial(each.quantise, states)


def _beam_lists(fit: Fit, most: int, max_bits: int) -> Options:
    for beams in range(1, most + 1):
        formats = formats_of(fit.surface, beams, fit.curved)
        if formats[0].bits > max_bits and (beams > 1 or fit.curved):
            return
        fit = fit.with_another_beam()
        yield from ((each, partial(each.quantise, fit.beams)) for each in formats)


@dataclass(frozen=True)
class WithoutCommonPhase:
    """A format whose first phase is taken off all its phases, and is not sent."""

    whole: "BeamFormat | KroneckerFormat"

    def __str__(self) -> str:
        return f"{self.whole}, less its common phase"

    @property
    def widths(self) -> list[int]:
        return [width * (field != self.whole.phase_fields[0]) for field, width in enumerate(self.whole.widths)]

    def quantise(self, whole_numbers: Quantise) -> Integers:
        numbers, fields = whole_numbers().copy(), self.whole.phase_fields
        levels = 1 << np.take(self.whole.widths, fields)
        turns = numbers[:, fields] / levels
        numbers[:, fields] = np.rint((turns - turns[:, :1]) * levels) % levels
        return numbers

    def states(self, numbers: Integers) -> States:
        return self.whole.states(numbers)


def with_free_common_phase(family: Family) -> Family:
    """Each format that has phases of its own is also offered without the common one."""

    def options(states: States, surface: Surface, max_bits: int) -> Options:
        for each, make in family(states, surface, max_bits + MAX_PHASE_BITS):
            yield each, (once := cache(make))
            if hasattr(each, "phase_fields"):
                shorter = WithoutCommonPhase(cast("BeamFormat | KroneckerFormat", each))
                yield shorter, partial(shorter.quantise, once)

    return options


def codebook(states: States, surface: Surface, max_bits: int) -> Options:
    """The index of one beam in an oversampled DFT codebook, with its phase."""
    return _beam_lists(Fit.empty(states, surface), 1, max_bits)


def beam_list(states: States, surface: Surface, max_bits: int) -> Options:
    """Several beams, from the same fit as the beam codec's, flat or with a near-field curvature."""
    empty = Fit.empty(states, surface)
    return itertools.chain(
        _beam_lists(empty, MAX_BEAMS, max_bits), _beam_lists(empty.with_curvature(), MAX_CURVED_BEAMS, max_bits)
    )

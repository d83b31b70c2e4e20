"""How the packed codec lays out a map that has no structure. Both nodes work this out alike.

Elements travel in groups. A design is a Shannon-Kotel'nikov mapping, which takes a group straight to symbols:

- several elements in one symbol: each element's state is cut to a digit, and the digits spell one
  level of a line. Each digit runs backwards where those before it are odd, so that neighbouring
  levels differ by one step of one digit;
- two elements in one symbol on a poor link: their angle about the middle of their square, which
  bends the line into a horseshoe;
- one element in several symbols: points on circles that turn at different speeds.

A frame mixes two designs, to use as many of its symbols as it can. Which two follows from the
sender's settings alone, through a table of each design's error that was searched once and is in the bundle.
The noise that the receiver measures plays no part in it.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from psi_codecs.scatter import scatter, scattered_order
from shared.arrays import Flags, Floats, Integers, States
from shared.link.channel import MAX_SNR_DB, MIN_SNR_DB
from shared.link.frames import StreamSettings
from shared.scores import Objective

TABLE_FILE = "designs.npz"
SNR_STEP_DB = 2.5
STEP_OFFSET_DB = 0.0123  # moves the edges between steps to -18.74, -16.24, ... dB, where no typed SNR lies
TABLE_SNRS_DB = np.arange(MIN_SNR_DB, MAX_SNR_DB + 1, SNR_STEP_DB)
# The decoder scores every cell of every group at once, so a large surface takes fewer cells.
CELL_LIMITS = (256, 64)
MAX_ELEMENTS_FOR_FINE_CELLS = 4096
HORSESHOE_CENTRE = 0.04


@dataclass(frozen=True)
class Design:
    levels: tuple[int, ...]  # of each element's digit, the most robust first; (1,) sends nothing
    speeds: tuple[int, ...] = ()  # of each circle; none for a line
    span: float = 1.0  # the share of a turn that the slowest circle covers, or of its slot that the last digit does
    horseshoe: bool = False

    @property
    def elements(self) -> int:
        return len(self.levels)

    @property
    def cells(self) -> int:
        return math.prod(self.levels)

    @property
    def symbols(self) -> int:
        return 2 * len(self.speeds) or int(self.cells > 1)


class Codebook:
    """A design's cells on a surface with 2^bits states."""

    def __init__(self, design: Design, bits: int, objective: str) -> None:
        self.design, self._bits, self._objective = design, bits, objective
        # The digit of every state, for each element of the group: [elements, 2^bits].
        self._digit_of = np.outer(design.levels, np.arange(1 << bits)) >> bits

    def cells(self, states: States) -> Integers:
        """The cell [...] of each group of states [..., elements]."""
        cell = np.zeros(states.shape[:-1], int)
        for element, levels in enumerate(self.design.levels):
            digit = self._digit_of[element, states[..., element]]
            cell = cell * levels + np.where(cell % 2, levels - 1 - digit, digit)
        return cell

    @cached_property
    def _members(self) -> Flags:
        """[cells, elements, 2^bits]: true for the states that each cell stands for."""
        cell, digits = np.arange(self.design.cells), []
        for levels in reversed(self.design.levels):
            cell, digit = np.divmod(cell, levels)
            digits.append(np.where(cell % 2, levels - 1 - digit, digit))
        members: Flags = np.stack(digits[::-1], axis=1)[..., None] == self._digit_of
        return members

    @cached_property
    def priors(self) -> Floats:
        """[cells]: each cell's probability, for equally likely states."""
        priors: Floats = self._members.mean(axis=2).prod(axis=1)
        return priors

    @cached_property
    def points(self) -> Floats:
        """[cells, max(symbols, 1)], scaled once to mean square 1 for equally likely states."""
        design, place = self.design, np.arange(self.design.cells)
        if design.speeds:
            # This start keeps a few-state surface's points off the I and Q axes.
            start = math.pi / 4 if design.cells == 2 else math.pi / 8
            angles = np.outer(place * (design.span * math.tau / design.cells), design.speeds) + start
            points = np.exp(1j * angles).view(float)
        elif design.horseshoe:
            first, second = (self._members.argmax(axis=2) / (1 << self._bits) + 0.5 / design.levels[0] - 0.5).T
            angles = np.arctan2(first, HORSESHOE_CENTRE - second)
            points = (angles - self.priors @ angles)[:, None]
        else:
            slot, within = np.divmod(place, design.levels[-1])
            line = slot + design.span * within / design.levels[-1]
            points = (line - self.priors @ line)[:, None]
        scaled: Floats = points / math.sqrt(self.priors @ (points**2).mean(axis=1) or 1)
        return scaled

    @cached_property
    def decoder_tables(self) -> dict[str, Floats]:
        """The decoder's view of the cells.

        `moments` holds (c, s, t) for each element. Its estimate is (c + js) * exp(jt), from their
        posterior means: the mean phasor for gain, and the mean phase for NMSE.
        """
        phases = math.tau * np.arange(1 << self._bits) / (1 << self._bits)
        if self._objective == Objective.GAIN:
            of_state = np.column_stack([np.cos(phases), np.sin(phases), 0 * phases])
        else:
            of_state = np.column_stack([1 + 0 * phases, 0 * phases, phases])
        moments = np.einsum("ces,sm->cem", self._members, of_state) / self._members.sum(axis=2, keepdims=True)
        tables = {
            "scorer": np.hstack([self.points, -(self.points**2) / 2]).T,  # [2 * symbols, cells]
            "priors": np.log(self.priors),  # [cells]
            "moments": moments.reshape(self.design.cells, -1),  # [cells, 3 * elements]
        }
        return {name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}


class Part(NamedTuple):
    """The groups of a frame that share a design."""

    codebook: Codebook
    elements: Integers  # [groups, design.elements]; -1 pads the last group
    symbols: Integers  # [groups, design.symbols]: a group's symbols lie apart, so that they fade apart


class Packing:
    """The layout of one stream's frames. `table` is the content of a bundle's designs.npz."""

    def __init__(self, settings: StreamSettings, table: Mapping[str, Integers]) -> None:
        surface = settings.surface
        (first, split), (second, _) = best_mix(settings, table)
        order = scattered_order(surface.elements)  # so that errors form no beam
        self.parts, self.used_symbols = [], 0
        for design, elements in ((first, order[:split]), (second, order[split:])):
            groups = math.ceil(len(elements) / design.elements)
            padded = np.pad(elements, (0, groups * design.elements - len(elements)), constant_values=-1)
            symbols = self.used_symbols + np.arange(groups * design.symbols).reshape(design.symbols, groups).T
            codebook = Codebook(design, surface.bits, settings.objective)
            self.parts.append(Part(codebook, padded.reshape(groups, design.elements), symbols))
            self.used_symbols += symbols.size
        # For gain, each state is turned by a fixed amount, so that any map's digits are equally
        # likely: a constant map then takes no more power, and fares no worse, than a random one.
        turns = scatter(surface.elements, stream=1) % surface.levels * (settings.objective == Objective.GAIN)
        self._turns, self._surface = turns.astype(np.uint8), surface
        self._symbol_slots = np.arange(settings.symbols) % max(self.used_symbols, 1)

    def encode(self, states: States) -> Floats:
        """Maps [N, H, W] -> symbols [N, k]. Those left over repeat the frame's start."""
        turned = (states.reshape(len(states), -1) + self._turns) & np.uint8(self._surface.levels - 1)
        frame = np.zeros((len(states), max(self.used_symbols, 1)), np.float32)
        for codebook, elements, places in self.parts:
            if places.size:
                frame[:, places] = codebook.points[codebook.cells(turned[:, elements])]
        return frame[:, self._symbol_slots]

    @cached_property
    def decoder_tables(self) -> dict[str, Floats | Integers]:
        tables: dict[str, Floats | Integers] = {}
        slots, first_slot = np.zeros(self._surface.elements, np.int64), 0
        for name, (codebook, elements, places) in zip(("first", "second"), self.parts, strict=True):
            # ONNX needs no empty arrays here: a part with no groups or no symbols reads symbol 0 in vain.
            reads = np.zeros((max(len(places), 1), codebook.points.shape[1]), np.int64)
            reads[: places.shape[0], : places.shape[1]] = places
            tables[f"{name}_symbols"] = reads
            tables |= {f"{name}_{key}": table for key, table in codebook.decoder_tables.items()}
            (real,) = np.nonzero(elements.ravel() >= 0)
            slots[elements.ravel()[real]] = first_slot + real
            first_slot += len(reads) * codebook.design.elements
        turns_rad = self._surface.phases_rad(self._turns).astype(np.float32)
        return tables | {"element_slots": slots, "element_turns": turns_rad, "symbol_slots": self._symbol_slots}


def table_design(table: Mapping[str, Integers], index: int) -> Design:
    levels, speeds = (tuple(int(each) for each in table[name][index] if each) for name in ("levels", "speeds"))
    return Design(levels, speeds, int(table["span_percent"][index]) / 100, bool(table["horseshoe"][index]))


def best_mix(settings: StreamSettings, table: Mapping[str, Integers]) -> tuple[tuple[Design, int], tuple[Design, int]]:
    """Two designs, and how many elements each carries, with the least error in all. Only integers decide."""
    surface, elements = settings.surface, settings.surface.elements
    snr_step = math.floor((settings.link.snr_db - MIN_SNR_DB - STEP_OFFSET_DB) / SNR_STEP_DB + 0.5)
    at = (
        list(Objective).index(Objective(settings.objective)),
        int(elements > MAX_ELEMENTS_FOR_FINE_CELLS),
        surface.bits - 1,
        min(max(snr_step, 0), len(TABLE_SNRS_DB) - 1),
    )
    options = [
        (design, design.elements, design.symbols, cost)
        for index, cost in zip(table["best"][at].tolist(), table["cost"][at].tolist(), strict=True)
        if index >= 0 and (design := table_design(table, index)).elements <= elements
    ]
    mixes: list[tuple[int, int, int, tuple[Design, int], tuple[Design, int]]] = []
    # The options run from the fewest symbols per element to the most.
    for (first, size_a, symbols_a, cost_a), (second, size_b, symbols_b, cost_b) in itertools.combinations(options, 2):
        spare = settings.symbols * size_a - elements * symbols_a
        most = min(spare // (symbols_b * size_a - symbols_a * size_b), elements // size_b)
        for groups in range(most, max(most - size_a, -1), -1):
            rest = elements - groups * size_b
            if groups * symbols_b + -(-rest // size_a) * symbols_a <= settings.symbols:
                cost = rest * cost_a + groups * size_b * cost_b
                mixes.append((cost, -groups * symbols_b, len(mixes), (first, rest), (second, elements - rest)))
                break
    return min(mixes)[3:]


def gain_limits(settings: StreamSettings, lengths: Sequence[int]) -> Floats:
    """[R]. The gain on uniform states is at most the nats that each element gets, or twice that with one bit."""
    surface, capacity_nats = settings.surface, math.log1p(1 / settings.link.noise_power) / 2
    limits: Floats = capacity_nats / surface.elements * (2 if surface.bits == 1 else 1) * np.array(lengths)
    return limits

"""How the beam codec lays beams out in a frame, and the tables with which its decoder searches for them.

A frame is I then Q of the first n samples z_i, where (y_i, x_i) is element i of `sampling_order`:

    z_i = sum over l of a_l exp(j (phi_l + u_l y_i + v_l x_i)) + b exp(j (scrambling_i + sum over t of c_t sequence_ti))

The first sum is the beams. The last term is there for near-field maps only, and carries the seven
coefficients c_t of their curvature. Were the beams sent curved, the receiver would have to search five
dimensions at once.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.aperture import aperture_of, aperture_on
from psi_codecs.beam.beams import phasors
from psi_codecs.beam.sampling import MAX_SAMPLES, sampling_order
from psi_codecs.scatter import scatter
from shared.arrays import Floats, Integers
from shared.surface import ElementGrid

CURVATURE_AMPLITUDE = 0.7  # beside beams of unit power
CURVATURE_STEP_RAD = 0.75
FINE_GRID_BELOW_SYMBOLS = 32  # with few samples, a sidelobe on the grid can beat a peak off it
# A long frame is searched 16 times. So that this fits the latency budget, its grid is thinned on a surface over 80x80.
THIN_GRID_FROM_SAMPLES, THIN_GRID_POINTS = 75, 160 * 160
SCRAMBLING_RAD = (scatter(MAX_SAMPLES) * (math.tau / 2**32)).astype(np.float32)
# Sinusoids at these frequencies are nearly orthogonal over any prefix of 14 or more samples.
SEQUENCE_FREQUENCIES_RAD = (0.83, 1.97, 2.71, 0.41, 1.21, 1.59, 2.33)
CURVATURE_SEQUENCES = np.float32(2**0.5) * np.cos(  # [7, MAX_SAMPLES], of mean square 1
    np.outer(SEQUENCE_FREQUENCIES_RAD, np.arange(MAX_SAMPLES) + 0.5), dtype=np.float32
)


def distinct_samples(symbols: int) -> int:
    return min((symbols + 1) // 2, MAX_SAMPLES)


class Search(NamedTuple):
    """Correlation with a grid of A * B waves, factored so that it is one product of small matrices.

    With r the 2n real symbols, and r' the same with I and Q swapped, the correlations' real and
    imaginary parts are (direct * r + crossed * r') @ columns.
    """

    direct: Floats  # [A, 2n]
    crossed: Floats  # [A, 2n]
    columns: Floats  # [2, 2n, B]
    points: Floats  # [A * B, axes]: each wave's coefficients


class Grid(NamedTuple):
    """Evenly spaced coefficients, each the sum of a row's [A, axes] and a column's [B, axes]."""

    row_points: Floats
    column_points: Floats
    points: Floats  # [A * B, axes]

    @classmethod
    def of(cls, axes: list[Floats]) -> "Grid":
        # The columns take a run of each axis, until they are about as many as the rows that step between runs.
        room, row_axes, column_axes = math.sqrt(math.prod(map(len, axes))), [], []
        for axis in map(np.sort, axes):
            run = math.ceil(len(axis) / max(round(len(axis) / room), 1))
            room = max(room / run, 1)
            row_axes.append(axis[::run].astype(np.float32))
            column_axes.append((axis[:run] - axis[0]).astype(np.float32))
        rows, columns = (
            np.stack(np.meshgrid(*x, indexing="ij"), axis=-1).reshape(-1, len(axes)) for x in (row_axes, column_axes)
        )
        return cls(rows, columns, (rows[:, None] + columns).reshape(-1, len(axes)))

    def search(self, terms: Floats, offset_rad: Floats | float) -> Search:
        """`terms` [axes, n] are what the coefficients multiply."""
        rows, columns = phasors(-self.row_points @ terms - offset_rad), phasors(-self.column_points @ terms)
        return Search(
            direct=rows.real.repeat(2, axis=1),
            crossed=(rows.imag * np.complex64(-1 + 1j)).view(np.float32),
            columns=np.stack([part.view(np.float32).T for part in (columns.conj(), 1j * columns.conj())]),
            points=self.points,
        )


class _ShapeTables:
    """The large tables, which frames of every length share."""

    def __init__(self, shape: tuple[int, int]) -> None:
        aperture = aperture_of(shape)
        self.fine, self.coarse = (Grid.of(aperture.slope_grid(oversampling)) for oversampling in (4, 2))
        is_large = 4 * aperture.elements > THIN_GRID_POINTS
        oversampling = math.sqrt(THIN_GRID_POINTS / aperture.elements)
        self.thin = Grid.of(aperture.slope_grid(oversampling)) if is_large else self.coarse
        reaches = np.rint(aperture.max_curvature / CURVATURE_STEP_RAD)
        self.curvatures = Grid.of([CURVATURE_STEP_RAD * np.arange(-each, each + 1) for each in reaches])


_shape_tables = lru_cache(maxsize=1)(_ShapeTables)


@lru_cache(maxsize=1)
def surface_terms(grid: ElementGrid) -> Floats:
    """[11, 2M]: the ten terms at every element, twice, and the phase that turns the second half's cosines to sines."""
    aperture = aperture_on(grid)
    quadrature = np.repeat(np.array([0, -math.pi / 2], np.float32), aperture.elements)
    return np.vstack([np.tile(aperture.basis, 2), quadrature])


def beam_tables(element_grid: ElementGrid, samples: int) -> dict[str, Floats | Integers]:
    """The beam decoder's inputs that depend on the stream alone, by name."""
    of_shape = _shape_tables(shape := element_grid.shape)
    terms = np.vstack([aperture_of(shape).basis[:3, sampling_order(*shape)], CURVATURE_SEQUENCES])[:, :samples]
    scrambling = SCRAMBLING_RAD[:samples]
    whole = of_shape.fine if 2 * samples < FINE_GRID_BELOW_SYMBOLS else of_shape.coarse
    grid = of_shape.thin if samples >= THIN_GRID_FROM_SAMPLES else whole
    slopes = grid.search(terms[1:3], 0.0)
    curvatures = of_shape.curvatures.search(terms[3:6], scrambling)
    quadrature = np.tile([0, -math.pi / 2], samples)  # Q = cos(phase - pi/2)
    tables = {
        # The ten terms, the quadrature's phase and the scrambling, at each real symbol: [12, 2n].
        "sample_terms": np.vstack([terms.repeat(2, axis=1), quadrature, scrambling.repeat(2)]),
        "surface_terms": surface_terms(element_grid),
        **{f"slope_{name}": table for name, table in slopes._asdict().items()},
        # A curvature is searched for by its three quadratic terms; the cubic ones are small enough to refine.
        **{f"curvature_{name}": table for name, table in curvatures._asdict().items()},
        "curvature_columns": curvatures.columns[0],  # its phase is known, so the real part is enough
    }
    floats = {name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}
    # The graphs of bundles from release 0.1.0 call the curvature bend_*, and search the whole grid as beam_*.
    unthinned = None if grid is whole else whole.search(terms[1:3], 0.0)
    for name in Search._fields:
        floats[f"bend_{name}"] = floats[f"curvature_{name}"]
        floats[f"beam_{name}"] = np.ascontiguousarray(getattr(unthinned, name, floats[f"slope_{name}"]))
    return {**floats, "swapped_pairs": np.arange(2 * samples) ^ 1}

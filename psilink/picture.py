"""A picture of sent and applied maps, with their beam patterns; and one of a moving user."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from shared import scores
from shared.arrays import States
from shared.delivery import Delivery
from shared.errors import InputError
from shared.files import check_writable, replacing
from shared.surface import Surface

PATTERN_FLOOR_DB = -30
ROUTE_MAPS_SHOWN = 8
FORMATS = ("png", "svg", "pdf", "jpg")


def check_picture_output(path: Path) -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"a picture is written as {', '.join(FORMATS)}, not {path.name!r}")
    check_writable(path)


def save_figure(figure: Figure, path: Path) -> None:
    """A PDF has its fonts embedded as TrueType, as publishers ask. A small picture gets more dots to the inch."""
    with replacing(path) as stream, rc_context({"pdf.fonttype": 42}):
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110 if figure.get_figwidth() >= 8 else 300)


def draw_delivery(delivery: Delivery, path: Path) -> None:
    """One row each for the best, the median and the worst map."""
    ranked, surface = np.argsort(-delivery.gains, kind="stable"), delivery.surface
    shown = {ranked[0]: "best", ranked[len(ranked) // 2]: "median", ranked[-1]: "worst"}
    figure = Figure(figsize=(11, 1.3 + 2.4 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 4, squeeze=False)
    for row, (index, rank) in zip(grid, shown.items(), strict=True):
        receipt, pair = delivery.receipts[index], (surface.states_of(delivery.requested[index]), delivery.states[index])
        phases = [_draw_phases(axes, states, surface) for axes, states in zip(row[:2], pair, strict=True)]
        patterns = [_draw_pattern(axes, states, surface) for axes, states in zip(row[2:], pair, strict=True)]
        loss_db = scores.gain_loss_db(delivery.gains[index, None])
        name = f"map {index + 1}" + f" ({rank})" * (len(ranked) > 1)
        row[0].set_ylabel(f"{name}: {loss_db:.2f} dB\n{receipt.codec}, {receipt.symbols} symbols")
    for axes, title in zip(grid[0], ("sent", "applied", "sent: beam pattern", "applied: beam pattern"), strict=True):
        axes.set_title(title)
    figure.colorbar(phases[0], ax=grid[:, :2], location="bottom", label="phase (degrees)", ticks=range(0, 361, 90))
    figure.colorbar(patterns[0], ax=grid[:, 2:], location="bottom", label="power (dB) over the direction cosines")
    figure.suptitle(
        f"{len(ranked)} x {surface}: gain loss {delivery.gain_loss_db:.2f} dB "
        f"in {delivery.symbols.mean():.1f} symbols a map"
    )
    save_figure(figure, path)


def _draw_phases(axes: Axes, states: States, surface: Surface) -> AxesImage:
    axes.set(xticks=[], yticks=[])
    reflections = surface.reflections(states)
    degrees = np.angle(reflections, deg=True).round(6) % 360
    degrees[reflections == 0] = np.nan  # dead elements are left blank
    return axes.imshow(degrees, cmap="twilight", vmin=0, vmax=360, aspect="auto", interpolation="nearest")


def _draw_pattern(axes: Axes, states: States, surface: Surface) -> AxesImage:
    axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    pattern_db = scores.beam_pattern_db(states, surface)
    return axes.imshow(pattern_db, cmap="magma", vmin=PATTERN_FLOOR_DB, vmax=0, extent=(-1, 1, 1, -1), aspect="auto")


def draw_route(runs: Mapping[str, Delivery], period_ms: float, path: Path) -> None:
    """The same maps, in time order, sent in several ways: what each has cost and lost, and some maps of the last."""
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=(1.25, 1))
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    costs, losses = top.subplots(1, 2)
    for name, run in runs.items():
        times_s = np.arange(len(run.states)) * period_ms / 1e3
        costs.plot(times_s, run.symbols.cumsum(), label=f"{name}: {run.symbols.mean():.1f} a map")
        losses_db = [-scores.decibels(gain) for gain in run.gains]
        losses.plot(times_s, losses_db, linewidth=0.8, label=f"{name}: {run.gain_loss_db:.2f} dB")
    costs.set(xlabel="time (s)", ylabel="symbols sent so far")
    losses.set(xlabel="time (s)", ylabel="gain loss (dB)", ylim=(0, 4))
    costs.legend(loc="upper left")
    losses.legend(loc="upper left")
    shown = np.linspace(0, len(times_s) - 1, ROUTE_MAPS_SHOWN + 1, dtype=int)[1:]
    grid = bottom.subplots(2, ROUTE_MAPS_SHOWN)
    for index, column in zip(shown, grid.T, strict=True):
        phases = [
            _draw_phases(axes, run.surface.states_of(x[index]), run.surface)
            for axes, x in zip(column, (run.requested, run.states), strict=True)
        ]
        column[0].set_title(f"{times_s[index]:.1f} s", fontsize="medium")
    grid[0, 0].set_ylabel("asked for")
    grid[1, 0].set_ylabel(name)
    bottom.colorbar(phases[0], ax=grid, label="phase (degrees)", ticks=range(0, 361, 90))
    save_figure(figure, path)

"""The one plotter of result files."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, ScalarFormatter

from psilink.lab.results import Point
from psilink.picture import save_figure
from shared.errors import InputError

AXIS_LABELS = {
    "symbols": "symbols a map",
    "rate": "symbols per element",
    "elements": "elements",
    "snr_db": "SNR (dB)",
    "gain_loss_db": "gain loss (dB)",
    "nmse_db": "NMSE (dB)",
    "power_loss_db": "received power lost (dB)",
}
PANEL_FIELDS = {
    "maps": "{}", "channel": "{}", "fading": "{} fading", "snr_db": "{:g} dB", "symbols": "{} symbols",
}  # fmt: skip
LOSS_RANGE_DB = (0.08, 25)
MARKERS = "osD^v<>ph*XP"


def plot_points(points: Sequence[Point], x: str, y: str, path: Path, title: str = "") -> None:
    """One line for each series and one panel for each setting of the rest. Seeds are averaged.

    The band is the confidence interval or, over several seeds, their range.
    """
    if x not in ("symbols", "rate", "elements", "snr_db"):
        raise InputError(f"the x axis is symbols, rate, elements or snr_db, not {x!r}")
    scored = [point for point in points if y in point.scores]
    if not scored:
        known = sorted({name for point in points for name in point.scores})
        raise InputError(f"no point has the score {y!r}: there are {', '.join(known)}")
    panels: dict[str, list[Point]] = defaultdict(list)
    for point in scored:
        panels[_panel_title(point, x)].append(point)
    columns = min(len(panels), 3 if len(panels) != 4 else 2)
    rows = math.ceil(len(panels) / columns)
    names = list(dict.fromkeys(point.series for point in scored))
    with rc_context({"text.parse_math": False}):  # a user's names stay text
        figure = Figure(figsize=(max(5.2 * columns, 8), 4 * rows + 0.13 * len(names) + 0.6), layout="constrained")
        lines: dict[str | None, Line2D] = {}
        for index, (heading, members) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(rows, columns, index, title=heading)
            _draw_panel(axes, members, names, x, y)
            lines |= {line.get_gid(): line for line in axes.lines if line.get_gid()}
        shown = [name for name in names if name in lines]
        figure.legend([lines[name] for name in shown], shown, loc="outside lower center", ncols=2, frameon=False)
        figure.suptitle(title)
        save_figure(figure, path)


def _panel_title(point: Point, x: str) -> str:
    hidden = {"snr_db"} if x == "snr_db" else {"symbols"}
    if point.fading == "fast":
        hidden.add("fading")
    parts = [form.format(getattr(point, name)) for name, form in PANEL_FIELDS.items() if name not in hidden]
    if offset_db := point.believed_snr_db - point.snr_db:
        parts.append(f"believed {offset_db:+g} dB")
    return ", ".join(parts)


def _draw_panel(axes: Axes, points: Sequence[Point], names: Sequence[str], x: str, y: str) -> None:
    colours = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    for index, name in enumerate(names):
        at_x = defaultdict(list)
        for point in points:
            if point.series == name:
                at_x[getattr(point, x)].append(point.scores[y])
        if not at_x:
            continue
        places, values, bands = sorted(at_x), [], []
        for scores in map(at_x.__getitem__, places):
            ends = [end for each in scores for end in (each.low, each.value, each.high) if end is not None]
            values.append(np.mean([each.value for each in scores]))
            bands.append((min(ends), max(ends)))
        colour = colours[index % len(colours)]
        axes.plot(places, values, marker=MARKERS[index % len(MARKERS)], markersize=4, color=colour, gid=name)
        lows, highs = zip(*bands, strict=True)
        axes.fill_between(places, lows, highs, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=AXIS_LABELS[x], ylabel=AXIS_LABELS.get(y, y))
    if x == "symbols":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(ScalarFormatter())
    if y.endswith("loss_db"):
        axes.set(yscale="log", ylim=LOSS_RANGE_DB, yticks=[0.1, 0.2, 0.5, 1, 2, 5, 10, 20])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.axhline(1, color="black", linestyle=":", linewidth=1)
    axes.grid(alpha=0.3)

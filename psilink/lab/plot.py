"""The one plotter of result files."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, ScalarFormatter

from psilink.lab.results import REQUESTED, Point
from psilink.picture import save_figure
from shared.errors import InputError

AXIS_LABELS = {
    "symbols": "real symbols a map",
    "rate": "symbols per element",
    "elements": "elements",
    "snr_db": "SNR (dB)",
    "gain_loss_db": "gain loss (dB)",
    "tail_loss_db": "gain loss, 95th percentile (dB)",
    "nmse_db": "NMSE (dB)",
    "spectral_efficiency": "rate of each user (bit/s/Hz)",
    "leak_db": "leak (dB)",
    "error_sidelobes_db": "error's sidelobes (dB)",
    "state_error_rate": "share of wrong states",
    "share_over_3db": "share of maps that lose over 3 dB",
    "power_loss_db": "received power lost (dB)",
}
PANEL_FIELDS = {
    "maps": "{}", "channel": "{}", "fading": "{} fading", "snr_db": "{:g} dB", "symbols": "{} symbols",
}  # fmt: skip
LINEAR_LOSS_DB, MOST_LOSS_DB = 0.1, 25
COLUMN_WIDTH_IN, PANEL_WIDTH_IN = 3.5, 3.0
PERFECT = "perfect control"
MARKERS = "osD^v<>ph*XP"


def plot_points(
    points: Sequence[Point],
    x: str,
    y: str,
    path: Path | None,
    title: str = "",
    width_in: float | None = None,
    y_label: str | None = None,
) -> Figure:
    """One line for each series and one panel for each setting of the rest. Seeds are averaged.

    The band is the confidence interval or, over several seeds, their range. With no width, a PDF or SVG is as wide as
    a paper's column, and any other picture is for a screen.
    """
    if x not in ("symbols", "rate", "elements", "snr_db"):
        raise InputError(f"the x axis is symbols, rate, elements or snr_db, not {x!r}")
    if width_in is not None and not 2 <= width_in <= 40:
        raise InputError(f"a figure is 2 to 40 inches wide, not {width_in:g}")
    scored = [point for point in points if y in point.scores]
    if not scored:
        known = sorted({name for point in points for name in point.scores})
        raise InputError(f"no point has the score {y!r}: there are {', '.join(known)}")
    panels: dict[str, list[Point]] = defaultdict(list)
    for point in scored:
        panels[_panel_title(point, x)].append(point)
    names = list(dict.fromkeys(point.series for point in scored))
    width_in = width_in or (COLUMN_WIDTH_IN if path and path.suffix.lower() in (".pdf", ".svg") else None)
    layout = _Layout.of(len(panels), len(names) + 1, width_in)
    with rc_context({"text.parse_math": False, "font.size": layout.font_points}):  # a user's names stay text
        figure = Figure(figsize=layout.size_in, layout="constrained")
        lines: dict[str | None, Line2D] = {}
        for index, (heading, members) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(layout.rows, layout.columns, index)
            axes.set_title(heading, fontsize="medium")
            _draw_panel(axes, members, names, x, y)
            axes.set(xlabel=AXIS_LABELS[x], ylabel=y_label or AXIS_LABELS.get(y, y))
            lines |= {line.get_gid(): line for line in axes.lines if line.get_gid()}
        shown = [name for name in (*names, PERFECT) if name in lines]
        figure.legend(
            [lines[x] for x in shown], shown, loc="outside lower center", ncols=layout.legend_columns, frameon=False
        )
        if title:
            figure.suptitle(title)
        if path:
            save_figure(figure, path)
    return figure


class _Layout(NamedTuple):
    rows: int
    columns: int
    legend_columns: int
    font_points: float
    size_in: tuple[float, float]

    @classmethod
    def of(cls, panels: int, lines: int, width_in: float | None) -> "_Layout":
        columns = min(panels, 3 if panels != 4 else 2, max(int((width_in or 99) // PANEL_WIDTH_IN), 1))
        font_points, width_in = (8, width_in) if width_in else (10, max(5.2 * columns, 8))
        rows, legend_columns = math.ceil(panels / columns), 1 + (width_in > 2 * PANEL_WIDTH_IN)
        legend_in = 1.6 * font_points / 72 * math.ceil(lines / legend_columns)
        return cls(
            rows,
            columns,
            legend_columns,
            font_points,
            (width_in, rows * min(0.7 * width_in / columns, 4) + legend_in + 0.3),
        )


def _panel_title(point: Point, x: str) -> str:
    hidden = {"snr_db"} if x == "snr_db" else {"symbols"}
    if point.fading == "fast":
        hidden.add("fading")
    parts = [form.format(getattr(point, name)) for name, form in PANEL_FIELDS.items() if name not in hidden]
    if offset_db := point.believed_snr_db - point.snr_db:
        parts.append(f"believed {offset_db:+g} dB")
    return ", ".join(filter(None, parts))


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
    if perfect := [point.scores[REQUESTED + y].value for point in points if REQUESTED + y in point.scores]:
        axes.axhline(float(np.mean(perfect)), color="black", linestyle="--", linewidth=1, gid=PERFECT)
    if x == "symbols":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(ScalarFormatter())
    if y in ("gain_loss_db", "tail_loss_db", "power_loss_db"):
        # Linear near zero, so that perfect control has its place.
        axes.set_yscale("symlog", linthresh=LINEAR_LOSS_DB, linscale=0.3)
        axes.set_yticks([0, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20])
        axes.set_ylim(min(-0.02, *(point.scores[y].value for point in points)), MOST_LOSS_DB)
        axes.axhline(0, color="black", linestyle="--", linewidth=1, gid=PERFECT)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.axhline(1, color="black", linestyle=":", linewidth=1)
    axes.grid(alpha=0.3)

"""From finished runs to each figure's plot, each paper's result file, and the verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from psilink.lab.plot import plot_points
from psilink.lab.reproduce import claims, complexity
from psilink.lab.reproduce.plan import BOOSTED, MAIN_BIT_NETWORKS, RATES, SCALING, SURFACE
from psilink.lab.reproduce.runs import Run
from psilink.lab.reproduce.uncoded import UNCODED
from psilink.lab.results import Point, Results


class Figure(NamedTuple):
    file: str
    title: str
    x: str
    series: Sequence[str]
    where: claims.Where = lambda point: True


RATE_SERIES = ("prompt", "no prompt", "fixed rate", UNCODED)
PROMPT_FIGURES = [
    Figure(
        "figure-6",
        "Figure 6: across SNRs and channels",
        "snr_db",
        ("prompt", "no prompt", "fixed channel", UNCODED),
        claims.half_rate,
    ),
    Figure(
        "figure-7",
        "Figure 7: across rates",
        "rate",
        [*RATE_SERIES, *(each + BOOSTED for each in RATE_SERIES)],
        claims.figure_7,
    ),
    Figure(
        "figure-8",
        "Figure 8: uniform maps, separate weights for each size",
        "elements",
        [f"rate {rate}" for rate in RATES],
    ),
    Figure(
        "figure-9",
        "Figure 9: prompts",
        "rate",
        ("prompt", "soft prompt only", "encoder and decoder prompts", UNCODED),
        claims.figure_9,
    ),
    Figure(
        "figure-10",
        "Figure 10: decoders",
        "rate",
        ("prompt", "attention decoder", "convolutional decoder", "gated residual decoder", UNCODED),
        claims.figure_10,
    ),
]
GAPSCN_FIGURES = [
    Figure(
        "gapscn-networks",
        "NMSE on the bits",
        "snr_db",
        (*MAIN_BIT_NETWORKS, UNCODED),
    ),
    Figure(
        "gapscn-attention",
        "Attention and GDN",
        "snr_db",
        ("GAPSCN", "no global branch", "no GDN", "SE", "TSE", "CBAM", "triplet"),
    ),
    Figure(
        "gapscn-denoiser",
        "S-GAPSCN's denoiser",
        "snr_db",
        ("S-GAPSCN", "S-GAPSCN with AGSN", "S-GAPSCN without JAAMSN"),
    ),
]
FIGURES = {"prompt": PROMPT_FIGURES, "gapscn": GAPSCN_FIGURES}


def write_report(finished: Sequence[tuple[Run, list[Point]]], folder: Path) -> list[dict[str, Any]]:
    """Returns the verdicts."""
    verdicts = []
    for paper in dict.fromkeys(run.paper for run, _ in finished):
        runs = [run for run, _ in finished if run.paper == paper]
        points = [point for run, made in finished if run.paper == paper for point in made] + _uncoded(runs)
        of_4x4 = [point for point in points if point.shape == SURFACE.shape]
        judged = [row for each in claims.COMPARISONS if (row := each.judge(of_4x4))]
        if paper == "prompt":
            table = complexity.prompt_table()
            judged.append(claims.judge_scaling(points))
            judged += claims.judge_prompt_table(table)
        else:
            table = complexity.gapscn_table()
            judged += claims.judge_gapscn_table(table)
        points = [*of_4x4, *(_named_by_rate(point) for point in points if point.series == SCALING)]
        Results(points=points, tables={"claims": judged, "complexity": table}).write(folder / f"{paper}.json")
        for figure in FIGURES[paper]:
            shown = [point for point in points if point.series in figure.series and figure.where(point)]
            if len({point.series for point in shown}) > 1:  # a smaller budget leaves some comparisons out
                plot_points(shown, figure.x, "nmse_db", folder / f"{figure.file}.png", figure.title)
        verdicts += judged
    return verdicts


def _uncoded(runs: Sequence[Run]) -> list[Point]:
    """Under the conditions of each figure's main network."""
    names = {"prompt": UNCODED, "prompt" + BOOSTED: UNCODED + BOOSTED, SCALING: UNCODED, "GAPSCN": UNCODED}
    return [point for run in runs if run.series in names and not run.seed for point in run.uncoded(names[run.series])]


def _named_by_rate(point: Point) -> Point:
    """Figure 8 has a line for each rate."""
    return point.model_copy(update={"series": f"rate {min(RATES, key=lambda rate: abs(rate - point.rate))}"})

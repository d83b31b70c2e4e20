"""`psilink.evaluate` and `psilink.plot`: the lab as a library."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from psilink.files.boards import BoardLike, as_board
from psilink.lab.baselines.registry import CodecObject, Scheme
from psilink.lab.evaluate.channels import Channels
from psilink.lab.evaluate.map_sets import GeneratedMaps, MapSet, StoredMaps
from psilink.lab.evaluate.sweep import plan_trials, summarise
from psilink.lab.evaluate.tally import Score
from psilink.lab.evaluate.trial import Sweep
from psilink.lab.plot import COLUMN_WIDTH_IN, plot_points
from psilink.lab.results import Results
from psilink.picture import check_picture_output
from shared.arrays import States
from shared.choices import choose
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.rate import symbols_at_rate
from shared.maps.interpret import Reading, interpret
from shared.scores import CommonPhase, Objective
from shared.surface import Surface

DEFAULT_RATES = (0.05, 0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True, repr=False)
class Evaluation:
    results: Results  # which `write` stores, as `psilink evaluate --out` does
    states: list[States | None]  # for each row of `table`, what the surface took [N, H, W]; None for the Shannon bound
    own_scores: tuple[str, ...] = ()

    @property
    def table(self) -> list[dict[str, Any]]:
        """One row for each codec, length and link. `pandas.DataFrame` takes it as it is."""
        return self.results.rows()

    @property
    def symbols_needed(self) -> list[dict[str, Any]]:
        return self.results.tables["symbols_needed"]

    def __repr__(self) -> str:
        return "Evaluation" + repr(self.results).removeprefix("Results")


def evaluate(
    maps: ArrayLike | str = "multipath",
    codecs: Iterable[Any] | Mapping[str, Any] = ("beam", "packed"),
    *,
    symbols: ArrayLike = (),
    rate: ArrayLike = (),
    snr_db: ArrayLike = LinkModel.snr_db,
    snr_error_db: ArrayLike = 0.0,
    score: Score | Mapping[str, Score] | None = None,
    channels: Channels | ArrayLike | None = None,
    protect: ArrayLike | None = None,
    bits: int | None = None,
    unit: str | None = None,
    shape: tuple[int, int] | None = None,
    board: BoardLike = None,
    count: int = 500,
    frames: int = 1000,
    target_loss_db: ArrayLike = 1.0,
    data_snr_db: float = Sweep.data_snr_db,
    objective: str = Objective.GAIN,
    common_phase: str = CommonPhase.COUNTS,
    models: Iterable[Path | str] = (),
    seed: int = 0,
    **link: Any,
) -> Evaluation:
    """Send the same maps with each codec, at each length and SNR, over the same draws of the link.

    `maps` are [N, H, W], or a scenario's name. `codecs` are names as for `psilink evaluate --codec`, and objects with
    `encode` and `decode`; a mapping gives each a label. `score(requested, applied)` takes the states of all maps, and
    gives a number for each map or one for all. `link` may give the `channel`, `fading`, `receiver` and `rician_k_db`.
    """
    if min(count, frames) < 1:
        raise InputError("count and frames must be at least 1")
    map_set = _map_set(maps, Reading(bits, unit, shape, board=as_board(board)), channels, protect, count, seed)
    rates = _listed(rate) or (() if _listed(symbols) else DEFAULT_RATES)
    lengths = [*map(int, _listed(symbols)), *(symbols_at_rate(each, map_set.surface) for each in rates)]
    sweep = Sweep(map_set, tuple(map(Path, models)), tuple(_listed(snr_error_db)), frames, seed, data_snr_db)
    links, labelled = [LinkModel(each, **link) for each in _listed(snr_db)], _schemes(codecs)
    scored = choose(Objective, objective), choose(CommonPhase, common_phase)
    own_scores = {"score": score} if callable(score) else dict(score or {})
    planned = [(label, plan_trials(sweep, [scheme], lengths, links, *scored)) for label, scheme in labelled]
    points, states = [], []
    for label, trials in planned:
        for point, tally in itertools.chain.from_iterable(trial.run(own_scores) for trial in trials):
            points.append(point.model_copy(update={"series": label or point.series}))
            states.append(tally.first_states() if tally else None)
    results = summarise(points, _listed(target_loss_db)).model_copy(update={"command": "psilink.evaluate"})
    return Evaluation(results, states, tuple(own_scores))


def plot(
    results: Evaluation | Results | Path | str,
    path: Path | str | None = None,
    *,
    x: str = "symbols",
    y: str | None = None,
    y_label: str | None = None,
    title: str = "",
    width_in: float = COLUMN_WIDTH_IN,
) -> Figure:
    """Draw an evaluation or a result file, and save it if there is a `path`. `y`: your first score, or gain loss."""
    if isinstance(results, Evaluation):
        y = y or next(iter(results.own_scores), None)
        results = results.results
    points = (results if isinstance(results, Results) else Results.read(Path(results))).points
    if path is not None:
        check_picture_output(Path(path))
    return plot_points(points, x, y or "gain_loss_db", None if path is None else Path(path), title, width_in, y_label)


def _listed(values: ArrayLike) -> list[Any]:
    listed: list[Any] = np.ravel(values).tolist()
    return listed


def _schemes(codecs: Iterable[Any] | Mapping[str, Any]) -> Sequence[tuple[str | None, Scheme]]:
    """Each with the label that it was given, if any."""
    many = [codecs] if isinstance(codecs, str) or hasattr(codecs, "encode") else codecs
    labelled: list[tuple[str | None, Scheme]] = []
    for label, codec in many.items() if isinstance(many, Mapping) else ((None, each) for each in many):
        if isinstance(codec, type):
            raise InputError(f"give an instance of {codec.__name__}, not the class")
        name = label or getattr(codec, "name", type(codec).__name__)
        labelled.append((label, codec if isinstance(codec, str) else CodecObject(name, codec)))
    names = [label or str(scheme) for label, scheme in labelled]
    if not names or len(set(names)) < len(names):
        raise InputError("give one or more codecs, each with a name of its own: a dict gives them labels")
    return labelled


def _map_set(maps: ArrayLike | str, reading: Reading, channels: Any, protect: Any, count: int, seed: int) -> MapSet:
    if isinstance(maps, str):
        if channels is not None or protect is not None:
            raise InputError("channels and protect go with your own maps, not with a scenario")
        surface = reading.on_its_board().board or Surface(
            *reading.shape or (16, 16), 4 if reading.bits is None else reading.bits
        )
        return GeneratedMaps(maps, count, surface, seed)
    read = interpret(np.asarray(maps), reading)
    known = channels if channels is None or isinstance(channels, Channels) else Channels.of(channels)
    return StoredMaps("", read.requested, read.surface, known, protect)

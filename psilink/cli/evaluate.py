"""`psilink evaluate`."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.jobs import Scheduler, Workers, run_with_progress
from psilink.cli.output import print_table
from shared.errors import InputError

if TYPE_CHECKING:
    from psilink.lab.results import Point, Results

Value = TypeVar("Value")
List = list[str] | None


@opt.reads_maps
def evaluate(
    file: Annotated[Path | None, Argument(help="Your own maps, in place of a scenario.")] = None,
    scenario: Annotated[str | None, Option(help=f"{opt.SCENARIO_HELP} Or mimo. Default: multipath.")] = None,
    codec: Annotated[List, Option(help="Codecs, baselines or module:Class. Default: beam,packed.")] = None,
    symbols: Annotated[List, Option(help="Lengths.")] = None,
    rate: Annotated[List, Option(help="Lengths, as rates. Default: 0.05,0.1,0.2,0.5,1.")] = None,
    snr: Annotated[List, Option(help="Believed SNRs in dB. Default: 15.")] = None,
    snr_error: Annotated[List, Option(help="The true SNR less the believed one, in dB. Default: 0.")] = None,
    channel: Annotated[List, Option(help="Channels. Default: rayleigh.")] = None,
    fading: Annotated[List, Option(help="fast, block or both. Default: fast.")] = None,
    rician_k: opt.RicianK = 6,
    receiver: opt.Receiver = "mmse",
    objective: opt.Objective = "gain",
    common_phase: opt.CommonPhase = "counts",
    track: Annotated[
        bool,
        Option("--track", help="The file is a route: compare track, stale-beam, stale-kronecker and differential."),
    ] = False,
    feedback: Annotated[
        str | None, Option(help="With --track: states, ack or none, for all alike. Default: none.")
    ] = None,
    target_loss: Annotated[List, Option(help="Find the symbols needed for these losses. Default: 1.")] = None,
    frames: Annotated[int, Option(min=1, max=10**6, help="Frames a point, at least.")] = 1000,
    count: Annotated[int, Option(min=1, max=10**5, help="Maps of a scenario.")] = 500,
    channels: Annotated[Path | None, Option(help="The file's channels: complex .npy [N, H, W], or a .npz.")] = None,
    protect: opt.Protect = None,
    antennas: Annotated[int, Option(min=1, max=64, help="Base-station antennas, for mimo.")] = 4,
    users: Annotated[int, Option(min=1, max=64, help="Users, for mimo.")] = 2,
    data_snr: Annotated[float, Option(min=-50, max=100, help="The users' mean SNR with the requested maps.")] = 20,
    seed: opt.Seed = 0,
    models: opt.Models = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Annotated[Path | None, Option(help="Write the results as JSON. An interrupted sweep resumes.")] = None,
    csv: Annotated[Path | None, Option(help="Write the points as CSV.")] = None,
    plot: Annotated[Path | None, Option(help="Draw gain loss, or NMSE if that is the objective.")] = None,
    as_json: opt.Json = False,
    *,
    map_options: opt.MapOptions,
) -> None:
    """Compare codecs and baselines on one link. Lists take commas, or repeat the option."""
    from psilink.cli.evaluate_tracking import compare_on_route, print_comparison
    from psilink.files.channels import read_array
    from psilink.lab.evaluate.map_sets import GeneratedMaps, MapSet, StoredMaps, read_channels
    from psilink.lab.evaluate.sweep import plan_trials, summarise
    from psilink.lab.evaluate.trial import Sweep
    from psilink.lab.evaluation import DEFAULT_RATES
    from psilink.lab.plot import plot_points
    from psilink.picture import check_picture_output
    from shared.choices import choose
    from shared.files import NAME_START, check_writable
    from shared.link.channel import LinkModel
    from shared.link.rate import symbols_at_rate
    from shared.options import SendOptions
    from shared.scores import CommonPhase, Objective

    for path, check in ((out, check_writable), (csv, check_writable), (plot, check_picture_output)):
        if path:
            check(path)
            opt.check_not_input(path, file, channels, protect)
    if (file and scenario) or ((channels or protect) and not file):
        raise InputError("give a file, with its --channels if you have them, or else --scenario")
    maps: MapSet
    if file:
        read, protected = map_options.read(file), read_array(protect) if protect else None
        maps = StoredMaps(
            file.stem, read.requested, read.surface, read_channels(channels) if channels else None, protected
        )
    else:
        maps = GeneratedMaps(scenario or "multipath", count, map_options.surface(), seed, antennas, users)
    rates = _values(rate, float, "--rate", () if symbols else DEFAULT_RATES)
    lengths = [*_values(symbols, int, "--symbols", ()), *(symbols_at_rate(each, maps.surface) for each in rates)]
    snrs_db, targets_db = (_values(snr, float, "--snr", [15.0]), _values(target_loss, float, "--target-loss", [1.0]))
    kinds = itertools.product(_values(channel, str, "", ["rayleigh"]), _values(fading, str, "", ["fast"]), snrs_db)
    links = [LinkModel(snr_db, kind, rician_k, speed, receiver) for kind, speed, snr_db in kinds]
    if track:
        if not file or any((symbols, rate, snr_error, channels, protect, plot, scheduler)):
            raise InputError(
                "--track takes a file, and none of --symbols, --rate, --snr-error, --channels, --protect, --plot "
                "and --scheduler"
            )
        asked = {"feedback": feedback or "none", "common_phase": common_phase, "objective": objective, "seed": seed}
        each_run = [SendOptions.given(**vars(x), max_loss_db=db, **asked) for x in links for db in targets_db]
        results = compare_on_route(file.name, read, _values(codec, str, "", ()), each_run, frames, models or [])
        _report(results, out, csv, as_json, print_comparison)
        return
    if feedback:
        raise InputError("--feedback needs --track: at fixed lengths nothing is sent again")
    errors_db = tuple(_values(snr_error, float, "--snr-error", [0.0]))
    sweep = Sweep(maps, tuple(each.resolve() for each in models or ()), errors_db, frames, seed, data_snr)
    trials = plan_trials(
        sweep,
        list(dict.fromkeys(_values(codec, str, "", ["beam", "packed"]))),
        lengths,
        links,
        choose(Objective, objective),
        choose(CommonPhase, common_phase),
    )

    with tempfile.TemporaryDirectory() as scratch:
        kept = out or csv or plot
        store = kept.with_name(f"{kept.name[:NAME_START]}.partial") if kept else Path(scratch, "store")
        results = summarise(list(itertools.chain(*run_with_progress(trials, store, workers, scheduler))), targets_db)
        _report(results, out, csv, as_json, _print_results)
        if plot:
            x = "snr_db" if len(snrs_db) > len(set(lengths)) else "symbols"
            plot_points(results.points, x, "nmse_db" if objective == "nmse" else "gain_loss_db", plot)
        shutil.rmtree(store)


def _report(
    results: "Results", out: Path | None, csv: Path | None, as_json: bool, show: Callable[["Results"], None]
) -> None:
    if out:
        results.write(out)
    if csv:
        results.write_csv(csv)
    if as_json:
        print(results.model_dump_json())
    else:
        show(results)


def _values(words: List, kind: Callable[[str], Value], option: str, default: Sequence[Value]) -> list[Value]:
    try:
        return [kind(word.strip()) for each in words or () for word in each.split(",")] or list(default)
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, not {' '.join(words or ())!r}") from None


def _print_results(results: "Results") -> None:
    def link(row: dict[str, object]) -> str:
        believed = f" (believed {row['believed_snr_db']:g})" * (row["believed_snr_db"] != row["snr_db"])
        return f"{row['channel']}{' block' * (row['fading'] == 'block')} {row['snr_db']:g} dB{believed}"

    def score(point: "Point", name: str) -> str:
        return f"{point.scores[name].value:.2f}" if name in point.scores else ""

    def needed(row: dict[str, object]) -> str:
        return (
            f"{'at most ' * bool(row['at_most'])}{row['symbols']:.0f}"
            if row["symbols"]
            else f"over {row['longest_tried']}"
        )

    columns = {"gain_loss_db": "loss dB", "tail_loss_db": "tail dB", "nmse_db": "NMSE dB", "state_error_rate": "errors"}
    columns |= {"leak_db": "leak dB"} if "leak_db" in results.points[0].scores else {}
    rows = ([x.series, link(vars(x)), str(x.symbols), *(score(x, name) for name in columns)] for x in results.points)
    print_table(["codec", "link", "symbols", *columns.values()], rows)
    needs = (row for row in results.tables["symbols_needed"] if row["score"] == "gain_loss_db")
    rows = ([row["series"], link(row), f"{row['target_db']:g}", needed(row)] for row in needs)
    print_table(["codec", "link", "target dB", "symbols needed"], rows)

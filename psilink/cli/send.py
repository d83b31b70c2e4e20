"""`psilink send` and `simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note, print_json, progress_bar
from shared.errors import InputError
from shared.serving.addresses import DEFAULT_BS

if TYPE_CHECKING:
    from psilink.sender import Sender
    from shared.delivery import Delivery

TARGET_MISSED = 3


@opt.reads_maps
def send_or_simulate(
    context: typer.Context,
    file: Annotated[Path, Argument(help=opt.FILE_HELP)],
    bs: Annotated[
        str, Option(envvar="PSILINK_BS", metavar="HOST:PORT", help="The base station (send only).")
    ] = DEFAULT_BS,
    models: Annotated[
        list[Path] | None, Option("--model", help="A model bundle, or a folder of them (simulate only).")
    ] = None,
    codec: Annotated[str | None, Option(help=opt.CODEC_HELP)] = None,
    rate: opt.Rate = None,
    symbols: opt.Symbols = None,
    max_loss_db: opt.MaxLoss = None,
    protect: opt.Protect = None,
    max_leak_db: Annotated[
        float | None, Option("--max-leak", metavar="DB", help="Also keep the mean leak into those channels below this.")
    ] = None,
    snr_db: Annotated[float, Option("--snr", metavar="DB", help="Per symbol, before fading.")] = 15,
    channel: Annotated[str, Option(help="awgn, rayleigh or rician; or digital, for packets.")] = "rayleigh",
    rician_k_db: opt.RicianK = 6,
    fading: opt.Fading = "fast",
    receiver: opt.Receiver = "mmse",
    objective: opt.Objective = "gain",
    feedback: opt.Feedback = "states",
    track: opt.Track = False,
    common_phase: opt.CommonPhase = "counts",
    lossless: opt.Lossless = False,
    drop: Annotated[float, Option(help="The share of frames that the link loses.")] = 0,
    delay_ms: Annotated[float, Option("--delay", metavar="MS", help="What the link adds to each frame.")] = 0,
    period_ms: Annotated[
        float | None, Option(metavar="MS", help="The time between maps. Delay and drops then act on a virtual clock.")
    ] = None,
    dwell_ms: Annotated[float, Option(metavar="MS", help="Each map stays on the surface for at least this long.")] = 0,
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Add a line for each write to the surface: CSV, or else JSON Lines.")
    ] = None,
    irs: Annotated[str | None, Option(metavar="NAME", help="The surface, if the base station has several.")] = None,
    tls: opt.TlsFolder = None,
    seed: opt.Seed = 0,
    out: Annotated[Path | None, Option(help="Write the applied maps here.")] = None,
    plot: Annotated[Path | None, Option(help="Draw sent and applied maps and their beams here.")] = None,
    as_json: opt.Json = False,
    *,
    map_options: opt.MapOptions,
) -> None:
    from psilink.files.channels import read_array
    from psilink.files.write_log import log_writes
    from psilink.files.writers import check_map_output, write_map_file
    from shared.options import OPTION_FIELDS, SendOptions, new_stream_name

    given = {name: value for name, value in context.params.items() if name in OPTION_FIELDS}
    options = SendOptions.given(**given, stream=new_stream_name(), record_writes=log is not None)
    if plot:
        from psilink.picture import check_picture_output, draw_delivery

        check_picture_output(plot)
    client = None if context.info_name == "simulate" else _client(bs, tls, models or [])
    maps = map_options.read(file, client.board(irs) if client and not map_options.board else None)
    if out:
        check_map_output(out, maps.surface)
        opt.check_not_input(out, file, protect)
    if log:
        opt.check_not_input(log, file, map_options.board, protect)
        if any(other and other.resolve() == log.resolve() for other in (out, plot)):
            raise InputError("--log needs a file of its own")
        log_writes(log, [])
    channels = read_array(protect) if protect else None
    sender = client or _simulator(models or [], codec)
    with progress_bar() as bar:
        task = bar.add_task("sending", total=len(maps.requested))

        def on_batch(part: "Delivery") -> None:
            bar.advance(task, len(part.states))
            if log:
                log_writes(log, part.writes)

        delivery = sender.deliver(maps.requested, maps.surface, options, on_batch=on_batch, protect=channels)
    if out:
        write_map_file(out, delivery.states, maps.surface)
    if plot:
        draw_delivery(delivery, plot)
    summary = delivery.summary()
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)
    if unconfirmed := summary.get("unconfirmed_maps"):
        note(f"no IRS confirmed {unconfirmed} maps: their states and scores are those of a link with no noise")
    if missed := int(delivery.target_missed.sum()):
        leak = "" if max_leak_db is None else f" and a leak of {max_leak_db:g} dB"
        note(
            f"warning: {missed} of {len(maps.requested)} maps could not be brought within "
            f"{options.target_loss_db:g} dB{leak}; they went as well as they could"
        )
        raise typer.Exit(TARGET_MISSED)


def _simulator(models: list[Path], codec: str | None) -> "Sender":
    from psi_codecs.cpu import use_threads
    from psilink.simulator import Simulator
    from shared.options import AUTO_CODEC

    use_threads()
    return Simulator(models, [codec] if codec and codec != AUTO_CODEC else [])


def _client(bs: str, tls: Path | None, models: list[Path]) -> "Sender":
    if models:
        raise InputError("the nodes hold the models: give --model to `psilink up`, or use `psilink simulate`")
    from psilink.client import Client

    return Client(bs, tls)


def _print_summary(summary: dict[str, Any]) -> None:
    stages = ", ".join(
        f"{stage.removesuffix('_s')} {1e3 * seconds / summary['maps']:.2f}"
        for stage, seconds in summary["times"].items()
    )
    rows = [
        ("maps", ", ".join(f"{count} by {codec}" for codec, count in summary["codecs"].items())),
        ("bytes a map", f"{summary['bytes']:.1f}")
        if "bytes" in summary
        else ("symbols a map", f"{summary['symbols']:.1f}"),
        ("gain loss", f"{summary['gain_loss_db']:.2f} dB (worst map {summary['worst_gain_loss_db']:.2f} dB)"),
        ("NMSE", "undefined" if summary["nmse_db"] is None else f"{summary['nmse_db']:.2f} dB"),
        ("error sidelobes", f"{summary['error_sidelobes_db']:.1f} dB"),
        *([("leak", f"{summary['leak_db']:.1f} dB")] if "leak_db" in summary else []),
        ("silent maps", str(summary["silent_maps"])),
        ("maps sent again", str(summary["resent_maps"])),
        ("maps not taken", f"{summary['unsure_maps']} unsure, {summary['dropped_maps']} dropped"),
        ("late frames", str(summary["late_frames"])),
        ("ms a map", stages),
    ]
    for name, value in rows:
        print(f"{name:16}{value}")

"""`psilink bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from psilink.cli import options as opt
from psilink.cli.output import note, print_json, print_table
from shared.errors import InputError

LABELS = {
    "decoder": "decoder",
    "tracking_step": "tracking step, 16x16",
    "decoder_prompt_4x4": "shipped 4x4 prompt decoder",
    "decoder_paper_onnx": "baseline: paper-size decoder, ONNX",
    "decoder_paper_torch": "baseline: paper-size decoder, torch",
    "encoder": "encoder",
    "encoder_rate_control": "encoder with rate control",
    "encoder_paper_torch": "baseline: paper-size encoder, torch",
    "irs_round_trip": "IRS node over gRPC",
    "echo_stream": "baseline: gRPC echo, open stream",
    "whole_path": "client to surface and back",
    "echo_unary": "baseline: gRPC echo, unary",
    "tracked_path": "a tracked map, there and back",
    "echo_beside_tracking": "baseline: stream echo, beside that",
    "file_sent": "a map of a long file, sent",
    "file_simulated": "baseline: the same, simulated",
}
Address = Option(metavar="HOST:PORT", help="Time this node, and start none. --bs needs --irs.")


def bench(
    codec: Annotated[str, Option(help="The codec to time.")] = "beam",
    shape: opt.Shape = "16x16",
    bits: opt.Bits = 4,
    symbols: Annotated[int | None, Option(help="Symbols per map. Default: 52, or half the elements if fewer.")] = None,
    scenario: Annotated[str, Option(help=opt.SCENARIO_HELP)] = "multipath",
    frames: Annotated[int, Option(min=50, help="Timed calls of each decoder; slower stages take fewer.")] = 2000,
    irs: Annotated[str | None, Address] = None,
    bs: Annotated[str | None, Address] = None,
    move_surface: Annotated[bool, Option("--move-surface", help="Go on if the IRS drives real hardware.")] = False,
    scaling: Annotated[bool, Option("--scaling", help="Also time the codec from 16x16 to 256x256.")] = False,
    rate_hz: Annotated[
        float | None, Option(min=0.1, max=1e5, help="Also send --frames maps at this fixed rate.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the latencies of --rate-hz here.")] = None,
    soak: Annotated[int | None, Option(min=1, metavar="FRAMES", help="Also send this many in mixed shapes.")] = None,
    models: opt.Models = None,
    tls: opt.TlsFolder = None,
    as_json: opt.Json = False,
) -> None:
    """Time the decoder, the IRS node and the whole path, beside their baselines."""
    from psi_codecs.cpu import use_threads
    from psilink.bench import compute, load, network
    from psilink.bench.ratios import ratios_of
    from psilink.bench.soak import run_soak
    from psilink.bench.timing import Latency
    from psilink.bench.workload import Workload
    from psilink.hardware import describe_hardware
    from psilink.picture import check_picture_output
    from shared.options import SendOptions

    if plot:
        check_picture_output(plot)
        if not rate_hz:
            raise InputError("--plot needs --rate-hz")
    use_threads()
    surface, models = opt.surface_of(shape, bits), models or []
    symbols = min(52, surface.elements // 2) if symbols is None else symbols
    options = SendOptions(codec=codec, symbols=symbols, seed=0, virtual_only=not move_surface)
    workload = Workload(models, scenario, surface, options)
    with network.connected(network.Targets(irs, bs, tls, models, move_surface)) as (connection, client):
        if board := client.board():
            surface, workload = board, Workload(models, scenario, board, options)
        described = {"rows": surface.rows, "cols": surface.cols, "bits": surface.bits, "symbols": options.symbols}
        report: dict[str, Any] = {
            "version": 1,
            "hardware": describe_hardware(),
            "workload": {"codec": codec, "scenario": scenario, **described},
        }
        note(f"timing {codec} on {scenario} maps, {surface}, {options.symbols} symbols")
        times = network.time_nodes(workload, connection, client, frames)
        times |= network.time_long_file(workload, client, frames)
        if rate_hz:
            shots = load.run_load(workload, client, rate_hz, frames)
            report["open_loop"] = load.summarise_load(shots, rate_hz)
            if plot:
                load.draw_load(shots, rate_hz, plot)
        if soak:
            report["soak"] = run_soak(connection, models, soak)
        status = connection.status()
    report["irs"] = {
        name: getattr(status, name) for name in ("peak_memory_mib", "memory_budget_mib", "latency_budget_ms")
    }
    report["irs"]["frames"] = dict(status.frames)
    times = compute.time_codecs(workload, frames) | times
    if scaling:
        times |= compute.time_scaling(models, scenario, surface.bits, options, frames)
    report["timings"] = {name: Latency.of(each)._asdict() for name, each in times.items()}
    report["streamed_maps_per_second"] = report["timings"]["file_sent"]["per_second"]
    ratios = ratios_of(times)
    report["ratios"] = {name: ratio.value for name, ratio in ratios.items()}
    report["ratio_ranges"] = {name: [ratio.least, ratio.most] for name, ratio in ratios.items()}
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _print_report(report: dict[str, Any]) -> None:
    rows = (
        [LABELS.get(name, name.replace("_", " ")), *(f"{value:,.0f}" for value in each.values())]
        for name, each in report["timings"].items()
    )
    print_table(["", "p50 us", "p99 us", "max us", "frames/s"], rows)
    for name, ratio in report["ratios"].items():
        print("{}: {:.2f} ({:.2f} to {:.2f})".format(name.replace("_", " "), ratio, *report["ratio_ranges"][name]))
    for part in ("irs", "open_loop", "soak"):
        for name, value in report.get(part, {}).items():
            shown = (
                ", ".join(f"{count} {outcome}" for outcome, count in value.items())
                if isinstance(value, dict)
                else value
            )
            print(f"{part} {name}: {round(shown, 1) if isinstance(shown, float) else shown}".replace("_", " "))
    print(report["hardware"])

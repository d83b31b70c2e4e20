"""`psilink bench`."""

from typing import Annotated

from typer import Option

from psilink.cli import options as opt
from psilink.cli.output import note, print_json, print_table

LABELS = {
    "decoder": "decoder",
    "decoder_prompt_4x4": "shipped 4x4 prompt decoder",
    "decoder_paper_onnx": "baseline: paper-size decoder, ONNX Runtime",
    "decoder_paper_torch": "baseline: paper-size decoder, PyTorch",
    "encoder": "encoder",
    "encoder_rate_control": "encoder with rate control",
    "encoder_paper_torch": "baseline: paper-size encoder, PyTorch",
    "irs_round_trip": "IRS node over gRPC",
    "echo_stream": "baseline: gRPC echo, open stream",
    "whole_path": "client to surface and back",
    "echo_unary": "baseline: gRPC echo, unary",
}
# Ratios of medians: name -> (numerator, denominator).
RATIOS = {
    "paper_decoder_over_decoder": ("decoder_paper_onnx", "decoder"),
    "paper_decoder_over_prompt_4x4": ("decoder_paper_onnx", "decoder_prompt_4x4"),
    "paper_encoder_over_rate_control": ("encoder_paper_torch", "encoder_rate_control"),
    "irs_round_trip_over_echo": ("irs_round_trip", "echo_stream"),
}


def bench(
    codec: Annotated[str, Option(help="The codec to time.")] = "beam",
    shape: opt.Shape = "16x16",
    bits: opt.Bits = 4,
    symbols: Annotated[int | None, Option(help="Symbols per map. Default: 52, or half the elements if fewer.")] = None,
    scenario: Annotated[str, Option(help=opt.SCENARIO_HELP)] = "multipath",
    frames: Annotated[int, Option(min=50, help="Timed calls of each decoder; slower stages take fewer.")] = 2000,
    irs: Annotated[
        str | None, Option(envvar="PSILINK_IRS", metavar="HOST:PORT", help="Time this IRS node, and start none.")
    ] = None,
    bs: Annotated[
        str | None, Option(envvar="PSILINK_BS", metavar="HOST:PORT", help="Time this base station; needs --irs.")
    ] = None,
    scaling: Annotated[bool, Option(help="Also time the codec from 16x16 to 128x128.")] = False,
    models: opt.Models = None,
    as_json: opt.Json = False,
) -> None:
    """Time the decoder, the IRS node and the whole path, beside their baselines."""
    from bs_encoder.station import use_one_thread
    from psilink.bench.compute import time_codecs, time_scaling
    from psilink.bench.network import time_nodes
    from psilink.bench.workload import Workload
    from psilink.hardware import describe_hardware
    from shared.errors import InputError
    from shared.options import SendOptions

    if bs and not irs:
        raise InputError("--bs needs --irs, the node that it drives")
    use_one_thread()
    surface = opt.surface_of(shape, bits)
    options = SendOptions(codec=codec, symbols=min(52, surface.elements // 2) if symbols is None else symbols, seed=0)
    workload = Workload(models or (), scenario, surface, options)
    note(f"timing {codec} on {scenario} maps, {surface}, {options.symbols} symbols")
    network = time_nodes(workload, models or (), irs, bs, frames)
    timings = time_codecs(workload, frames) | network.timings
    if scaling:
        timings |= time_scaling(models or (), scenario, surface.bits, options, frames)
    ratios = {name: timings[over].p50_us / timings[under].p50_us for name, (over, under) in RATIOS.items()}
    ratios["streamed_over_single_maps"] = network.streamed_maps_per_second / timings["whole_path"].per_second
    if as_json:
        print_json(
            {
                "version": 1,
                "hardware": describe_hardware(),
                "workload": {"codec": codec, "scenario": scenario, **vars(surface), "symbols": options.symbols},
                "timings": {name: latency._asdict() for name, latency in timings.items()},
                "streamed_maps_per_second": network.streamed_maps_per_second,
                "ratios": ratios,
                "irs": network.irs,
            }
        )
        return
    rows = (
        [LABELS.get(name, name.replace("_", " ")), *(f"{value:,.0f}" for value in each)]
        for name, each in timings.items()
    )
    print_table(["", "p50 us", "p99 us", "max us", "frames/s"], rows)
    for name, ratio in ratios.items():
        print(f"{name.replace('_', ' ')}: {ratio:.2f}x")
    print(f"a streamed file: {network.streamed_maps_per_second:,.0f} maps/s")
    print("IRS peak memory: {peak_memory_mib:.0f} of {memory_budget_mib:g} MiB".format(**network.irs))
    print("IRS frames over {latency_budget_ms:g} ms: {frames_late}".format(**network.irs))
    print(describe_hardware())

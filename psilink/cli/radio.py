"""`psilink modulate` and `demodulate`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note, print_json, progress_bar
from psilink.cli.send import TARGET_MISSED
from shared.errors import InputError

if TYPE_CHECKING:
    from bs_encoder.radio_port import RadioFrame
    from shared.arrays import States

MARGIN_SYMBOLS = 16  # of silence at each end of a file, so that a filter's delay cuts off no burst
SPACING_HELP = "Samples for each symbol, 2 to 64."


@opt.reads_maps
def modulate(
    context: typer.Context,
    file: Annotated[Path, Argument(metavar="MAPS", help=opt.FILE_HELP)],
    out: Annotated[Path, Argument(metavar="OUT", help="Samples, as .cf32, .sigmf-meta with .sigmf-data, or .sigmf.")],
    codec: Annotated[str | None, Option(help=opt.CODEC_HELP)] = None,
    rate: opt.Rate = None,
    symbols: opt.Symbols = None,
    max_loss_db: opt.MaxLoss = None,
    snr_db: Annotated[float, Option("--snr", metavar="DB", help="The SNR to design for, in whole dB.")] = 15,
    channel: Annotated[str, Option(help="The channel to design for: awgn, rayleigh or rician.")] = "rayleigh",
    objective: opt.Objective = "gain",
    track: opt.Track = False,
    common_phase: opt.CommonPhase = "counts",
    samples_per_symbol: Annotated[int, Option(help=SPACING_HELP)] = 4,
    gap: Annotated[int, Option(min=0, max=10**8, metavar="SAMPLES", help="Silence after each burst.")] = 0,
    sample_rate: Annotated[float | None, Option(min=1, max=1e12, metavar="HZ", help="For SigMF's metadata.")] = None,
    models: opt.Models = None,
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
    *,
    map_options: opt.MapOptions,
) -> None:
    """Turn maps into bursts of I/Q samples, one for each map."""
    import numpy as np

    from psi_codecs.cpu import use_threads
    from psilink.files.recordings import check_recording_output, writing_samples
    from psilink.radio.encoder import Encoder
    from shared.options import AUTO_CODEC, OPTION_FIELDS
    from shared.radio.burst import HEADER_SNR_DB, burst_samples
    from shared.radio.pulses import pulse_of

    check_recording_output(out)
    opt.check_not_input(out, file)
    pulse, maps, totals = pulse_of(samples_per_symbol), map_options.read(file), Counter[str]()
    use_threads()
    given = {name: value for name, value in context.params.items() if name in OPTION_FIELDS}
    encoder = Encoder(models=models or [], codecs=[codec] if codec and codec != AUTO_CODEC else [], **given)
    with writing_samples(out, samples_per_symbol, sample_rate) as write, progress_bar() as bar:
        task, margin = (
            bar.add_task("modulating", total=len(maps.requested)),
            np.zeros(MARGIN_SYMBOLS * samples_per_symbol, np.complex64),
        )

        def take(frame: "RadioFrame") -> None:
            write(np.pad(burst := burst_samples(*frame, pulse), (0, gap)))
            totals.update(payload=len(frame.symbols), samples=len(burst))
            bar.advance(task)

        write(margin)
        delivery = encoder.send(maps, take)
        write(margin)
    count = len(maps.requested)
    result = {
        "version": 1,
        "maps": count,
        "codecs": delivery.summary()["codecs"],
        "payload_iq_symbols": totals["payload"] / count,
        "burst_iq_symbols": totals["samples"] / samples_per_symbol / count,
        "target_missed_maps": int(delivery.target_missed.sum()),
    }
    if as_json:
        print_json(result)
    else:
        print(
            "{maps} bursts of {burst_iq_symbols:.1f} I/Q symbols, of which {payload_iq_symbols:.1f} are payload".format(
                **result
            )
        )
    if snr_db < HEADER_SNR_DB:
        note(f"note: the symbols are designed for {snr_db:g} dB, but a burst's header needs about {HEADER_SNR_DB:g} dB")
    if result["target_missed_maps"]:
        note(f"warning: {result['target_missed_maps']} of {count} maps could not be brought within the loss target")
        raise typer.Exit(TARGET_MISSED)


def demodulate(
    file: Annotated[Path, Argument(metavar="IN", help="Samples: raw complex float32, or SigMF.")],
    out: Annotated[Path, Argument(metavar="MAPS", help="The maps that a surface would have taken.")],
    shape: opt.Shape = None,
    bits: opt.Bits = None,
    board: opt.BoardFile = None,
    samples_per_symbol: Annotated[int | None, Option(help=f"{SPACING_HELP} Default: the file's own, or 4.")] = None,
    models: opt.Models = None,
    codecs: opt.OwnCodecs = None,
    as_json: opt.Json = False,
) -> None:
    """Find the bursts in a recording, and turn them back into maps."""
    from irs_decoder.controller import Controller
    from irs_decoder.drivers.virtual import VirtualSurface
    from irs_decoder.radio import apply_bursts
    from irs_decoder.runtime import Runtime
    from psi_codecs.registry import Codecs
    from psilink.files.recordings import read_samples
    from psilink.files.writers import check_map_output, write_map_file
    from psilink.radio.decoder import agreed_surface
    from psilink.radio.report import BurstReport
    from shared.link.outcomes import Outcome
    from shared.maps.batching import join
    from shared.radio.header import HeaderFormat
    from shared.radio.pulses import USUAL_SAMPLES_PER_SYMBOL, pulse_of
    from shared.radio.receiver import BurstReceiver
    from shared.surface import parse_shape

    surface = agreed_surface(None if shape is None else parse_shape(shape), bits, board)
    check_map_output(out, surface)
    opt.check_not_input(out, file)
    (samples, stated), runtime = read_samples(file), Runtime()
    held, report = Codecs(runtime, models or [], codecs or []), BurstReport()
    pulse = pulse_of(stated or USUAL_SAMPLES_PER_SYMBOL if samples_per_symbol is None else samples_per_symbol)
    receiver = BurstReceiver(HeaderFormat(surface, held.names_by_id()), pulse)

    def taken() -> Iterator["States"]:
        for burst, answer in apply_bursts(samples, receiver, Controller(held, runtime, VirtualSurface())):
            report.add(burst, answer.outcome)
            if answer.outcome == Outcome.APPLIED and answer.states is not None:
                yield answer.states[None]
        if not report.map_indices:
            found = f"{report.unsure} unsure and {receiver.refused} damaged" * bool(report.unsure + receiver.refused)
            raise InputError(
                f"{file} holds no sound burst for a {surface} surface{f' ({found})' * bool(found)}: "
                "check the surface, the samples per symbol and the models"
            )

    write_map_file(out, join(taken()), surface)
    result = report.summary(receiver.refused)
    if as_json:
        print_json(result)
    else:
        print(
            "{maps} maps at {snr_db:.1f} dB; {missed_maps} missed between them, "
            "{unsure_bursts} bursts unsure and {damaged_bursts} damaged or cut off".format(**result)
        )

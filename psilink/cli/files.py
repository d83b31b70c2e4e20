"""`psilink convert`, `compress` and `decompress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note, print_json, progress_bar
from shared.errors import InputError

Out = Annotated[Path | None, Option("--out", help="The file to write, in place of the second argument.")]
Target = Annotated[Path | None, Argument(metavar="[OUT]", help="The file to write.")]


@opt.reads_maps
def convert(
    file: Annotated[Path, Argument(metavar="IN", help=opt.FILE_HELP)],
    out: Annotated[Path, Argument(metavar="OUT", help="States, as .npy, .npz, .mat, .csv, .txt, .json or .hex.")],
    *,
    map_options: opt.MapOptions,
) -> None:
    """Read maps as every other command does, and write their states."""
    from psilink.files.writers import write_map_file

    opt.check_not_input(out, file)
    maps = map_options.read(file)
    write_map_file(out, maps.states, maps.surface)


@opt.reads_maps
def compress(
    file: Annotated[Path, Argument(metavar="IN", help=opt.FILE_HELP)],
    target: Target = None,
    out: Out = None,
    max_loss: Annotated[float | None, Option(metavar="DB", help="Keep every map within this. Default: 1.")] = None,
    lossless: opt.Lossless = False,
    track: opt.Track = False,
    common_phase: opt.CommonPhase = "counts",
    as_json: opt.Json = False,
    *,
    map_options: opt.MapOptions,
) -> None:
    """Turn maps into packets for a reliable link, one for each map."""
    from psilink.digital import compress_maps, decompress_stream
    from shared import scores
    from shared.delivery import Delivery, StageTimes
    from shared.files import replacing
    from shared.options import DIGITAL_CHANNEL, SendOptions

    options = SendOptions(
        max_loss_db=max_loss, lossless=lossless, channel=DIGITAL_CHANNEL, track=track, common_phase=common_phase
    )
    path = _output(file, target, out)
    maps = map_options.read(file)
    with replacing(path) as stream, progress_bar() as bar:
        packets = bar.track(compress_maps(maps, options), len(maps.requested), description="compressing")
        sizes = [stream.write(packet) for packet in packets]
    with path.open("rb") as stream:
        decoded, _ = decompress_stream(stream, maps.surface.board)
    gains = Delivery(maps.surface, maps.requested, decoded, [], StageTimes(), None, common_phase).gains
    result = {
        "version": 1,
        "maps": len(sizes),
        "bytes": sum(sizes) / len(sizes),
        "worst_bytes": max(sizes),
        "raw_bytes": maps.surface.elements * maps.surface.bits / 8,
        "gain_loss_db": scores.gain_loss_db(gains),
        "worst_gain_loss_db": scores.gain_loss_db(gains.min(keepdims=True)),
    }
    if as_json:
        print_json(result)
    else:
        print(
            "{maps} packets of {bytes:.1f} bytes on average and {worst_bytes} at most (raw: {raw_bytes:g}); "
            "gain loss {gain_loss_db:.2f} dB, {worst_gain_loss_db:.2f} dB at worst".format(**result)
        )


def decompress(
    file: Annotated[Path, Argument(metavar="IN", help="Packets, from `psilink compress`.")],
    target: Target = None,
    out: Out = None,
    board: opt.BoardFile = None,
) -> None:
    """Turn packets back into maps."""
    from psilink.digital import decompress_stream
    from psilink.files.boards import as_board
    from psilink.files.reader import reading_file
    from psilink.files.writers import write_map_file

    path, real = _output(file, target, out), as_board(board)
    with reading_file(file), file.open("rb") as stream:
        states, surface = decompress_stream(stream, real)
    write_map_file(path, states, surface)
    note(f"wrote {len(states)} x {surface} to {path}")


def _output(file: Path, target: Path | None, out: Path | None) -> Path:
    from shared.files import check_writable

    path = target or out
    if path is None or (target and out):
        raise InputError("name the file to write, once: as the second argument or with --out")
    check_writable(path)
    opt.check_not_input(path, file)
    return path

"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from psilink.cli.output import note
from shared.errors import InputError

if TYPE_CHECKING:
    from shared.maps.interpret import Maps
    from shared.surface import Surface

SCENARIO_HELP = "uniform, los, multipath, rich, twohop, multiuser, nearfield or designed."
FILE_HELP = "Maps: .npy, .npz, .mat, .json, CSV or text, or OpenSourceRIS hex lines."
CODEC_HELP = "auto, beam, packed, prompt or your own. Default: your own model if one fits, else auto."

Bits = Annotated[int | None, Option(help="Bits per element, 1 to 8.")]
Unit = Annotated[str | None, Option(help="What the file's values are: state, rad, deg, pi, turn or phasor.")]
Shape = Annotated[str | None, Option(metavar="HxW", help="Rows and columns of one map.")]
Order = Annotated[str | None, Option(help="How flat maps were flattened: row or column.")]
Var = Annotated[str | None, Option(help="The array to read, in a file of several.")]
Lossless = Annotated[bool, Option("--lossless", help="Keep every state exactly.")]
Track = Annotated[bool, Option("--track", help="The maps follow one another in time: send only what has changed.")]
CommonPhase = Annotated[str, Option(help="counts, or free if a phase common to all elements is no loss.")]
Feedback = Annotated[str, Option(help="What the base station may act on: states (the applied map), ack or none.")]
Seed = Annotated[int, Option(min=0, max=2**64 - 1, help="The same seed gives the same result.")]
Fading = Annotated[str, Option(help="fast (drawn for each I/Q sample) or block (once per frame).")]
Receiver = Annotated[str, Option(help="mmse, or blind for no equaliser.")]
RicianK = Annotated[float, Option("--rician-k", metavar="DB", help="The Rician channel's K factor.")]
Objective = Annotated[str, Option(help="gain or nmse, for a codec that can optimise either.")]
TlsFolder = Annotated[
    Path | None, Option("--tls", envvar="PSILINK_TLS", help="A folder of ca.pem, cert.pem and key.pem, for mutual TLS.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Models = Annotated[
    list[Path] | None,
    Option("--model", envvar="PSILINK_MODEL", help="A model bundle, or a folder of them; repeatable."),
]
OwnCodecs = Annotated[
    list[str] | None,
    Option("--codec", envvar="PSILINK_CODEC", help="A codec of your own: module:Class, or its name; repeatable."),
]


def surface_of(shape: str | None, bits: int | None) -> "Surface":
    """The surface of generated maps: 16x16 with 4 bits, unless the options say otherwise."""
    from shared.surface import Surface, parse_shape

    return Surface(*parse_shape(shape or "16x16"), 4 if bits is None else bits)


def check_not_input(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is an input file, and writing it would replace your maps")


def read_maps(
    file: Path, bits: int | None, unit: str | None, shape: str | None, order: str | None, var: str | None
) -> "Maps":
    """Read a user's file, and say how it was read."""
    from psilink.files.reader import read_map_file
    from shared.maps.interpret import Reading
    from shared.surface import parse_shape

    maps = read_map_file(file, Reading(bits, unit, None if shape is None else parse_shape(shape), order, var))
    note(f"{file}: {maps}")
    return maps

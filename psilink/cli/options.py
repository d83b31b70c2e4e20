"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from psilink.cli.output import note
from shared.errors import InputError

if TYPE_CHECKING:
    from shared.boards.board import Board
    from shared.maps.interpret import Maps, Reading
    from shared.surface import Surface

SCENARIO_HELP = "uniform, los, multipath, rich, twohop, multiuser, nearfield or designed."
FILE_HELP = "Maps: .npy, .npz, .mat, .json, .xlsx, CSV or text, hex patterns, or a grey image."
CODEC_HELP = "auto, beam, packed, prompt or your own. Default: your own model if one fits, else auto."

Bits = Annotated[int | None, Option(help="Bits per element, 1 to 8.")]
Shape = Annotated[str | None, Option(metavar="HxW", help="Rows and columns of one map.")]
BoardFile = Annotated[
    Path | None, Option("--board", metavar="FILE.toml", help="A real board's states, faults and layout.")
]
Rate = Annotated[float | None, Option(help="Symbols per element.")]
Symbols = Annotated[int | None, Option(help="Symbols per map.")]
MaxLoss = Annotated[
    float | None, Option("--max-loss", metavar="DB", help="The fewest symbols that keep this gain loss. Default: 1.")
]
Protect = Annotated[
    Path | None, Option(metavar="CHANNELS.npy", help="Cascaded channels to keep nulls on: [V, H, W] or [N, V, H, W].")
]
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


@dataclass(frozen=True)
class MapOptions:
    """How to read a file of maps."""

    bits: Bits = None
    board: BoardFile = None
    unit: Annotated[str | None, Option(help="The file's numbers: state, value, rad, deg, pi, turn or phasor.")] = None
    first_state: Annotated[int, Option(min=-256, max=256, help="What the file calls state 0, such as 1.")] = 0
    shape: Shape = None
    order: Annotated[str | None, Option(help="How flat maps were flattened: row or column.")] = None
    var: Annotated[str | None, Option(help="The array or sheet to read; a.b for a struct's field.")] = None
    columns: Annotated[str | None, Option(metavar="A-B", help="The columns that hold the maps, from 1.")] = None

    def surface(self) -> "Surface":
        """For generated maps, in place of a file."""
        return self._reading().on_its_board().board or surface_of(self.shape, self.bits)

    def read(self, file: Path, known_board: "Board | None" = None) -> "Maps":
        """Read a user's file, and say how it was read. `known_board` stands in where no --board is given."""
        from psilink.files.reader import read_map_file

        maps = read_map_file(file, self._reading(known_board))
        note(f"{file}: {maps}")
        return maps

    def _reading(self, known_board: "Board | None" = None) -> "Reading":
        from psilink.files.boards import as_board
        from shared.maps.interpret import Reading
        from shared.surface import parse_shape

        shape = None if self.shape is None else parse_shape(self.shape)
        columns = None if self.columns is None else _parse_columns(self.columns)
        board = as_board(self.board) or known_board
        return Reading(self.bits, self.unit, shape, self.order, self.var, self.first_state, columns, board)


def reads_maps(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the fields of `MapOptions` as options, in place of its keyword-only parameter `map_options`."""
    fields, own = inspect.signature(MapOptions).parameters, inspect.signature(command).parameters

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def with_options(**given: Any) -> None:
        command(map_options=MapOptions(**{name: given.pop(name) for name in fields}), **given)

    parameters = [*(each for name, each in own.items() if name != "map_options"), *fields.values()]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_options


def _parse_columns(text: str) -> slice:
    first, _, last = text.partition("-")
    if not (first.isdecimal() and (last or first).isdecimal() and 1 <= int(first) <= int(last or first) < 2**31):
        raise InputError(f"columns are written FIRST-LAST and counted from 1, such as 9-12, not {text!r}")
    return slice(int(first) - 1, int(last or first))

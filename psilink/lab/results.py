"""The one schema of every result file, and its export to CSV."""

import csv
import io
import shlex
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from psilink.hardware import describe_hardware
from shared.errors import InputError
from shared.files import replacing
from shared.link.channel import LinkModel
from shared.surface import Surface

REQUESTED = "requested_"  # before a score's name: that score under perfect control


class Estimate(BaseModel, frozen=True):
    """A score, with the ends of its 95% confidence interval where it has one."""

    value: float
    low: float | None = None
    high: float | None = None


class Point(BaseModel, frozen=True):
    """One scheme, at one length, on one link."""

    series: str
    maps: str
    shape: tuple[int, int]
    bits: int
    symbols: int
    snr_db: float
    believed_snr_db: float  # what the sender was told
    channel: str
    fading: str
    receiver: str
    seed: int
    common_phase: Literal["free"] | None = None  # else it counts
    board: str | None = None  # its id
    setting: str = ""  # what a tuned scheme chose here, or a network's size and training
    scores: dict[str, Estimate]

    @classmethod
    def on_link(cls, link: LinkModel, surface: Surface, **fields: Any) -> "Point":
        conditions = {name: getattr(link, name) for name in ("snr_db", "channel", "fading", "receiver")}
        return cls(
            shape=surface.shape,
            bits=surface.bits,
            board=surface.board.id if surface.board else None,
            **conditions,
            **fields,
        )

    @property
    def elements(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def rate(self) -> float:
        return self.symbols / self.elements


def this_command() -> str:
    return shlex.join(["psilink", *sys.argv[1:]])


class Results(BaseModel, frozen=True):
    format: Literal["psilink-results"] = "psilink-results"
    version: Literal[1] = 1
    command: str = Field(default_factory=this_command)
    hardware: str = Field(default_factory=describe_hardware)
    points: list[Point] = []
    tables: dict[str, list[dict[str, Any]]] = {}  # what was worked out from the points, or measured beside them

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{path} is not a result file that this release reads: {fault['loc']}: {fault['msg']}"
            ) from None

    def write(self, path: Path | str) -> None:
        """One point a line, so that version control shows what changed."""
        text = self.model_dump_json(exclude_none=True).replace('{"series"', '\n{"series"')
        with replacing(Path(path)) as stream:
            stream.write(text.encode() + b"\n")

    def __repr__(self) -> str:
        return f"Results({len(self.points)} points of {', '.join(dict.fromkeys(x.series for x in self.points))})"

    def rows(self) -> list[dict[str, Any]]:
        """One for each point; a score's interval is in NAME_low and NAME_high. Tracking has its table instead."""
        return [_flatten(point) for point in self.points] or self.tables.get("tracking", [])

    def write_csv(self, path: Path) -> None:
        rows = [{name: _as_text(x) if isinstance(x, str) else x for name, x in row.items()} for row in self.rows()]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
        with replacing(path) as stream:
            stream.write(text.getvalue().encode("utf-8-sig"))  # the mark tells a spreadsheet the encoding


def _flatten(point: Point) -> dict[str, Any]:
    row = point.model_dump(exclude={"scores"}) | {"shape": "{}x{}".format(*point.shape), "rate": point.rate}
    for name, score in point.scores.items():
        row |= {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}
    return row


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as =A1 as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

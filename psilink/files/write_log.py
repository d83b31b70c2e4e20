"""The record of a measurement campaign: a line for each write to the surface."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

from shared.delivery import Write
from shared.errors import InputError

VERSION = 1
COLUMNS = "version", *Write._fields


def log_writes(path: Path, writes: Iterable[Write]) -> None:
    """Adds to the file, so that no record is lost. A .csv has the states in one cell; any other is JSON Lines."""
    try:
        with path.open("a", newline="", encoding="utf-8") as stream:
            if path.suffix.lower() != ".csv":
                stream.writelines(json.dumps({"version": VERSION} | write.as_json()) + "\n" for write in writes)
                return
            table = csv.writer(stream)
            table.writerows([COLUMNS] * (not stream.tell()))
            for write in writes:
                states = "" if write.states is None else " ".join(map(str, write.states.ravel().tolist()))
                table.writerow([VERSION, *write[:-1], states])
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None

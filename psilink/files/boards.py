"""Reading a board file."""

import tomllib
from pathlib import Path

from psilink.files.reader import read_table, reading_file
from shared.boards.board import Board
from shared.boards.description import TABLE_KEYS, checked_shape
from shared.errors import InputError

BoardLike = Board | Path | str | None
SHIPPED = Path(__file__).parents[2] / "shared" / "boards"


def read_board(path: Path | str) -> Board:
    """A TOML file, as docs/boards.md describes it, or the name of one that comes with psilink."""
    path = Path(path)
    if not path.exists() and (shipped := SHIPPED / f"{path}.toml").exists() and len(path.parts) == 1:
        path = shipped
    with reading_file(path):
        try:
            keys = tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"a board file is TOML in UTF-8: {error}") from None
        shape = checked_shape(keys)
        files = {key: path.parent / keys[key] for key in TABLE_KEYS if isinstance(keys.get(key), str)}
        return Board.of(keys | {key: read_table(file, shape) for key, file in files.items()})


def as_board(board: BoardLike) -> Board | None:
    return board if board is None or isinstance(board, Board) else read_board(board)

"""What the commands print. Results go to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(title, justify="right" if index else "left") for index, title in enumerate(header))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_header=any(header))
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def progress_bar() -> "Progress":
    """A bar that shows on a terminal only, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4)

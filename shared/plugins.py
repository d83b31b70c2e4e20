"""Loading the user's own code, named on their own command line."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from shared.errors import InputError


def load_object(name: str) -> Any:
    """`package.module:Name`, which may be in the current folder, or `path/to/file.py:Name`."""
    module, _, attribute = name.rpartition(":")
    folder = Path(module).resolve().parent if module.endswith(".py") else Path.cwd()
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(f"{Path(module).stem if module.endswith('.py') else module}:{attribute}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load {name}: {error}") from None


def split_argument(words: str) -> tuple[str, str | None]:
    """`module:Class[:ARGUMENT]` -> `module:Class`, and the argument. A path may have colons of its own."""
    match = re.fullmatch(r"(.*?\.py:\w+|[\w.]+:[\w.]+):(.*)", words, re.DOTALL)
    return (match[1], match[2]) if match else (words, None)

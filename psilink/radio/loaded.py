"""Keeping models loaded from one call of `encode` or `decode` to the next."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from shared.models.catalog import manifests_in
from shared.plugins import split_argument

Loaded = TypeVar("Loaded")


def loaded_once(load: Callable[..., Loaded], models: Iterable[Path | str], names: Iterable[str]) -> Loaded:
    """`load(models, names)`, which is called again only once a model, or a codec's checkpoint, has changed."""
    folders, names = tuple(map(Path, models)), tuple(names)
    contents = tuple(each.read_bytes() for folder in folders for each in manifests_in(folder))
    return cast(Loaded, _loaded(load, folders, names, (contents, *map(_argument_stamp, names))))


def _argument_stamp(name: str) -> tuple[int, int] | None:
    """The time and size of the file in `module:Class:FILE`. A checkpoint is too long to read for each frame."""
    if argument := split_argument(name)[1]:
        with suppress(OSError):  # it is no file
            stat = Path(argument).stat()
            return stat.st_mtime_ns, stat.st_size
    return None


@lru_cache(maxsize=8)
def _loaded(load: Callable[..., Any], folders: tuple[Path, ...], names: tuple[str, ...], contents: object) -> Any:
    return load(folders, names)

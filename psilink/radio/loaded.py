"""Keeping models loaded from one call of `encode` or `decode` to the next."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from shared.models.catalog import manifests_in

Loaded = TypeVar("Loaded")


def loaded_once(load: Callable[..., Loaded], models: Iterable[Path | str], names: Iterable[str]) -> Loaded:
    """`load(models, names)`, which is called again only once a model in those folders has been replaced."""
    folders = tuple(map(Path, models))
    contents = tuple(each.read_bytes() for folder in folders for each in manifests_in(folder))
    return cast(Loaded, _loaded(load, folders, tuple(names), contents))


@lru_cache(maxsize=8)
def _loaded(load: Callable[..., Any], folders: tuple[Path, ...], names: tuple[str, ...], contents: object) -> Any:
    return load(folders, names)

"""The bundles that a node holds: the user's bundles first, then those shipped in the package."""

from collections.abc import Iterable
from pathlib import Path

from shared.errors import InputError
from shared.models.bundle import MANIFEST_FILE, Bundle

SHIPPED_MODELS = Path(__file__).parent


def manifests_in(folder: Path) -> list[Path]:
    """Its own, or else those of its subfolders."""
    return list(folder.glob(MANIFEST_FILE)) or sorted(folder.glob(f"*/{MANIFEST_FILE}"))


def _bundles_in(folder: Path) -> list[Bundle]:
    """A folder that holds none is opened all the same, for the error."""
    return [Bundle.open(manifest.parent) for manifest in manifests_in(folder)] or [Bundle.open(folder)]


class Catalog:
    def __init__(self, folders: Iterable[Path] = ()) -> None:
        shipped = _bundles_in(SHIPPED_MODELS)
        given = [bundle for folder in folders for bundle in _bundles_in(folder)]
        self.own = [bundle for bundle in given if bundle.digest not in {each.digest for each in shipped}]
        by_label: dict[str, Bundle] = {}
        for bundle in self.own:
            if by_label.setdefault(bundle.label, bundle).digest != bundle.digest:
                first = by_label[bundle.label].folder
                raise InputError(f"{first} and {bundle.folder} are both {bundle.label} models: give one")
        for bundle in shipped:
            by_label.setdefault(bundle.label, bundle)
        self.bundles = list(by_label.values())

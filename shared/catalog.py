"""The models that a node holds: the user's bundles first, then those shipped in the package."""

from collections.abc import Iterable
from pathlib import Path

from shared.bundle import MANIFEST_FILE, Bundle
from shared.errors import InputError
from shared.surface import Surface

SHIPPED_MODELS = Path(__file__).with_name("models")


def _bundles_in(folder: Path) -> list[Bundle]:
    """`folder` itself, or the bundles that are its subfolders."""
    inside = sorted(folder.glob(f"*/{MANIFEST_FILE}"))
    if inside and not (folder / MANIFEST_FILE).exists():
        return [Bundle.open(manifest.parent) for manifest in inside]
    return [Bundle.open(folder)]


class Catalog:
    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self.own = [bundle for folder in folders for bundle in _bundles_in(folder)]
        by_label: dict[str, Bundle] = {}
        for bundle in self.own:
            if by_label.setdefault(bundle.label, bundle).id != bundle.id:
                first = by_label[bundle.label].folder
                raise InputError(f"{first} and {bundle.folder} are both {bundle.label} models: give one")
        for bundle in _bundles_in(SHIPPED_MODELS):
            by_label.setdefault(bundle.label, bundle)
        self.bundles = list(by_label.values())

    def labels_by_id(self) -> dict[str, str]:
        return {bundle.id: bundle.label for bundle in self.bundles}

    def find(self, codec: str, surface: Surface) -> Bundle:
        of_codec = [bundle for bundle in self.bundles if bundle.codec == codec]
        if not of_codec:
            known = sorted({bundle.codec for bundle in self.bundles})
            raise InputError(f"unknown codec {codec!r}: the models here are {', '.join(known)}")
        for bundle in of_codec:
            if bundle.fits(surface):
                return bundle
        raise InputError(
            f"no {codec} model fits the shape {surface.rows}x{surface.cols} "
            f"(loaded: {', '.join(bundle.label for bundle in of_codec)}): "
            "make one with `psilink train` and load it with --model"
        )

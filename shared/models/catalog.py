"""The models that a node holds: the user's bundles first, then those shipped in the package."""

from collections.abc import Iterable
from pathlib import Path

from shared.errors import InputError
from shared.models.bundle import MANIFEST_FILE, Bundle
from shared.surface import Surface

SHIPPED_MODELS = Path(__file__).parent


def _bundles_in(folder: Path) -> list[Bundle]:
    """`folder` itself, or the bundles that are its subfolders."""
    inside = sorted(folder.glob(f"*/{MANIFEST_FILE}"))
    if inside and not (folder / MANIFEST_FILE).exists():
        return [Bundle.open(manifest.parent) for manifest in inside]
    return [Bundle.open(folder)]


class Catalog:
    def __init__(self, folders: Iterable[Path] = ()) -> None:
        shipped = _bundles_in(SHIPPED_MODELS)
        given = [bundle for folder in folders for bundle in _bundles_in(folder)]
        self.own = [bundle for bundle in given if bundle.id not in {each.id for each in shipped}]
        by_label: dict[str, Bundle] = {}
        for bundle in self.own:
            if by_label.setdefault(bundle.label, bundle).id != bundle.id:
                first = by_label[bundle.label].folder
                raise InputError(f"{first} and {bundle.folder} are both {bundle.label} models: give one")
        for bundle in shipped:
            by_label.setdefault(bundle.label, bundle)
        self.bundles = list(by_label.values())

    def labels_by_id(self) -> dict[str, str]:
        return {bundle.id: bundle.label for bundle in self.bundles}

    def find(self, codec: str, surface: Surface) -> list[Bundle]:
        """The codec's models for this surface: one, or one for each fixed length."""
        of_codec = [bundle for bundle in self.bundles if bundle.codec == codec]
        if fitting := [bundle for bundle in of_codec if bundle.fits(surface)]:
            return fitting
        problem = f"no {codec} model fits a {surface} surface" if of_codec else f"unknown codec {codec!r}"
        raise InputError(
            f"{problem}: the models here are {', '.join(bundle.label for bundle in self.bundles)}; "
            "`psilink train` makes another, and --model loads it"
        )

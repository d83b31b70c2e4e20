"""Codecs by name: the built-in ones, those of installed packages, and the user's own `module:Class`."""

import hashlib
import inspect
import pkgutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from psi_codecs.base import Codec
from psi_codecs.bundled import BundledCodec, GraphRuntime
from psi_codecs.own import as_codec
from psi_codecs.packed.codec import PackedCodec
from psi_codecs.packets.codec import ChainedPacketCodec, PacketCodec
from psi_codecs.patterns.codec import pattern_codecs
from psi_codecs.patterns.kinds import PATTERNS
from shared.errors import InputError
from shared.models.catalog import Catalog
from shared.plugins import load_object, split_argument
from shared.surface import Surface

ENTRY_POINTS = "psilink.codecs"
BUILT_IN = {
    "prompt": "psi_codecs.prompt.codec:PromptCodec",
    "beam": "psi_codecs.beam.codec:BeamCodec",
    "packed": "psi_codecs.packed.codec:PackedCodec",
    "track": "psi_codecs.track.codec:TrackCodec",
    "exported": "psi_codecs.exported:ExportedCodec",
    "gapscn": "psi_codecs.gapscn.codec:GapscnCodec",
    "s-gapscn": "psi_codecs.gapscn.codec:SGapscnCodec",
    "pscdn": "psi_codecs.gapscn.codec:PscdnCodec",
    "attention-csinet": "psi_codecs.gapscn.codec:AttentionCsiNetCodec",
    "saldr": "psi_codecs.gapscn.codec:SaldrCodec",
}


class UnknownCodec(InputError):
    """No codec has this name."""


def codec_class(name: str) -> Any:
    """The class that the user's own command line names. Never give it a name from a bundle or a request."""
    return load_object(split_argument(name)[0]) if ":" in name else _installed_class(name)


def model_class(name: str) -> Any:
    """As `codec_class`, for the `psi_codecs.model.Model` that is trained for the codec."""
    if name in (*PATTERNS, "exported") or not issubclass(kind := codec_class(name), BundledCodec):
        raise InputError(f"{name} has no model to train")
    return kind.model_class()


def _installed_class(name: str) -> Any:
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name])
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = ", ".join([*(each for each in BUILT_IN if each != "exported"), *PATTERNS, *sorted(installed.names)])
        raise UnknownCodec(f"unknown codec {name!r}: use {known}, or name your own with --codec module:Class")
    return installed[name].load()


def _own_codec(kind: Any, words: str) -> Codec:
    """Its id covers its source file, and its argument or the file that this names."""
    class_name, argument = split_argument(words)
    try:
        made = kind() if argument is None else kind(argument)
    except (TypeError, OSError) as error:
        raise InputError(f"cannot make {words}: {error}") from None
    codec = as_codec(made, getattr(made, "name", class_name.rpartition(":")[2]))
    given = (argument or "").encode()
    with suppress(OSError):
        given = Path(argument or "").read_bytes()
    codec.id = hashlib.sha256(codec.name.encode() + Path(inspect.getfile(kind)).read_bytes() + given).hexdigest()[:16]
    return codec


class Codecs:
    """The codecs that a node holds: the user's own first, then the shipped ones."""

    def __init__(self, runtime: GraphRuntime, models: Iterable[Path] = (), names: Iterable[str] = ()) -> None:
        """`models` are folders of bundles, and `names` are further codecs, as for `codec_class`."""
        catalog = Catalog(models)
        held = {*PATTERNS, *(bundle.name for bundle in catalog.own if bundle.name != bundle.codec)}
        named = {name: codec_class(name) for name in names if name not in held}
        for name, kind in named.items():
            if not isinstance(kind, type):
                raise InputError(f"{name} is not a class")
        bundled = {name: kind for name, kind in named.items() if issubclass(kind, BundledCodec)}
        plain = {name: _own_codec(kind, name) for name, kind in named.items() if name not in bundled}
        classes = {kind.name: kind for kind in bundled.values()}
        models_held = [(classes.get(x.codec) or _installed_class(x.codec))(x, runtime) for x in catalog.bundles]
        self.own: list[Codec] = [*plain.values(), *(each for each in models_held if each.bundle in catalog.own)]
        patterns = pattern_codecs(next(each for each in models_held if isinstance(each, PackedCodec)))
        self.by_id: dict[str, Codec] = {
            each.id: each for each in (*plain.values(), *models_held, *patterns, PacketCodec(), ChainedPacketCodec())
        }
        self._aliases = {name: each.name for name, each in (bundled | plain).items()}

    def names_by_id(self) -> dict[str, str]:
        return {key: codec.name for key, codec in self.by_id.items()}

    def labels_by_id(self) -> dict[str, str]:
        return {key: codec.label for key, codec in self.by_id.items()}

    def find(self, name: str, surface: Surface) -> list[Codec]:
        """The codec's models for this surface: one, or one for each fixed length."""
        return self.find_on_any(name, [surface])[1]

    def find_on_any(self, name: str, surfaces: Sequence[Surface]) -> tuple[Surface, list[Codec]]:
        """The first of these surfaces that the codec fits, and its models for that one."""
        if name == "track":
            raise InputError("track goes on between the frames of other codecs: ask for it with --track")
        analog = [codec for codec in self.by_id.values() if not (codec.digital or codec.tracks)]
        of_name = [codec for codec in analog if codec.name == self._aliases.get(name, name)]
        for surface in surfaces:
            if fitting := [codec for codec in of_name if codec.lengths(surface)]:
                return surface, fitting
        problem = f"no {name} model fits a {surfaces[0]} surface" if of_name else f"unknown codec {name!r}"
        raise InputError(
            f"{problem}: the models here are {', '.join(codec.label for codec in analog)}; "
            "another has to be given to both nodes when they start, or to the simulator"
        )

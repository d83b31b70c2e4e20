"""Model bundles: a folder with a manifest, a safetensors encoder and ONNX decoders. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from shared.errors import InputError
from shared.files import replacing
from shared.link.rate import MAX_RATE
from shared.surface import Surface

MANIFEST_FILE = "manifest.json"
ENCODER_FILE = "encoder.safetensors"

# These are msgspec's classes because the IRS reads them, and pydantic would cost it 11 MiB.
FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")]  # never a path
Count = Annotated[int, Meta(ge=1)]


class DecoderFile(Struct, frozen=True):
    file: FileName
    min_symbols: Count = 1


class Scope(Struct, frozen=True):
    """What a model can carry. None means any."""

    shape: tuple[int, int] | None = None
    bits: int | None = None
    symbols: Count | None = None
    max_rate: Annotated[int, Meta(ge=1, le=MAX_RATE)] = MAX_RATE

    def __post_init__(self) -> None:
        Surface(*(self.shape or (2, 2)), 1 if self.bits is None else self.bits)


class Manifest(Struct, frozen=True, kw_only=True):
    format: Literal["psilink-bundle"] = "psilink-bundle"
    version: Literal[1] = 1
    codec: str
    scope: Scope
    config: dict[str, Any]
    decoders: Annotated[list[DecoderFile], Meta(min_length=1)]
    sha256: dict[FileName, str]
    command: str
    training: dict[str, Any]

    def __post_init__(self) -> None:
        firsts = [each.min_symbols for each in self.decoders]
        if firsts != sorted(set(firsts)) or firsts[0] > (self.scope.symbols or 1):
            raise ValueError("the decoders' min_symbols must rise from the shortest length")


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read a bundle, and check every file against its hash."""
        try:
            manifest = msgspec.json.decode((folder / MANIFEST_FILE).read_bytes(), type=Manifest, strict=False)
        except OSError as error:
            raise InputError(f"{folder} is not a model bundle: {MANIFEST_FILE}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{folder / MANIFEST_FILE} is not a manifest that this release reads: {error}") from None
        bundle = cls(folder, manifest)
        for name in {ENCODER_FILE, *(each.file for each in manifest.decoders), *manifest.sha256}:
            bundle.read(name)
        return bundle

    @classmethod
    def write(cls, folder: Path, files: Mapping[str, bytes], **fields: Any) -> "Bundle":
        """Write `files`, then a manifest of `fields`. The folder is a bundle only once all is there."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        text = msgspec.json.format(msgspec.json.encode(Manifest(sha256=hashes, **fields), enc_hook=float), indent=1)
        manifest = msgspec.json.decode(text, type=Manifest)  # which checks it
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in {**files, MANIFEST_FILE: text + b"\n"}.items():
            with replacing(folder / name) as stream:
                stream.write(content)
        return cls(folder, manifest)

    @cached_property
    def digest(self) -> str:
        """Of all in the bundle that decides what the model does."""
        fields = msgspec.to_builtins(self.manifest)
        essence = {name: fields[name] for name in ("codec", "scope", "config", "decoders", "sha256")}
        return hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def codec(self) -> str:
        return self.manifest.codec

    @property
    def name(self) -> str:
        """What users ask for: its codec, or the name that an exported model was given."""
        return str(self.manifest.config.get("name", self.codec))

    @property
    def label(self) -> str:
        scope = self.manifest.scope
        shape = scope.shape and f"{scope.shape[0]}x{scope.shape[1]}"
        parts = self.name, shape, scope.bits and f"{scope.bits}bit", scope.symbols and f"k{scope.symbols}"
        return "-".join(part for part in parts if part)

    def lengths(self, surface: Surface) -> range:
        """The symbol counts that it can send: none, on a surface that it does not fit."""
        scope = self.manifest.scope
        if scope.shape not in (None, surface.shape) or scope.bits not in (None, surface.bits):
            return range(0)
        return range(scope.symbols or 1, (scope.symbols or scope.max_rate * surface.elements) + 1)

    def read(self, name: str) -> bytes:
        """A file's content, checked against the manifest."""
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.folder / name}: {error.strerror}") from None
        if hashlib.sha256(content).hexdigest() != self.manifest.sha256.get(name):
            raise InputError(f"{self.folder / name} is damaged or altered: its hash is not the manifest's")
        return content

"""Model bundles: a folder with a manifest, a safetensors encoder and ONNX decoders. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, StringConstraints, ValidationError, model_validator

from shared.errors import InputError
from shared.files import replacing
from shared.link.rate import MAX_RATE
from shared.surface import Surface

MANIFEST_FILE = "manifest.json"
ENCODER_FILE = "encoder.safetensors"

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]  # never a path


class DecoderFile(BaseModel, frozen=True):
    file: FileName
    min_symbols: PositiveInt = 1


class Scope(BaseModel, frozen=True):
    """What a model can carry. None means any."""

    shape: tuple[int, int] | None = None
    bits: int | None = None
    symbols: PositiveInt | None = None
    max_rate: int = Field(default=MAX_RATE, ge=1, le=MAX_RATE)

    @model_validator(mode="after")
    def _is_a_surface(self) -> Self:
        Surface(*(self.shape or (2, 2)), 1 if self.bits is None else self.bits)
        return self


class Manifest(BaseModel, frozen=True):
    format: Literal["psilink-bundle"] = "psilink-bundle"
    version: Literal[1] = 1
    codec: str
    scope: Scope
    config: dict[str, Any]
    decoders: list[DecoderFile] = Field(min_length=1)
    sha256: dict[FileName, str]
    command: str
    training: dict[str, Any]

    @model_validator(mode="after")
    def _decodes_every_length(self) -> Self:
        firsts = [each.min_symbols for each in self.decoders]
        if firsts != sorted(set(firsts)) or firsts[0] > (self.scope.symbols or 1):
            raise ValueError("the decoders' min_symbols must rise from the shortest length")
        return self


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read a bundle, and check every file against its hash."""
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
        except OSError as error:
            raise InputError(f"{folder} is not a model bundle: {MANIFEST_FILE}: {error.strerror}") from None
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the file"
            raise InputError(
                f"{folder / MANIFEST_FILE} is not a manifest that this release reads: {where}: {fault['msg']}"
            ) from None
        bundle = cls(folder, manifest)
        for name in {ENCODER_FILE, *(each.file for each in manifest.decoders), *manifest.sha256}:
            bundle.read(name)
        return bundle

    @classmethod
    def write(cls, folder: Path, files: Mapping[str, bytes], **fields: Any) -> "Bundle":
        """Write `files`, then a manifest of `fields`. The folder is a bundle only once all is there."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = Manifest(sha256=hashes, **fields)
        folder.mkdir(parents=True, exist_ok=True)
        text = manifest.model_dump_json(indent=1) + "\n"
        for name, content in {**files, MANIFEST_FILE: text.encode()}.items():
            with replacing(folder / name) as stream:
                stream.write(content)
        return cls(folder, manifest)

    @cached_property
    def digest(self) -> str:
        """Of all in the bundle that decides what the model does."""
        essence = self.manifest.model_dump(mode="json", include={"codec", "scope", "config", "decoders", "sha256"})
        return hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def codec(self) -> str:
        return self.manifest.codec

    @property
    def label(self) -> str:
        scope = self.manifest.scope
        shape = scope.shape and f"{scope.shape[0]}x{scope.shape[1]}"
        parts = self.codec, shape, scope.bits and f"{scope.bits}bit", scope.symbols and f"k{scope.symbols}"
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

"""The encoders that a method can name, and where each one's ONNX model comes from."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol

from features.encoder.weights import (
    Checkpoint,
    EncoderUnavailable,
    Progress,
    cache_folder,
    checksum,
    named,
)
from features.engine.methods import Added, OneOf, catalogue

DEFAULT = "default"
#: Part of a DINOv2 encoder's fingerprint. Raise it whenever ``graph`` gives other results.
GRAPH_VERSION = 1


class Source(Protocol):
    """Where an encoder comes from. Each method may raise ``EncoderUnavailable``."""

    def fingerprint(self) -> str:
        """Identifies the weights, without using the network."""

    def model_file(self) -> Path:
        """The ONNX file. Nothing is downloaded for it."""

    def fetch(self, progress: Progress | None) -> None:
        """Downloads what is missing."""


@dataclass(frozen=True)
class OnnxFile:
    """A model that is on this machine already."""

    path: str | Path

    def fingerprint(self) -> str:
        return checksum(self.model_file())

    def model_file(self) -> Path:
        return Path(self.path)

    def fetch(self, progress: Progress | None) -> None:
        pass


@dataclass(frozen=True)
class Dinov2:
    """A DINOv2 checkpoint, which is assembled into an int8 model in the cache folder."""

    checkpoint: Checkpoint

    def fingerprint(self) -> str:
        if not self._assembled.exists():
            self.checkpoint.on_disk()
        return self._assembled.stem

    def model_file(self) -> Path:
        if not self._assembled.exists():
            self.checkpoint.on_disk()
            self.fetch(None)
        return self._assembled

    def fetch(self, progress: Progress | None) -> None:
        """One process does the work, and the others find the whole file or none."""
        if (target := self._assembled).exists():
            return
        from filelock import FileLock
        from safetensors.numpy import load_file

        from features.encoder.graph import dinov2

        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    model = dinov2(load_file(self.checkpoint.obtain(progress)))
                    with target.with_suffix(".part").open("wb") as file:
                        file.write(model)
                        file.flush()
                        os.fsync(file.fileno())
                    target.with_suffix(".part").replace(target)
        except OSError as error:
            raise EncoderUnavailable(
                f"The encoder cannot be kept in {target.parent}: {error.strerror}. "
                "Name a folder that can be written in IRMA_CACHE_DIR."
            ) from error

    @property
    def _assembled(self) -> Path:
        name = self.checkpoint.repository.rpartition("/")[2]
        return cache_folder() / f"{name}-{self.checkpoint.sha256[:16]}-{GRAPH_VERSION}.onnx"


SMALL = Checkpoint(
    "facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
BASE = Checkpoint(
    "facebook/dinov2-base",
    revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    subfolder="dinov2-base",
)
ENCODERS: dict[str, Source] = {DEFAULT: Dinov2(SMALL), "dinov2-base": Dinov2(BASE)}

#: The type of a method's parameter ``encoder``.
EncoderName = Annotated[str, OneOf(ENCODERS), Added(DEFAULT)]


def register(name: str, source: Source) -> None:
    """Adds an encoder. A package calls this in the module that its entry point names."""
    if ENCODERS.setdefault(name, source) != source:
        raise ValueError(f"An encoder named {name} is registered already.")


def source_of(encoder: str) -> Source:
    """Raises ``EncoderUnavailable``."""
    if _switched_off():
        raise EncoderUnavailable("The encoder is switched off. To use it, unset IRMA_ENCODER.")
    if encoder == DEFAULT and (own := named("IRMA_ENCODER_ONNX")):
        return OnnxFile(own)
    if encoder not in ENCODERS:
        catalogue()  # This loads the installed packages, which a decoder process has not done.
    if encoder not in ENCODERS:
        known = ", ".join(ENCODERS)
        raise EncoderUnavailable(f"There is no encoder named {encoder}. Choose one of: {known}.")
    return ENCODERS[encoder]


def fingerprint(encoder: str = DEFAULT, **other_settings: Any) -> str:
    """Identifies an encoder's weights, without a network. Raises ``EncoderUnavailable``."""
    return source_of(encoder).fingerprint()


def available(encoder: str = DEFAULT) -> bool:
    """Whether pictures can be encoded without a download."""
    try:
        fingerprint(encoder)
    except EncoderUnavailable:
        return False
    return True


def downloadable() -> bool:
    """Whether the default weights are missing, and the admin has not said where to find them."""
    chosen = _switched_off() or any(map(named, ("IRMA_ENCODER_ONNX", "IRMA_ENCODER_DIR")))
    return not chosen and not available()


def _switched_off() -> bool:
    return os.environ.get("IRMA_ENCODER", "").lower() == "off"

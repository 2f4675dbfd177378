"""The encoders that a method can name, and where each one's ONNX model comes from."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol

from features.encoder.layout import USUAL, Layout, OtherLayout
from features.encoder.weights import (
    FILE,
    Checkpoint,
    EncoderUnavailable,
    Progress,
    cache_folder,
    checksum,
    look_up,
    named,
)
from features.engine.contexts import digest
from features.engine.methods import Added, OneOf, catalogue

DEFAULT = "default"
#: Part of a DINOv2 encoder's fingerprint. Raise it whenever ``graph`` gives other results.
GRAPH_VERSION = 1
#: A repository on the hub, as OWNER/NAME. It is also a safe path of two folders.
REPOSITORY = re.compile(r"\w[\w.-]{0,59}/\w[\w.-]{0,95}", re.ASCII)
PIN = "pin.json"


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
    layout: Layout = USUAL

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
        from features.encoder.graph import dinov2

        with _writing(target):
            if not target.exists():
                path = self.checkpoint.obtain(progress)
                weights = self.layout.weights(self.checkpoint.repository, path)
                _write(target, dinov2(weights, self.layout))

    @property
    def _assembled(self) -> Path:
        name = self.checkpoint.repository.rpartition("/")[2]
        parts = [name, self.checkpoint.sha256[:16], str(GRAPH_VERSION)]
        if self.layout != USUAL:
            parts.append(digest(asdict(self.layout))[:8])
        return cache_folder() / f"{'-'.join(parts)}.onnx"


@dataclass(frozen=True)
class HubModel:
    """Any repository with DINOv2's layout. Its first download pins its commit and checksum."""

    repository: str

    def fingerprint(self) -> str:
        return self._pinned().fingerprint()

    def model_file(self) -> Path:
        return self._pinned().model_file()

    def fetch(self, progress: Progress | None) -> None:
        if not self._pin.exists():
            newest = self.newest()
            with _writing(self._pin):
                if not self._pin.exists():
                    self._adopt(newest, progress)
        self._pinned().fetch(progress)

    def newest(self) -> Dinov2:
        """What a first download would take, as far as its settings show that it will do."""
        checkpoint, settings = look_up(self.repository)
        return Dinov2(checkpoint, Layout.read(self.repository, *settings))

    def _adopt(self, model: Dinov2, progress: Progress | None) -> None:
        try:
            model.fetch(progress)
        except OtherLayout:
            self._pin.with_name(FILE).unlink(missing_ok=True)
            raise
        _write(self._pin, json.dumps(asdict(model)).encode())

    @property
    def _pin(self) -> Path:
        return cache_folder() / self.repository / PIN

    def _pinned(self) -> Dinov2:
        try:
            pin = json.loads(self._pin.read_bytes())
            layout = Layout(**{name: tuple(value) for name, value in pin["layout"].items()})
            return Dinov2(Checkpoint(**pin["checkpoint"]), layout)
        except OSError:
            advice = Checkpoint(self.repository, "", "", self.repository).advice
            problem = f"The encoder {self.repository} has not been downloaded. {advice}"
        except (ValueError, TypeError, KeyError):
            problem = f"{self._pin} is damaged. Delete it, and download the encoder again."
        raise EncoderUnavailable(problem)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    """Lets one process at a time make a file in the cache folder."""
    from filelock import FileLock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            yield
    except OSError as error:
        raise EncoderUnavailable(
            f"The encoder cannot be kept in {target.parent}: {error.strerror}. "
            "Name a folder that can be written in IRMA_CACHE_DIR."
        ) from error


def _write(target: Path, content: bytes) -> None:
    with target.with_suffix(".part").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    target.with_suffix(".part").replace(target)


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


class _Names(Collection[str]):
    """Lists the encoders that are registered or pinned here. Any repository's name is valid."""

    def __contains__(self, name: object) -> bool:
        return name in ENCODERS or bool(REPOSITORY.fullmatch(str(name)))

    def __iter__(self) -> Iterator[str]:
        yield from ENCODERS
        pins = sorted(cache_folder().glob(f"*/*/{PIN}"))
        yield from ("/".join(pin.parts[-3:-1]) for pin in pins)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True


NAMES = _Names()
#: The type of a method's parameter ``encoder``.
EncoderName = Annotated[str, OneOf(NAMES), Added(DEFAULT)]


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
    if encoder not in ENCODERS and REPOSITORY.fullmatch(encoder):
        return HubModel(encoder)
    if encoder not in ENCODERS:
        catalogue()  # This loads the installed packages, which a decoder process has not done.
    if encoder not in ENCODERS:
        raise EncoderUnavailable(
            f"There is no encoder named {encoder}. Choose one of: {', '.join(NAMES)}. "
            "Or name a model on the Hugging Face hub, as OWNER/NAME."
        )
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


def check(encoder: str) -> None:
    """Raises ``EncoderUnavailable`` for what a download would refuse. It fetches no weights."""
    if isinstance(source := source_of(encoder), HubModel) and not available(encoder):
        source.newest()


def downloadable() -> bool:
    """Whether the default weights are missing, and the admin has not said where to find them."""
    chosen = _switched_off() or any(map(named, ("IRMA_ENCODER_ONNX", "IRMA_ENCODER_DIR")))
    return not chosen and not available()


def _switched_off() -> bool:
    return os.environ.get("IRMA_ENCODER", "").lower() == "off"

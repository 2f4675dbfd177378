"""An encoder's weights: where they are kept, their checksum and their download."""

import hashlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from features.engine.methods import Unavailable

FILE = "model.safetensors"
#: How long the hub may take to answer before it counts as out of reach.
PATIENCE_SECONDS = 4

#: Takes the bytes done and the bytes in all.
Progress = Callable[[int, int], object]


class EncoderUnavailable(Unavailable):
    """The encoder cannot run on this machine. The message says how to add it."""


def named(variable: str) -> Path | None:
    """The path in an environment variable, unless that is unset or blank."""
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None


def cache_folder() -> Path:
    return (named("IRMA_CACHE_DIR") or platformdirs.user_cache_path("irma")) / "encoder"


def checksum(path: Path) -> str:
    """A file's SHA-256. It is read again only after it has changed."""
    try:
        status = path.stat()
        return _checksum(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise EncoderUnavailable(f"The encoder cannot read {path}: {error.strerror}.") from error


@cache
def _checksum(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """One version of a model's weights on the Hugging Face hub."""

    repository: str
    revision: str
    sha256: str
    #: Its place in the cache folder or in IRMA_ENCODER_DIR: the encoder's name, or "" for the
    #: default one, which IRMA downloads by itself.
    subfolder: str = ""

    @property
    def advice(self) -> str:
        place = f"the subfolder {self.subfolder} of a folder" if self.subfolder else "a folder"
        by_hand = (
            f"{FILE} from https://huggingface.co/{self.repository} on any machine, put it in "
            f"{place} here, and name that folder in the environment variable IRMA_ENCODER_DIR."
        )
        if self.subfolder:
            return f"Run irma download_encoder {self.subfolder}. Or download {by_hand}"
        return f"Download {by_hand}"

    def on_disk(self) -> Path:
        """The checked weights, from the admin's folder or an earlier download."""
        path = (named("IRMA_ENCODER_DIR") or cache_folder()) / self.subfolder / FILE
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a closed folder)
            problem = f"The encoder's weights are not in {path.parent}."
        elif checksum(path) != self.sha256:
            problem = f"{path} is damaged or is not {self.repository}."
        else:
            return path
        raise EncoderUnavailable(f"{problem} {self.advice}")

    def obtain(self, progress: Progress | None) -> Path:
        """The checked weights, downloaded if need be. Never downloads once a folder is named."""
        try:
            return self.on_disk()
        except EncoderUnavailable:
            if named("IRMA_ENCODER_DIR"):
                raise
        _download(self, progress or (lambda done, total: None))
        return self.on_disk()


def _download(checkpoint: Checkpoint, progress: Progress) -> None:
    # The hub's client reads these when it is imported. Xet would keep logs and a cache of its own.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
    import huggingface_hub as hub
    from tqdm import tqdm

    folder = cache_folder() / checkpoint.subfolder
    stopped: list[Exception] = []

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            try:
                progress(int(self.n), int(self.total or 0))
            except Exception as error:
                stopped.append(error)
                raise

    try:
        # The download retries for minutes on a machine without a network. This asks only once.
        address = hub.hf_hub_url(checkpoint.repository, FILE, revision=checkpoint.revision)
        hub.get_hf_file_metadata(address, token=False, timeout=PATIENCE_SECONDS)
        (folder / FILE).unlink(missing_ok=True)
        hub.hf_hub_download(
            checkpoint.repository,
            FILE,
            revision=checkpoint.revision,
            local_dir=folder,
            cache_dir=cache_folder() / "hub",
            token=False,
            tqdm_class=Bar,
        )
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        if stopped:  # The caller's own exception, such as a cancelled job's.
            raise stopped[0] from None
        reason = f"The encoder's weights could not be downloaded ({type(error).__name__})."
        raise EncoderUnavailable(f"{reason} {checkpoint.advice}") from error

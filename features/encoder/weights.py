"""An encoder's weights: where they are kept, their checksum and their download."""

import hashlib
import io
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs

from features.engine.methods import Unavailable

FILE = "model.safetensors"
#: The files that say what the weights are. The second is optional.
SETTINGS = "config.json", "preprocessor_config.json"
#: How long the hub may take to answer before it counts as out of reach.
PATIENCE_SECONDS = 4

#: Takes the bytes done and the bytes in all.
Progress = Callable[[int, int], object]

#: Each search asks many times.
_usual_cache = cache(platformdirs.user_cache_path)


class EncoderUnavailable(Unavailable):
    """The encoder cannot run on this machine. The message says how to add it."""


def named(variable: str) -> Path | None:
    """The path in an environment variable, unless that is unset or blank."""
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None


def cache_folder() -> Path:
    return (named("IRMA_CACHE_DIR") or _usual_cache("irma")) / "encoder"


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
        files = f"{', '.join(SETTINGS)} and {FILE}" if "/" in self.subfolder else FILE
        by_hand = (
            f"{files} from https://huggingface.co/{self.repository} on any machine, put it in "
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


def look_up(repository: str) -> tuple[Checkpoint, list[dict[str, Any]]]:
    """A repository's newest checkpoint, and the contents of SETTINGS. No weights are downloaded.

    Once a folder is named, they are those in its subfolder, and the hub is not asked.
    """
    unknown = Checkpoint(repository, "", "", repository)
    if folder := named("IRMA_ENCODER_DIR"):
        folder /= repository
        if not all(os.path.isfile(folder / name) for name in (FILE, SETTINGS[0])):  # noqa: PTH113
            raise EncoderUnavailable(f"The encoder's files are not in {folder}. {unknown.advice}")
        found = replace(unknown, sha256=checksum(folder / FILE))
        return found, [_settings(repository, folder / name) for name in SETTINGS]
    hub = _hub()
    paths: list[Path | None] = []
    try:
        address = hub.hf_hub_url(repository, FILE)
        newest = hub.get_hf_file_metadata(address, token=False, timeout=PATIENCE_SECONDS)
        found = replace(unknown, revision=newest.commit_hash, sha256=newest.etag)
        for name in SETTINGS:
            try:
                paths.append(_from_hub(found, name))
            except hub.errors.RemoteEntryNotFoundError:
                paths.append(None)
    except hub.errors.RemoteEntryNotFoundError:
        raise EncoderUnavailable(f"{repository} has no {FILE}. No other format is read.") from None
    except hub.errors.RepositoryNotFoundError:
        problem = f"The hub has no model named {repository} that is open to all."
        raise EncoderUnavailable(f"{problem} {unknown.advice}") from None
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        problem = f"The hub did not give {repository} ({type(error).__name__})."
        raise EncoderUnavailable(f"{problem} {unknown.advice}") from error
    if not re.fullmatch("[0-9a-f]{64}", found.sha256 or ""):
        raise EncoderUnavailable(f"The hub gives no checksum for the weights of {repository}.")
    return found, [_settings(repository, path) if path else {} for path in paths]


def _settings(repository: str, path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())} if path.exists() else {}
    except (OSError, ValueError, TypeError):
        raise EncoderUnavailable(f"The {path.name} of {repository} cannot be read.") from None


def _hub() -> ModuleType:
    # The hub's client reads these when it is imported. Xet would keep logs and a cache of its own.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
    import huggingface_hub.errors

    return huggingface_hub


def _from_hub(checkpoint: Checkpoint, name: str, **options: Any) -> Path:
    return Path(
        _hub().hf_hub_download(
            checkpoint.repository,
            name,
            revision=checkpoint.revision or None,
            local_dir=cache_folder() / checkpoint.subfolder,
            cache_dir=cache_folder() / "hub",
            token=False,
            **options,
        )
    )


def _download(checkpoint: Checkpoint, progress: Progress) -> None:
    from tqdm import tqdm

    hub, folder = _hub(), cache_folder() / checkpoint.subfolder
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
        address = hub.hf_hub_url(checkpoint.repository, FILE, revision=checkpoint.revision or None)
        hub.get_hf_file_metadata(address, token=False, timeout=PATIENCE_SECONDS)
        (folder / FILE).unlink(missing_ok=True)
        _from_hub(checkpoint, FILE, tqdm_class=Bar)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        if stopped:  # The caller's own exception, such as a cancelled job's.
            raise stopped[0] from None
        reason = f"The encoder's weights could not be downloaded ({type(error).__name__})."
        raise EncoderUnavailable(f"{reason} {checkpoint.advice}") from error

"""DINOv2-small's weights: where they are kept, their checksum and their download."""

import hashlib
import io
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from features.engine.methods import Unavailable

REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
#: How long the hub may take to answer before it counts as out of reach.
PATIENCE_SECONDS = 4

ADVICE = (
    f"Download {FILE} from https://huggingface.co/{REPOSITORY} on any machine, put it in a folder "
    "here, and name that folder in the environment variable IRMA_ENCODER_DIR."
)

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


def on_disk() -> Path:
    """The checked weights, from the admin's folder or an earlier download."""
    path = (named("IRMA_ENCODER_DIR") or cache_folder()) / FILE
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a closed folder)
        raise EncoderUnavailable(f"The encoder's weights are not in {path.parent}. {ADVICE}")
    if checksum(path) != SHA256:
        raise EncoderUnavailable(f"{path} is damaged or is not {REPOSITORY}. {ADVICE}")
    return path


def obtain(progress: Progress | None) -> Path:
    """The checked weights, downloaded if need be. Never downloads once a folder is named."""
    try:
        return on_disk()
    except EncoderUnavailable:
        if named("IRMA_ENCODER_DIR"):
            raise
    _download(progress or (lambda done, total: None))
    return on_disk()


def _download(progress: Progress) -> None:
    # The hub's client reads these when it is imported. Xet would keep logs and a cache of its own.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
    import huggingface_hub as hub
    from tqdm import tqdm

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
        address = hub.hf_hub_url(REPOSITORY, FILE, revision=REVISION)
        hub.get_hf_file_metadata(address, token=False, timeout=PATIENCE_SECONDS)
        (cache_folder() / FILE).unlink(missing_ok=True)
        hub.hf_hub_download(
            REPOSITORY,
            FILE,
            revision=REVISION,
            local_dir=cache_folder(),
            cache_dir=cache_folder() / "hub",
            token=False,
            tqdm_class=Bar,
        )
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        if stopped:  # The caller's own exception, such as a cancelled job's.
            raise stopped[0] from None
        reason = f"The encoder's weights could not be downloaded ({type(error).__name__})."
        raise EncoderUnavailable(f"{reason} {ADVICE}") from error

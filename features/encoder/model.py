"""Which ONNX model is the encoder on this machine, and how it gets there."""

import os
from pathlib import Path

from features.encoder import weights
from features.encoder.weights import EncoderUnavailable, Progress

#: Names the assembled graph. Raise the number whenever ``graph`` gives other results.
BUILT_IN = f"dinov2-small-{weights.SHA256[:16]}-1"


def fingerprint() -> str:
    """Identifies the encoder's weights, without a network. Raises ``EncoderUnavailable``."""
    if own := _own_model():
        return weights.checksum(own)
    if not _assembled().exists():
        weights.on_disk()
    return BUILT_IN


def available() -> bool:
    """Whether pictures can be encoded without a download."""
    try:
        fingerprint()
    except EncoderUnavailable:
        return False
    return True


def downloadable() -> bool:
    """Whether the weights are missing, and the admin has not said where to find them."""
    chosen = _switched_off() or any(map(weights.named, ("IRMA_ENCODER_ONNX", "IRMA_ENCODER_DIR")))
    return not chosen and not available()


def fetch(progress: Progress | None = None) -> None:
    """Download and assemble what is missing, and load it. Raises ``EncoderUnavailable``.

    ``progress`` is called with the bytes downloaded and the bytes in all.
    """
    from features.encoder.session import encoder

    if not _own_model() and not _assembled().exists():
        _assemble(progress)
    encoder()


def model_file() -> Path:
    """The encoder's ONNX file. It may be assembled here, but nothing is downloaded."""
    if own := _own_model():
        return own
    if not _assembled().exists():
        weights.on_disk()
        _assemble(None)
    return _assembled()


def _switched_off() -> bool:
    return os.environ.get("IRMA_ENCODER", "").lower() == "off"


def _own_model() -> Path | None:
    if _switched_off():
        raise EncoderUnavailable("The encoder is switched off. To use it, unset IRMA_ENCODER.")
    return weights.named("IRMA_ENCODER_ONNX")


def _assembled() -> Path:
    return weights.cache_folder() / f"{BUILT_IN}.onnx"


def _assemble(progress: Progress | None) -> None:
    """One process does the work, and the others find the whole file or none."""
    from filelock import FileLock
    from safetensors.numpy import load_file

    from features.encoder.graph import dinov2

    target = _assembled()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                model = dinov2(load_file(weights.obtain(progress)))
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

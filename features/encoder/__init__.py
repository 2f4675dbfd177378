"""Pretrained encoders: DINOv2, or ONNX models of your own."""

from features.encoder.registry import (
    OnnxFile,
    available,
    check,
    downloadable,
    fingerprint,
    register,
)
from features.encoder.session import fetch
from features.encoder.weights import EncoderUnavailable

__all__ = [
    "EncoderUnavailable",
    "OnnxFile",
    "available",
    "check",
    "downloadable",
    "fetch",
    "fingerprint",
    "register",
]

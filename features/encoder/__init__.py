"""The pretrained encoder: DINOv2-small on onnxruntime, or an admin's own ONNX model."""

from features.encoder.model import available, downloadable, fetch, fingerprint
from features.encoder.weights import EncoderUnavailable

__all__ = ["EncoderUnavailable", "available", "downloadable", "fetch", "fingerprint"]

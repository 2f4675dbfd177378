"""Reads who and what a stored DICOM file is of."""

from features.imaging import metadata
from features.imaging.dicom import _parse
from features.imaging.errors import silence


def identifiers(data: bytes, *, max_pixels: int) -> tuple[str, tuple[str, ...]]:
    """``Radiograph.patient`` and ``instances`` of a stored file, without decoding it."""
    silence("pydicom")
    dataset = _parse(data, max_pixels)
    return metadata.issued_id(dataset, "PatientID"), metadata.instances(dataset)

"""Reads a single-frame DICOM image."""

import io
import re
import zlib
from collections.abc import Collection

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, filereader, uid
from pydicom.pixels import apply_color_lut

from features.imaging import grey, header, metadata
from features.imaging.decoding import stored_values
from features.imaging.display import display
from features.imaging.errors import NotOneImage, OtherModality, UnreadableImage, check_size, silence
from features.imaging.radiograph import Pixels, Radiograph

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SCREENS = {"SCREEN SAVE", "DOSE_INFO", "DOSE REPORT", "EXAM PROTOCOL"}
_HEADER_BYTES = 1 << 20
_SYNTAX_OF_ENCODING: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dicom(
    data: bytes, max_pixels: int, modalities: Collection[str] | None, render: grey.Renderer
) -> Radiograph:
    silence("pydicom")
    dataset = _parse(data, max_pixels)
    _check_pixel_data(dataset)
    if modalities is not None:
        _check_modality(dataset, modalities)
    if (frames := int(header.number(dataset, "NumberOfFrames", 1))) > 1:
        raise NotOneImage(f"The file has several frames ({frames}); export each on its own.")
    check_size(dataset.Rows, dataset.Columns, max_pixels)
    _complete(dataset)
    return Radiograph.of(
        _with_square_pixels(_picture(dataset, render), dataset),
        "DICOM",
        metadata=metadata.safe_metadata(dataset),
        patient=metadata.issued_id(dataset, "PatientID"),
        study=metadata.issued_id(dataset, "StudyInstanceUID"),
        burned_in=header.text(dataset, "BurnedInAnnotation").upper() == "YES",
        instances=metadata.instances(dataset),
    )


def instances(data: bytes, *, max_pixels: int) -> tuple[str, ...]:
    """``Radiograph.instances`` of a file that has been read before, without decoding it."""
    silence("pydicom")
    return metadata.instances(_parse(data, max_pixels))


def study_uid(data: bytes, *, max_pixels: int) -> str:
    """The StudyInstanceUID of a file that has been read before, or "" if it has no sound one."""
    silence("pydicom")
    text = header.text(_parse(data, max_pixels), "StudyInstanceUID")
    return text if re.fullmatch(r"[0-9]+(\.[0-9]+)+", text) else ""


def _parse(data: bytes, max_pixels: int) -> Dataset:
    data = data.removeprefix(b"DICM") if data[128:132] != b"DICM" else data
    _check_expansion(data, 4 * max_pixels + _HEADER_BYTES)
    return dcmread(io.BytesIO(data), force=True)


def _check_expansion(data: bytes, max_bytes: int) -> None:
    """pydicom inflates a deflated file whole, before anything in its header can be checked."""
    file = io.BytesIO(data)
    filereader.read_preamble(file, force=True)
    meta = filereader._read_file_meta_info(file)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (piece := file.read(4096)):
        size += len(inflater.decompress(piece))
        if size > max_bytes:
            raise UnreadableImage(
                f"The deflated file expands to more than {max_bytes:,} bytes, "
                "which is past the limit on pixels."
            )


def _check_pixel_data(dataset: Dataset) -> None:
    if any(keyword in dataset for keyword in _PIXEL_DATA):
        return
    kind = uid.UID(header.text(dataset.file_meta, "MediaStorageSOPClassUID")).name
    # pydicom returns an empty dataset when the file ends within compressed pixel data.
    if not dataset or "Rows" in dataset or "Image Storage" in kind:
        raise UnreadableImage("The DICOM file has no pixel data: it is truncated or damaged.")
    raise NotOneImage("The DICOM file has no pixel data: it is a report or the like.")


def _check_modality(dataset: Dataset, modalities: Collection[str]) -> None:
    modality = metadata.modality(dataset)
    if modality and modality not in modalities:
        raise OtherModality(f"The modality is {modality}, not {', '.join(sorted(modalities))}.")
    # An X-ray unit files its dose screens under its own modality.
    if _SCREENS & set(header.text(dataset, "ImageType").upper().split("\\")):
        raise OtherModality("The image is a dose screen or another screen capture.")


def _complete(dataset: Dataset) -> None:
    """Fills in what the decoders insist on and old or stripped files leave out."""
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[dataset.original_encoding]
    dataset.add_new("NumberOfFrames", "IS", 1)
    for keyword, default in (
        ("SamplesPerPixel", 1),
        ("PhotometricInterpretation", "MONOCHROME2"),
        ("PlanarConfiguration", 0),
        ("PixelRepresentation", 0),
        ("BitsStored", dataset.BitsAllocated),
    ):
        if not header.text(dataset, keyword):
            dataset.add_new(keyword, "CS" if isinstance(default, str) else "US", default)


def _picture(dataset: Dataset, render: grey.Renderer) -> Pixels:
    stored = stored_values(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(int(stored.max()) + 1)[np.newaxis], dataset)
        stored = grey.luma(palette)[0][stored]
    elif stored.ndim == 3:
        stored = grey.luma(stored)
    else:
        return display(stored, dataset, render)
    return stored if stored.itemsize == 1 else grey.stretch(stored, render)


def _with_square_pixels(pixels: Pixels, dataset: Dataset) -> Pixels:
    """Shrinks the more finely sampled axis, so that anatomy keeps its proportions."""
    steps = metadata.pixel_spacing(dataset) or header.numbers(dataset, "PixelAspectRatio")
    if len(steps) != 2 or min(steps) <= 0 or not 1.01 < max(steps) / min(steps) <= 4:
        return pixels
    rows, columns = (
        max(1, round(side * step / max(steps)))
        for side, step in zip(pixels.shape, steps, strict=True)
    )
    return np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.Resampling.BILINEAR))

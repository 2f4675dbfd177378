"""Reads a single-frame DICOM image."""

import hashlib
import io
import re
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, filereader, uid
from pydicom.dataelem import RawDataElement
from pydicom.pixels import apply_color_lut

from features.imaging import grey, header, metadata, ranges, scope
from features.imaging.decoding import coarse_values, stored_values
from features.imaging.display import display
from features.imaging.errors import NoPicture, NotOneImage, UnreadableImage, check_size, silence
from features.imaging.radiograph import SIDE, Pixels, Radiograph
from features.imaging.shutters import shutter_of

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_HEADER_BYTES = 1 << 20
_SYNTAX_OF_ENCODING: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dicom(
    data: bytes,
    max_pixels: int,
    modalities: Collection[str] | None,
    render: grey.Renderer,
    archived: bool,
    coarse: bool,
) -> Radiograph:
    silence("pydicom")
    dataset = _parse(data, max_pixels)
    _check_pixel_data(dataset)
    if modalities is not None:
        scope.check_wanted(dataset, modalities)
    if (frames := int(header.number(dataset, "NumberOfFrames", 1))) > 1:
        raise NotOneImage(f"The file has several frames ({frames}); export each on its own.")
    check_size(dataset.Rows, dataset.Columns, max_pixels)
    _complete(dataset)
    facts: dict[str, Any] = {
        "metadata": metadata.safe_metadata(dataset),
        "patient": metadata.issued_id(dataset, "PatientID"),
        "study": metadata.issued_id(dataset, "StudyInstanceUID"),
        "burned_in": scope.may_show_text(dataset),
        "instances": metadata.instances(dataset),
        "link_ids": metadata.link_ids(dataset),
    }
    if coarse and (pixels := _coarse_picture(dataset, max_pixels, render)) is not None:
        checksum, size = hashlib.sha256(data).hexdigest(), (dataset.Columns, dataset.Rows)
        return Radiograph(pixels, checksum, *size, "DICOM", **facts, coarse=True)
    pixels = _picture(stored_values(dataset, max_pixels, archived), dataset, render)
    return Radiograph.of(_with_square_pixels(pixels, dataset), "DICOM", **facts)


def identifiers(data: bytes, *, max_pixels: int) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """``Radiograph.patient``, ``instances`` and ``link_ids`` of a file, without decoding it."""
    silence("pydicom")
    dataset = _parse(data, max_pixels)
    patient = metadata.issued_id(dataset, "PatientID")
    return patient, metadata.instances(dataset), metadata.link_ids(dataset)


def study_uid(data: bytes, *, max_pixels: int) -> str:
    """The StudyInstanceUID of a file that has been read before, or "" if it has no sound one."""
    silence("pydicom")
    text = header.text(_parse(data, max_pixels), "StudyInstanceUID")
    return text if re.fullmatch(r"[0-9]+(\.[0-9]+)+", text) else ""


def listed_ids(heads: list[bytes], *, max_pixels: int) -> list[list[tuple[str, str]]]:
    """For the start of each file, the ids by which a table may name it, each with its kind."""
    silence("pydicom")
    kinds = {"PatientID": "patient", "AccessionNumber": "accession"}
    kinds |= {f"{level}InstanceUID": "uid" for level in ("SOP", "Series", "Study")}
    found = []
    for head in heads:
        try:
            dataset = _parse(head, max_pixels)
            found.append([(kind, header.text(dataset, name)) for name, kind in kinds.items()])
        except Exception:  # A damaged file fails with its reason when it is read in full.
            found.append([])
    return found


def _parse(data: bytes, max_pixels: int) -> Dataset:
    data = data.removeprefix(b"DICM") if data[128:132] != b"DICM" else data
    _check_expansion(data, 4 * max_pixels + _HEADER_BYTES)
    dataset = dcmread(io.BytesIO(data), force=True, defer_size=_HEADER_BYTES)
    raw = dataset.get_item("PixelData", keep_deferred=True)
    # pydicom skips large values until they are used. Uncompressed pixels then need no copy.
    is_plain = dataset.file_meta.get("TransferSyntaxUID") in _SYNTAX_OF_ENCODING.values()
    if is_plain and isinstance(raw, RawDataElement) and raw.value is None:
        view = memoryview(data)[raw.value_tell :][: raw.length]
        if len(view) == raw.length:
            dataset["PixelData"] = raw._replace(value=view)
    return dataset


def _check_expansion(data: bytes, max_bytes: int) -> None:
    """pydicom inflates a deflated file whole, before anything in its header can be checked."""
    file = io.BytesIO(data)
    filereader.read_preamble(file, force=True)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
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
    kind = header.sop_class(dataset).name
    # pydicom returns an empty dataset when the file ends within compressed pixel data.
    if not dataset or not kind or "Rows" in dataset or "Image Storage" in kind:
        raise UnreadableImage("The DICOM file has no pixel data: it is truncated or damaged.")
    raise NoPicture("The DICOM file has no pixel data: it is a report or the like.")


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


def _picture(stored: grey.Stored, dataset: Dataset, render: grey.Renderer) -> Pixels:
    height, width = _pixel_shape(dataset)
    shutter = shutter_of(dataset, stored.shape, height / width)
    if stored.ndim == 3:
        stored = grey.luma(stored)
    elif dataset.PhotometricInterpretation == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(int(stored.max()) + 1)[np.newaxis], dataset)
        stored = grey.luma(palette)[0][stored]
    else:
        return display(stored, dataset, shutter, render)
    curve = grey.ramp(0, 255) if stored.itemsize == 1 else ranges.stretch(stored, shutter)
    return render(stored, curve, None, shutter)


def _coarse_picture(dataset: Dataset, max_pixels: int, render: grey.Renderer) -> Pixels | None:
    is_grey = header.text(dataset, "PhotometricInterpretation").startswith("MONOCHROME")
    if not is_grey or _pixel_shape(dataset) != [1, 1]:
        return None
    if not (found := coarse_values(dataset, max_pixels)):
        return None
    stored, factor = found
    shutter = shutter_of(dataset, (dataset.Rows, dataset.Columns), 1)
    if shutter:
        shutter = shutter._replace(hidden=shutter.hidden[::factor, ::factor])
    pixels = display(stored, dataset, shutter, render, blurred=True)
    return _as_if_reduced(pixels, factor, dataset.Columns, dataset.Rows)


def _as_if_reduced(pixels: Pixels, factor: int, width: int, height: int) -> Pixels:
    """Moves a coarse picture onto the grid that ``Radiograph.reduced`` gives the whole one.

    The wavelet centres a pixel on the first of those that it stands for, and not among them.
    """
    step, margin = -(-max(width, height) // SIDE), 2
    columns, rows = -(-width // step), -(-height // step)
    start = margin + (factor - 1) / (2 * factor)
    box = start, start, start + columns * step / factor, start + rows * step / factor
    padded = Image.fromarray(np.pad(pixels, margin, "edge"))
    return np.asarray(padded.resize((columns, rows), Image.Resampling.BICUBIC, box))


def _pixel_shape(dataset: Dataset) -> list[float]:
    """A pixel's height and width, in any unit."""
    steps = metadata.pixel_spacing(dataset) or header.numbers(dataset, "PixelAspectRatio")
    is_oblong = len(steps) == 2 and min(steps) > 0 and 1.01 < max(steps) / min(steps) <= 4
    return steps if is_oblong else [1, 1]


def _with_square_pixels(pixels: Pixels, dataset: Dataset) -> Pixels:
    """Shrinks the more finely sampled axis, so that anatomy keeps its proportions."""
    steps = _pixel_shape(dataset)
    if steps[0] == steps[1]:
        return pixels
    rows, columns = (
        max(1, round(side * step / max(steps)))
        for side, step in zip(pixels.shape, steps, strict=True)
    )
    return np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.Resampling.BILINEAR))

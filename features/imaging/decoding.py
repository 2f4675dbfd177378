"""From a DICOM file's pixel data to its stored values."""

import io
import re
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.pixels import convert_color_space, get_decoder

from features.imaging import header, streams
from features.imaging.errors import UnreadableImage, check_size
from features.imaging.grey import Stored
from features.imaging.radiograph import SIDE

_PLAIN = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian),
    *(uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless),
)
_LOSSLESS = (
    *(uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
)
_LOSSY = (
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless),
    *(uid.JPEG2000, uid.HTJ2K),
)


def decodable_syntaxes() -> list[uid.UID]:
    """Lossy ones come last, so that no sender picks one."""
    return [*_PLAIN, *_LOSSLESS, *_LOSSY]


def stored_values(dataset: Dataset, max_pixels: int, archived: bool) -> Stored:
    """Rows x columns, or rows x columns x RGB. BitsStored is corrected where it is wrong."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in decodable_syntaxes():
        raise _no_decoder(syntax)
    if syntax in _PLAIN:
        options: dict[str, Any] = {"view_only": True, "correct_unused_bits": False}
        values, _ = get_decoder(syntax).as_array(dataset, index=0, **options)
        if values.dtype.kind == "f":
            return values
        return _at_true_depth(values, 8 * values.itemsize, dataset)
    return _from_stream(dataset, max_pixels, archived)


def _no_decoder(syntax: uid.UID) -> UnreadableImage:
    name = syntax if re.fullmatch(r"[0-9.]{1,64}", syntax) else "of this file"
    if syntax.name != syntax:
        name = f"{syntax.name}, {syntax}"
    return UnreadableImage(
        f"There is no decoder for the transfer syntax {name}. "
        "None can be installed: export the image uncompressed"
    )


def coarse_values(dataset: Dataset, max_pixels: int) -> tuple[Stored, int] | None:
    """A large JPEG 2000 picture at no more than SIDE, and by what factor it is smaller.

    None means that only the whole picture will do.
    """
    if dataset.file_meta.TransferSyntaxUID not in uid.JPEG2000TransferSyntaxes:
        return None
    stream = _stream(dataset)
    frame = streams.frame_of(stream)
    check_size(frame.rows, frame.columns, max_pixels)
    factor = 1 << ((max(frame.rows, frame.columns) - 1) // SIDE).bit_length()
    stated = dataset.Rows, dataset.Columns, 1, 0, dataset.PixelRepresentation == 1
    if (frame.rows, frame.columns, frame.channels, frame.process, frame.signed) != stated:
        return None
    if factor == 1 or not 8 <= dataset.BitsStored <= frame.bits <= dataset.BitsAllocated:
        return None
    if (values := streams.decode_coarsely(stream, frame, factor)) is None:
        return None
    levels = 1 << dataset.BitsStored
    lowest = -levels // 2 if frame.signed else 0
    kept = values.clip(lowest, lowest + levels - 1)
    # The wavelet overshoots a little at an edge. Anything more is for `_at_true_depth` to settle.
    excess = np.abs(values[values != kept].astype(int) - kept[values != kept])
    return None if excess.max(initial=0) >= levels // 4 else (kept, factor)


def _stream(dataset: Dataset) -> bytes:
    data = io.BytesIO(dataset.PixelData)
    parse_basic_offsets(data)
    return b"".join(generate_fragments(data))


def _from_stream(dataset: Dataset, max_pixels: int, archived: bool) -> Stored:
    """The stream's own size, depth and channels count, whatever the DICOM header says."""
    stream = _stream(dataset)
    frame = streams.frame_of(stream)
    check_size(frame.rows, frame.columns, max_pixels)
    values = streams.decode(stream, frame)
    if not archived:
        streams.check_whole(stream, values[-1, -1])
        streams.check_in_step(stream, values)
    if values.ndim == 3:
        stated = dataset.PhotometricInterpretation in ("YBR_FULL", "YBR_FULL_422")
        if frame.channels == 3 and (stated if frame.ycbcr is None else frame.ycbcr):
            is_deep = values.itemsize > 1  # pydicom converts 8 bits only. Y is the grey picture.
            values = values[..., 0] if is_deep else convert_color_space(values, "YBR_FULL", "RGB")
        elif frame.channels < 3:
            values = values[..., 0]
    if frame.process and dataset.PixelRepresentation == 1:  # Only JPEG 2000 has signed values.
        values = values.view(f"i{values.itemsize}")
    if frame.bits <= 8 or frame.bits > dataset.BitsAllocated:
        fits = dataset.BitsStored <= frame.bits <= dataset.BitsAllocated
        dataset.BitsStored = dataset.BitsStored if fits else frame.bits
    return _at_true_depth(values, frame.bits, dataset)


def _at_true_depth(values: Stored, coded_bits: int, dataset: Dataset) -> Stored:
    """Settles what values beyond BitsStored mean.

    Lossy compression overshoots a little, and is clipped. Old devices keep overlays in the spare
    bits or leave the sign unextended, and those bits are dropped. Or else the header is wrong.
    """
    width, bits = 8 * values.itemsize, min(dataset.BitsStored, coded_bits)
    kind = "i" if dataset.PixelRepresentation == 1 else "u"
    if bits >= width and values.dtype.kind == kind:
        return values
    levels = 1 << bits
    lowest = -levels // 2 if kind == "i" else 0
    low, high = int(values.min()) if values.dtype.kind == "i" else 0, int(values.max())
    excess = max(lowest - low, high - (lowest + levels - 1))
    if excess <= 0:
        return values  # The usual case, which needs no copy.
    if dataset.file_meta.TransferSyntaxUID in _LOSSY and excess < levels // 4:
        return values.clip(max(low, lowest), min(high, lowest + levels - 1))
    high_bit = int(header.number(dataset, "HighBit", 0))
    is_high_aligned = bits <= high_bit < coded_bits
    declared = values.astype(f"{kind}{values.itemsize}")
    declared <<= width - 1 - (high_bit if is_high_aligned else bits - 1)
    declared >>= width - bits
    lacks_sign = values.dtype.kind == "i" and low >= 0 and high < levels
    if is_high_aligned or lacks_sign or not _tears(declared, values, dataset):
        return declared
    dataset.BitsStored, dataset.PixelRepresentation = coded_bits, int(values.dtype.kind == "i")
    return values


def _tears(declared: Stored, values: Stored, dataset: Dataset) -> bool:
    """Whether dropping the spare bits makes steps in a picture that is smooth with them."""
    rows = slice(None, None, max(1, len(values) // 256))
    cut, whole = declared[rows].astype(np.int64), values[rows].astype(np.int64)
    # Overlays make few patterns: four planes have 16, and an encoder is seldom given several.
    if len(np.unique(whole - cut)) > (16 if dataset.file_meta.TransferSyntaxUID in _PLAIN else 8):
        return True
    cut_steps, whole_steps = np.diff(cut, axis=1), np.diff(whole, axis=1)
    smoother = 2 * np.abs(whole_steps) < np.abs(cut_steps)
    return bool(10 * smoother.sum() > (cut_steps != whole_steps).sum())

"""JPEG, JPEG-LS and JPEG 2000 code streams, which state their own size and depth."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image

from features.imaging.errors import UnreadableImage
from features.imaging.grey import Stored, loaded_kernels

END = b"\xff\xd9"
_START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"
_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
# The markers of ITU-T T.81, table B.1, and that of T.87.
_BASELINE, _EXTENDED, _PROGRESSIVE, _LOSSLESS, _JPEG_LS = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_TABLES, _END, _SCAN, _RESTARTS, _JFIF, _ADOBE = 0xC4, 0xD9, 0xDA, 0xDD, 0xE0, 0xEE
# Arbitrary coded data, which goes on after whichever restart marker is due.
_FILLER = b"".join(bytes([*range(37, 251, 3), 0xFF, 0xD0 + count % 8]) for count in range(9))
#: More than an encoder pads its data with.
_SPARE_BYTES = 64


class Frame(NamedTuple):
    """What a stream's header says."""

    rows: int
    columns: int
    bits: int
    channels: int
    #: The marker of a JPEG or JPEG-LS frame, or 0 for JPEG 2000.
    process: int = 0
    #: Whether the channels are YCbCr, or None if the stream does not say.
    ycbcr: bool | None = None
    #: Only JPEG 2000 has signed values.
    signed: bool = False


def frame_of(stream: bytes) -> Frame:
    if not stream.startswith(b"\xff\xd8"):
        size = stream.index(_START_OF_JPEG_2000) + 8
        right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", stream, size)
        return Frame(bottom - top, right - left, (depth & 0x7F) + 1, channels, signed=depth > 0x7F)
    segments = _segments(stream)
    process, start = next((marker, start) for marker, start in segments if marker in _FRAMES)
    bits, rows, columns, channels = struct.unpack_from(">BHHB", stream, start)
    ycbcr = None
    for marker, at in segments:
        if marker == _ADOBE and stream.startswith(b"Adobe", at):
            return Frame(rows, columns, bits, channels, process, stream[at + 11] == 1)
        if marker == _JFIF and stream.startswith(b"JFIF", at) and process <= _PROGRESSIVE:
            ycbcr = True
    if stream[start + 6 : start + 15 : 3].upper() == b"RGB":
        ycbcr = False
    return Frame(rows, columns, bits, channels, process, ycbcr)


def decode(stream: bytes, frame: Frame) -> Stored:
    """Rows x columns, or rows x columns x channels. A JPEG's YCbCr is left as it is."""
    import imagecodecs  # Most processes decode nothing.

    if frame.process in (0, _JPEG_LS):
        closed = stream if END in stream[-16:] else stream + END
        if frame.process == 0:
            return imagecodecs.jpeg2k_decode(closed, planar=False)
        values = imagecodecs.jpegls_decode(closed)
        is_planar = values.shape[:2] != (frame.rows, frame.columns)
        return np.moveaxis(values, 0, -1) if is_planar else values
    if (samples := _by_kernel(stream, frame)) is not None:
        return samples
    space = "RGB" if frame.channels == 3 else None  # The same on both sides means no conversion.
    try:
        return imagecodecs.jpeg8_decode(stream + END, colorspace=space, outcolorspace=space)
    except imagecodecs.Jpeg8Error:
        if frame.process != _LOSSLESS or frame.channels != 1:
            raise
        # libjpeg-turbo refuses the faulty Huffman tables that some old devices write.
        return imagecodecs.ljpeg_decode(stream + END)


def _by_kernel(stream: bytes, frame: Frame) -> Stored | None:
    """A lossless JPEG of the usual kind, as libjpeg would decode it, but sooner."""
    if frame.process != _LOSSLESS or frame.channels != 1 or not 8 < frame.bits <= 16:
        return None
    if not (kernels := loaded_kernels()):
        return None
    segments = _segments(stream)
    contents = {
        kind: [stream[at : at - 2 + int.from_bytes(stream[at - 2 : at])] for at in places]
        for kind in (_TABLES, _SCAN, _RESTARTS)
        if (places := [at for marker, at in segments if marker == kind])
    }
    match contents.get(_TABLES), [*contents.get(_SCAN, [b""])[0]]:
        # The scan's header names its table, the predictor and the point transform.
        case [table], [1, _, 0, 1, 0, 0] if table[:1] == b"\0" and _RESTARTS not in contents:
            scan = memoryview(stream)[segments[-1][1] + 6 :]
            return kernels.decode_lossless(scan, table[1:], frame.rows, frame.columns, frame.bits)
    return None


def decode_coarsely(stream: bytes, frame: Frame, factor: int) -> Stored | None:
    """One channel of JPEG 2000 without its finest levels, or None if it cannot be had so.

    ``factor`` is a power of two. Of the decoders here, only Pillow's can leave levels out.
    """
    # A picture that starts off the origin, or has gaps between its samples, has other coarse sizes.
    left, top, *gaps = struct.unpack_from(">16x2I19x2B", stream, stream.index(_START_OF_JPEG_2000))
    if left or top or gaps != [1, 1]:
        return None
    size = -(-frame.columns // factor), -(-frame.rows // factor)
    try:
        image = Image.open(io.BytesIO(stream), formats=["JPEG2000"])
        # Pillow's own `reduce` rounds the size to the nearest, and then fails where that is down.
        tile = image.tile[0]
        arguments = (tile.args[0], factor.bit_length() - 1, *tile.args[2:])  # type: ignore[index]
        image.tile = [tile._replace(extents=(0, 0, *size), args=arguments)]
        values = np.asarray(image.crop((0, 0, *size)))
    except (OSError, Image.DecompressionBombError):
        return None
    if image.mode not in ("L", "I;16") or frame.bits > 8 * values.itemsize:
        return None
    # Pillow moves the bits to the top, and signed values up to zero.
    values = values >> 8 * values.itemsize - frame.bits
    return (values - (1 << frame.bits - 1)).view(f"i{values.itemsize}") if frame.signed else values


def check_whole(stream: bytes, last_pixel: Stored) -> None:
    """Refuses a JPEG that is cut short, which libjpeg would fill up with middle grey.

    A whole picture does not depend on what follows its data, so a suspect one is decoded again
    with other data at its end. Arithmetic coding may read past its end, and cannot be checked.
    """
    frame = frame_of(stream)
    if frame.process not in (_BASELINE, _EXTENDED, _PROGRESSIVE, _LOSSLESS):
        return
    is_plain = frame.process != _PROGRESSIVE and frame.channels <= 3
    if is_plain and END in stream[-16:] and not np.any(last_pixel == 1 << frame.bits - 1):
        return
    data = _before_end(stream)
    if not np.array_equal(decode(data, frame), decode(data + _FILLER, frame)):
        raise UnreadableImage("The JPEG file is truncated: its picture is cut short.")


def check_in_step(stream: bytes, values: Stored) -> None:
    """Refuses a lossless JPEG of which a part was overwritten. libjpeg would shear the rest.

    Its values then pass their depth, and data is left over. Some devices cause either alone.
    """
    frame = frame_of(stream)
    if frame.process != _LOSSLESS or not int(values.max()) >> frame.bits:
        return
    if np.array_equal(values, decode(_before_end(stream)[:-_SPARE_BYTES] + _FILLER, frame)):
        raise UnreadableImage("The JPEG file is damaged: its data does not fit its picture.")


def _before_end(stream: bytes) -> bytes:
    ends = (at - 4 for marker, at in _segments(stream, _END) if marker == _END)
    return stream[: next(ends, len(stream))]


def _segments(stream: bytes, last: int = _SCAN) -> list[tuple[int, int]]:
    """Each marker up to the last one, and where its content starts."""
    segments, at = [], 2
    while found := _SEGMENT.search(stream, at):
        segments.append((found[1][0], found.end() + 2))
        if found[1][0] == last:
            break
        at = found.end() + int.from_bytes(stream[found.end() : found.end() + 2])
    return segments

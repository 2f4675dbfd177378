"""Pictures for the browser and for storage. They carry no header."""

import io
import struct
import zlib

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import putchunk

from features.imaging.radiograph import Pixels

_UP_FILTER = 2


def jpeg(pixels: Pixels, side: int) -> bytes:
    """Fitted within ``side`` x ``side``, never enlarged and never stretched."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=1)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def png(pixels: Pixels) -> bytes:
    """Lossless, at full size.

    Uploads and imports wait for this. Pillow tries several filters on each row, and zlib searches
    for repeats that grain does not have; one filter and run-length coding compress about as well.
    """
    rows, columns = pixels.shape
    lines = np.full((rows, 1 + columns), _UP_FILTER, np.uint8)
    lines[:, 1:] = np.diff(pixels, axis=0, prepend=np.uint8(0))
    deflater, file = zlib.compressobj(1, strategy=zlib.Z_RLE), io.BytesIO()
    file.write(b"\x89PNG\r\n\x1a\n")
    putchunk(file, b"IHDR", struct.pack(">2IB4x", columns, rows, 8))
    putchunk(file, b"IDAT", deflater.compress(lines.data), deflater.flush())
    putchunk(file, b"IEND")
    return file.getvalue()

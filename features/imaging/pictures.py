"""Pictures for the browser and for storage. They carry no header."""

import io
import zlib

from PIL import Image

from features.imaging.radiograph import Pixels


def jpeg(pixels: Pixels, side: int) -> bytes:
    """Fitted within ``side`` x ``side``, never enlarged and never stretched."""
    image = Image.fromarray(pixels)
    image.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=2)
    return _encode(image, "JPEG", quality=85)


def png(pixels: Pixels) -> bytes:
    """Lossless, at full size."""
    # Film grain defeats zlib's search for repeats; run-length coding is as small and far quicker.
    return _encode(Image.fromarray(pixels), "PNG", compress_level=1, compress_type=zlib.Z_RLE)


def _encode(image: Image.Image, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()

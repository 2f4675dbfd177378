"""Reads the formats other than DICOM, through Pillow."""

import io
import re

import numpy as np
from PIL import ExifTags, Image, ImageChops, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT, TiffImageFile

from features.imaging import grey, ranges, samples, streams
from features.imaging.errors import UnreadableImage, check_size, silence
from features.imaging.radiograph import Radiograph

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "PGM": rb"P[2356]\s+[#\d]",
    "WebP": rb"RIFF....WEBP",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
}
_PLUGINS = {"PGM": "PPM", "WebP": "WEBP", "JPEG 2000": "JPEG2000"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def raster_format(data: bytes) -> str:
    for format, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return format
    raise UnreadableImage(
        f"The file is not an image in a supported format ({', '.join(_SIGNATURES)} or DICOM)."
    )


def read_raster(
    data: bytes, format: str, max_pixels: int, render: grey.Renderer, archived: bool
) -> Radiograph:
    silence("PIL")
    # Pillow takes a JPEG without its end marker for truncated.
    image = _open(data + streams.END if format == "JPEG" else data, format)
    check_size(image.height, image.width, max_pixels)
    if samples.is_deep_colour(image):
        picture = _from_deep_colour(samples.deep_colour(image, _open(data, format)), render)
    elif image.mode.startswith(("I", "F")):
        picture = _from_deep_grey(image, render)
    else:
        picture = _from_8_bits(image)
    if format == "JPEG" and not archived:
        streams.check_whole(data, np.array(picture.getpixel((-1, -1))))
    return Radiograph.of(np.asarray(_upright(picture, image)), format)


def _open(data: bytes, format: str) -> ImageFile:
    """The file's only picture, not yet decoded."""
    try:
        image = Image.open(io.BytesIO(data), formats=[_PLUGINS.get(format, format)])
    except Image.DecompressionBombError as error:
        raise UnreadableImage(str(error).partition(", could")[0] + ".") from None
    except UnidentifiedImageError:
        raise UnreadableImage(
            f"The {format} file is truncated or damaged, or its kind of pixel is not supported."
        ) from None
    if isinstance(image, TiffImageFile):
        _seek_full_page(image)
        samples.check_layout(image)
    # The further frames of a phone's JPEG are previews and depth maps.
    elif format != "JPEG" and getattr(image, "is_animated", False):
        raise UnreadableImage("The file has several frames; save each as an image of its own.")
    return image


def _seek_full_page(image: TiffImageFile) -> None:
    pages = []
    for page in range(image.n_frames):
        image.seek(page)
        # Bit 0 marks a thumbnail, and bit 2 a mask.
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101:
            pages.append(page)
        if len(pages) > 1:
            raise UnreadableImage("The file has several pages; save each as an image of its own.")
    image.seek(pages[0] if pages else 0)


def _from_8_bits(image: ImageFile) -> Image.Image:
    image.draft("L", None)  # A colour JPEG stores its grey picture apart: decode only that.
    if image.has_transparency_data:
        return ImageChops.multiply(*image.convert("RGBA").convert("LA").split())
    image.load()
    return image if image.mode == "L" else image.convert("L")


def _from_deep_grey(image: ImageFile, render: grey.Renderer) -> Image.Image:
    tags = dict(image.tag_v2) if isinstance(image, TiffImageFile) else {}
    stored = samples.deep_grey(image)
    if tags and image.mode == "I" and tags.get(SAMPLEFORMAT, (1,))[0] == 1:
        stored = stored.view(np.uint32)  # Pillow has only signed 32-bit pixels.
    curve = ranges.stretch(stored)
    if tags.get(PHOTOMETRIC_INTERPRETATION) == 0:  # Pillow inverts WhiteIsZero up to 8 bits only.
        curve = grey.inverse(curve)
    return Image.fromarray(render(stored, curve, None, None))


def _from_deep_colour(channels: grey.Stored, render: grey.Renderer) -> Image.Image:
    count = channels.shape[2]
    stored = grey.luma(channels) if count >= 3 else channels[..., 0]
    if count == 3:
        return Image.fromarray(render(stored, ranges.stretch(stored), None, None))
    picture = Image.fromarray(grey.render(stored, ranges.stretch(stored)))
    return ImageChops.multiply(picture, Image.fromarray((channels[..., -1] >> 8).astype(np.uint8)))


def _upright(picture: Image.Image, decoded: ImageFile) -> Image.Image:
    """Pillow turns a TIFF as it decodes it and drops the tag, so nothing is turned twice."""
    try:
        turn = _UPRIGHT[decoded.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # No orientation, or a damaged EXIF block beside a sound picture.
        return picture
    return picture.transpose(turn)

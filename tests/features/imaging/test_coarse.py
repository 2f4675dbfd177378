"""JPEG 2000 without its finest levels."""

import hashlib
import io

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from features.imaging import UnreadableImage, read_reduced
from tests.features.imaging.files import code_stream, compressed, encapsulated

# The sides are such that a quarter of them rounds down.
ROWS, COLUMNS = np.ogrid[:2053, :201]
FILM = (1200 + 500 * np.sin(ROWS / 90) + 300 * np.sin(COLUMNS / 20)).astype("u2")
PADDED = np.where((ROWS < 301) | (COLUMNS > 170), 4095, FILM).astype("u2")
SHUTTER = {
    "ShutterShape": "RECTANGULAR",
    "ShutterLeftVerticalEdge": 1,
    "ShutterRightVerticalEdge": 171,
    "ShutterUpperHorizontalEdge": 302,
    "ShutterLowerHorizontalEdge": 2053,
}


def j2k(stored=FILM, syntax=uid.JPEG2000Lossless, **attributes):
    return compressed(syntax, stored, **{"BitsStored": 12} | attributes)


def off_origin():
    options = {"no_jp2": True, "offset": (1, 1), "tile_size": (999, 2999)}
    Image.fromarray(FILM).save(file := io.BytesIO(), "JPEG2000", **options)
    return encapsulated(uid.JPEG2000Lossless, file.getvalue(), FILM, BitsStored=12)


@pytest.mark.parametrize(
    "make",
    [
        j2k,
        lambda: j2k(syntax=uid.JPEG2000, WindowCenter=1500, WindowWidth=2000),
        lambda: j2k(syntax=uid.HTJ2KLossless, PhotometricInterpretation="MONOCHROME1"),
        lambda: j2k(FILM.astype("i2") - 1500, WindowCenter=0, WindowWidth=2000),
        lambda: j2k((FILM >> 4).astype("u1"), BitsStored=8),
        lambda: j2k(PADDED, PixelPaddingValue=4095),
        lambda: j2k(PADDED, **SHUTTER),
    ],
    ids=["plain", "lossy", "inverted", "signed", "8 bits", "padded", "shuttered"],
)
def test_a_coarse_picture_looks_like_the_whole_one(make):
    data = make()
    coarse, whole = read_reduced(data, coarse=True), read_reduced(data)
    assert (coarse.coarse, whole.coarse) == (True, False)
    assert coarse.pixels.shape == whole.pixels.shape
    assert (coarse.width, coarse.height, coarse.instances) == (201, 2053, whole.instances)
    assert coarse.digest == hashlib.sha256(data).hexdigest()
    assert np.abs(whole.pixels.astype(int) - coarse.pixels)[110:, :52].mean() < 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: j2k(FILM[:1024]),
        lambda: j2k(PixelAspectRatio=[2, 1]),
        lambda: j2k(syntax=uid.JPEGLSLossless),
        lambda: encapsulated(
            uid.JPEG2000Lossless,
            code_stream(uid.JPEG2000Lossless, FILM | (ROWS < 99).astype("u2") << 15),
            FILM,
            BitsStored=12,
        ),
        off_origin,
    ],
    ids=["small", "oblong pixels", "another syntax", "overlay", "off the origin"],
)
def test_other_files_are_decoded_whole(make):
    data = make()
    assert read_reduced(data, coarse=True).digest == read_reduced(data).digest


def test_limits_and_damage_are_noticed():
    with pytest.raises(UnreadableImage, match="pixels"):
        read_reduced(j2k(), coarse=True, max_pixels=10**5)
    stream = code_stream(uid.JPEG2000Lossless, FILM, 12)
    cut = encapsulated(uid.JPEG2000Lossless, stream[: len(stream) // 2], FILM, BitsStored=12)
    with pytest.raises(UnreadableImage, match="truncated"):
        read_reduced(cut, coarse=True)

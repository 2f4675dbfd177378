import io
import struct
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from features.imaging import UnreadableImage, read_radiograph, read_reduced
from features.imaging.pictures import jpeg, png
from tests.features.imaging.files import DEEP, GREY, pixels, png_16, saved, tiff

FORMATS = {
    "PNG": saved(GREY),
    "TIFF": saved(GREY, "TIFF"),
    "BMP": saved(GREY, "BMP"),
    "PGM": saved(GREY, "PPM"),
    "WebP": saved(GREY, "WEBP", lossless=True),
    "JPEG 2000": saved(GREY, "JPEG2000"),
}
DEEP_RGB = np.dstack([DEEP] * 3)
OPAQUE = np.full_like(DEEP, 65535)
DEEP_FILES = {
    "png": saved(DEEP),
    "png of 10 bits": saved(DEEP // 4),
    "png rgb": png_16(DEEP_RGB, 2),
    "png rgba": png_16(np.dstack([DEEP_RGB, OPAQUE]), 6),
    "png grey and alpha": png_16(np.dstack([DEEP, OPAQUE]), 4),
    "jpeg 2000": saved(DEEP, "JPEG2000"),
    "jpeg 2000 codestream": saved(DEEP, "JPEG2000", no_jp2=True),
    "pgm of 12 bits": b"P5 48 32 4095\n" + DEEP.astype(">u2").tobytes(),
    "pgm of 16 bits": b"P5\n# scan\n48 32 65535\n" + DEEP.astype(">u2").tobytes(),
    "pgm as text": b"P2 48 32 4095\n" + " ".join(map(str, DEEP.ravel())).encode(),
    "tiff with one separate plane": saved(DEEP, "TIFF", tiffinfo={284: 2}),
    "bigtiff": tiff(DEEP, bigtiff=True),
    "tiff unsigned 32": tiff(DEEP.astype("u4") << 20),
    "tiff white is zero": tiff(4095 - DEEP, photometric="miniswhite"),
}


@pytest.mark.parametrize("format", FORMATS)
def test_formats_are_told_by_content_and_share_a_digest(format, tmp_path):
    (tmp_path / "image.jpg").write_bytes(FORMATS[format])
    radiograph = read_radiograph(tmp_path / "image.jpg")
    assert_array_equal(radiograph.pixels, GREY)
    assert (radiograph.format, radiograph.width, radiograph.height) == (format, 48, 32)
    assert radiograph.digest == read_radiograph(FORMATS["PNG"]).digest


def test_the_digest_depends_on_the_shape():
    assert (
        read_radiograph(saved(GREY.reshape(48, 32))).digest != read_radiograph(saved(GREY)).digest
    )


def test_an_8_bit_file_keeps_its_values():
    assert_array_equal(pixels(saved(GREY // 4 + 30)), GREY // 4 + 30)


@pytest.mark.parametrize("kind", DEEP_FILES)
def test_deep_files_are_scaled_by_the_range_in_use(kind):
    assert_array_equal(pixels(DEEP_FILES[kind]), GREY)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(
    "stored",
    [DEEP, DEEP.astype("i2") - 2000, DEEP.astype("i4") * 999, DEEP / np.float32(4096), DEEP_RGB],
    ids=["unsigned", "signed", "32 bits", "float", "rgb"],
)
def test_deep_tiffs_of_any_type_and_byte_order(stored, byteorder, compression):
    assert_array_equal(pixels(tiff(stored, byteorder=byteorder, compression=compression)), GREY)


def test_white_is_zero_is_inverted_once():
    assert_array_equal(pixels(tiff(255 - GREY, photometric="miniswhite")), GREY)


def test_nan_is_background_and_infinity_is_outside_the_range():
    stored = GREY.astype("f4")
    stored[0, :2] = np.nan, np.inf
    assert_array_equal(pixels(tiff(stored)).ravel(), [0, 255, *GREY.ravel()[2:]])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("format", "stored"), [("JPEG", GREY), ("PNG", DEEP), ("TIFF", DEEP)])
def test_exif_rotation_is_applied_once(format, stored, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    plain = Image.fromarray(pixels(saved(stored, format)))
    plain.info["exif"] = exif.tobytes()
    upright = ImageOps.exif_transpose(plain)
    radiograph = read_radiograph(saved(stored, format, exif=exif))
    assert_array_equal(radiograph.pixels, upright)
    assert (radiograph.width, radiograph.height) == upright.size


@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\xff\xff"])
def test_damaged_exif_does_not_fail_the_picture(exif):
    assert_array_equal(pixels(saved(GREY, exif=exif)), GREY)


@pytest.mark.parametrize(("mode", "format"), [("P", "PNG"), ("RGB", "BMP"), ("CMYK", "TIFF")])
def test_colour_modes_become_grey(mode, format):
    assert_array_equal(pixels(saved(Image.fromarray(GREY).convert(mode), format)), GREY)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_colour_jpegs_become_grey(mode):
    data = saved(Image.fromarray(GREY).convert(mode), "JPEG", quality=100)
    assert np.abs(pixels(data) - GREY.astype(int)).max() <= 2


def test_colours_are_weighted_by_luma():
    assert pixels(saved(255 * np.eye(3, dtype="u1")[np.newaxis])).tolist() == [[76, 150, 29]]


def test_transparency_is_composited_on_black():
    white = np.full_like(GREY, 255)
    assert_array_equal(pixels(saved(np.dstack([white, GREY]))), GREY)
    assert_array_equal(pixels(saved(np.dstack([white, white, white, GREY]))), GREY)
    palette = saved(Image.fromarray(GREY).convert("P"), transparency=255)
    assert_array_equal(pixels(palette), np.where(GREY == 255, 0, GREY))
    deep = png_16(np.dstack([DEEP, np.where(GREY > 99, 0, OPAQUE)]), 4)
    assert_array_equal(pixels(deep), np.where(GREY > 99, 0, GREY))


def test_a_phone_photo_with_a_preview_is_one_picture():
    data = saved(GREY, "MPO", save_all=True, append_images=[Image.fromarray(GREY[:8])])
    assert_array_equal(pixels(data), pixels(saved(GREY, "JPEG")))


@pytest.mark.parametrize("order", [1, -1])
def test_a_tiff_with_a_thumbnail_is_one_picture(order):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for page, kind in [(DEEP, 0), (GREY[::4, ::4], 1)][::order]:
            writer.write(page, subfiletype=kind)
    assert_array_equal(pixels(file.getvalue()), GREY)


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP"])
def test_several_pages_or_frames_fail(format):
    with pytest.raises(UnreadableImage, match="several"):
        pixels(saved(GREY, format, save_all=True, append_images=[Image.fromarray(255 - GREY)]))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"BMI and other notes about this archive", "not an image"),
        (saved(GREY, "GIF"), "not an image in a supported format"),
        (saved(GREY * 0 + 9), "constant"),
        (saved(DEEP * 0 + 900), "constant"),
        (tiff(np.stack([DEEP] * 3), photometric="rgb", planarconfig="separate"), "planes"),
    ],
    ids=["empty", "text", "gif", "constant", "constant and deep", "planar"],
)
def test_a_file_without_a_picture_fails_with_its_reason(data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        pixels(data)


@pytest.mark.parametrize("format", [*FORMATS, "JPEG"])
def test_a_truncated_file_fails(format):
    data = FORMATS.get(format, saved(GREY, "JPEG"))
    with pytest.raises(UnreadableImage, match=f"{format} file is truncated"):
        pixels(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_the_pixel_limit_is_checked_from_the_header(side):
    header = FORMATS["BMP"][:18] + struct.pack("<2i", side, side) + FORMATS["BMP"][26:]
    with pytest.raises(UnreadableImage, match=r"limit .* pixels"):
        pixels(header)


def test_the_pixel_limit_is_settable_and_inclusive():
    assert pixels(FORMATS["PNG"], max_pixels=GREY.size).shape == GREY.shape
    with pytest.raises(UnreadableImage, match="48 x 32 pixels; the limit is 1,535"):
        read_reduced(FORMATS["PNG"], max_pixels=GREY.size - 1)


def test_reducing_averages_boxes_and_keeps_the_identity():
    full = read_radiograph(saved(GREY))
    small = full.reduced(20)
    assert np.abs(small.pixels[:10] - GREY[:30].reshape(10, 3, 16, 3).mean((1, 3))).max() < 1
    assert (small.digest, small.width, small.height) == (full.digest, 48, 32)
    assert full.reduced(48) is full
    assert read_reduced(saved(np.tile(GREY, 22))).pixels.shape == (16, 528)


def test_pictures_are_never_enlarged_or_stretched():
    assert pixels(jpeg(GREY, 24)).shape == (16, 24)
    assert pixels(jpeg(GREY, 500)).shape == (32, 48)
    assert_array_equal(pixels(png(GREY)), GREY)


def test_reading_a_png_imports_nothing_heavy():
    program = (
        "import sys, features.imaging as imaging; imaging.read_reduced(sys.stdin.buffer.read());"
        "print({'pydicom', 'numba', 'django'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=FORMATS["PNG"])
    assert output.strip() == b"set()"

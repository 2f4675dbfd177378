import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid

from features.imaging import UnreadableImage
from features.phantoms import phantom
from tests.features.imaging.files import (
    DEEP,
    GREY,
    code_stream,
    compressed,
    encapsulated,
    pixels,
    saved,
)

FILM = pixels(saved(phantom("chest", 0, side=128).pixels.astype("u2")))  # From 0 to 255.
TWELVE = FILM.astype("u2") * 16
FULL = {"BitsStored": 12, "WindowCenter": 2048, "WindowWidth": 4096}
LOSSLESS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]
JPEGS = {
    "baseline": (uid.JPEGBaseline8Bit, saved(FILM, "JPEG", quality=95)),
    "colour": (uid.JPEGBaseline8Bit, saved(np.dstack([FILM] * 3), "JPEG")),
    "restarts": (uid.JPEGBaseline8Bit, saved(FILM, "JPEG", restart_marker_rows=1)),
    "progressive": (uid.JPEGBaseline8Bit, saved(FILM, "JPEG", progressive=True)),
    "12 bits": (uid.JPEGExtended12Bit, code_stream(uid.JPEGExtended12Bit, TWELVE, 12)),
    "lossless": (uid.JPEGLosslessSV1, code_stream(uid.JPEGLosslessSV1, TWELVE, 12)),
}


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_needs_all_its_data_but_no_end_marker(name):
    syntax, stream = JPEGS[name]
    wrappings = [lambda data: encapsulated(syntax, data, TWELVE, **FULL)]
    wrappings += [bytes] if syntax == uid.JPEGBaseline8Bit else []
    for wrap in wrappings:
        assert distance(pixels(wrap(stream)), FILM) < 12
        assert_array_equal(pixels(wrap(stream[:-2])), pixels(wrap(stream)))
        for end in (b"", b"\xff\xd9"):
            with pytest.raises(UnreadableImage, match="truncated"):
                pixels(wrap(stream[: len(stream) * 3 // 4] + end))


def test_a_jpeg_that_is_cut_at_a_restart_marker_is_refused():
    stream = JPEGS["restarts"][1]
    with pytest.raises(UnreadableImage, match="truncated"):
        pixels(stream[: stream.index(b"\xff\xd5")] + b"\xff\xd9")


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_a_whole_jpeg_may_end_in_middle_grey_and_be_followed_by_a_preview(options):
    stream = saved(np.pad(FILM, 16, constant_values=128), "JPEG", **options)
    assert pixels(stream + saved(GREY, "JPEG")[:-300])[-1, -1] == 128


def test_a_lossless_jpeg_with_a_stretch_of_zeros_is_refused():
    grainy = TWELVE + np.random.default_rng(0).integers(0, 16, TWELVE.shape, "u2")
    stream = code_stream(uid.JPEGLosslessSV1, grainy, 12)
    padded = stream[:-2] + bytes(512) + stream[-2:]
    sound, spare, damaged = (
        encapsulated(uid.JPEGLosslessSV1, each, grainy, **FULL)
        for each in (stream, padded, stream[:2000] + bytes(2048) + stream[4048:])
    )
    assert_array_equal(pixels(spare), pixels(sound))
    with pytest.raises(UnreadableImage, match="does not fit"):
        pixels(damaged)


def test_an_archived_jpeg_is_shown_as_far_as_it_goes():
    stream = JPEGS["baseline"][1]
    shown = pixels(stream[: len(stream) // 2] + b"\xff\xd9", archived=True)
    assert_array_equal(shown[:16], pixels(stream)[:16])


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_the_stream_states_the_size(syntax):
    data = encapsulated(syntax, code_stream(syntax, DEEP), DEEP.T)
    assert_array_equal(pixels(data), GREY)
    with pytest.raises(UnreadableImage, match="48 x 32 pixels; the limit"):
        pixels(encapsulated(syntax, code_stream(syntax, DEEP), DEEP[:4, :4]), max_pixels=100)


@pytest.mark.parametrize("syntax", LOSSLESS)
@pytest.mark.parametrize(
    ("stored", "header", "bits"),
    [(TWELVE, FILM, 8), (TWELVE, TWELVE, 10), (TWELVE * 16, TWELVE, 12), (FILM, TWELVE, 12)],
    ids=["12 as 8", "12 as 10", "16 as 12", "8 as 12"],
)
def test_the_stream_states_the_depth(syntax, stored, header, bits):
    data = encapsulated(syntax, code_stream(syntax, stored), header, BitsStored=bits)
    assert_array_equal(pixels(data), pixels(saved(stored)))


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_an_overlay_in_a_stream_is_dropped(syntax):
    marked = TWELVE.copy()
    marked[20:30, ::7] |= 0x1000
    data = encapsulated(syntax, code_stream(syntax, marked), TWELVE, BitsStored=12)
    assert_array_equal(pixels(data), pixels(saved(TWELVE)))


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_lossless_colour_equals_its_png_twin(syntax):
    colour = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
    data = compressed(syntax, colour, PhotometricInterpretation="RGB")
    assert_array_equal(pixels(data), pixels(saved(colour)))


def test_lossy_overshoot_is_clipped():
    bright = (TWELVE * 2).clip(0, 4095)
    stream = imagecodecs.jpeg2k_encode(bright, 65, codecformat="j2k", reversible=False)
    assert imagecodecs.jpeg2k_decode(stream).max() > 4095
    assert distance(pixels(encapsulated(uid.JPEG2000, stream, bright, **FULL)), bright >> 4) < 2


def test_12_bit_jpeg_may_end_its_spectrum_at_zero():
    syntax, stream = JPEGS["12 bits"]
    odd = stream.replace(b"\xff\xda\0\x08\x01\x01\0\0\x3f", b"\xff\xda\0\x08\x01\x01\0\0\0")
    assert odd != stream
    assert distance(pixels(encapsulated(syntax, odd, TWELVE, **FULL)), FILM) < 1


@pytest.mark.skipif(not shutil.which("dcmdjpeg"), reason="DCMTK is not installed")
def test_a_real_12_bit_jpeg_gives_the_pixels_of_dcmtk(datasets, tmp_path):
    film = datasets / "dicom/RG2_JPLY.dcm"
    subprocess.run(["dcmdjpeg", film, tmp_path / "plain.dcm"], check=True)
    assert_array_equal(pixels(film), pixels(tmp_path / "plain.dcm"))

"""The kernels, against libjpeg-turbo, NumPy and Pillow."""

import sys

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from features.imaging import grey, kernels, streams

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@st.composite
def films(draw):
    """Grain of any strength, with flat bands in which a lane never falls into step."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    rows, columns = draw(st.sampled_from([(1, 1), (1, 70), (70, 1), (33, 47), (700, 901)]))
    bits = draw(st.integers(9, 16))
    film = random.integers(0, 1 << draw(st.integers(0, bits)), (rows, columns)).astype("u2")
    film[rows // 3 : rows // 3 + draw(st.integers(0, rows))] = draw(st.sampled_from([0, 300]))
    film[::7, ::50] ^= 1 << bits - 1  # In 16 bits, this makes the difference that has no bits.
    return film, bits


def encoded(film, bits, predictor=1):
    return imagecodecs.jpeg8_encode(film, lossless=True, predictor=predictor, bitspersample=bits)


def by_kernel(stream):
    return streams._by_kernel(stream, streams.frame_of(stream))


@seeded
@given(films())
def test_every_sample_comes_back(made):
    assert np.array_equal(by_kernel(encoded(*made)), made[0])


@seeded
@given(films(), st.floats(0, 1), st.sampled_from([b"", b"\xff\x00" * 4, b"\x12", b"\xff\xd3"]))
def test_a_damaged_scan_reads_as_with_libjpeg(made, place, damage):
    stream = encoded(*made)
    start = stream.index(b"\xff\xda") + 10
    at = start + int(place * (len(stream) - start - 2))
    for damaged in stream[:at] + damage + stream[at + 1 :], stream[:at]:
        if (values := by_kernel(damaged)) is not None:
            assert np.array_equal(values, imagecodecs.jpeg8_decode(damaged + streams.END))


def test_other_kinds_are_left_to_libjpeg():
    film = np.random.default_rng(0).integers(0, 4096, (40, 50)).astype("u2")
    stream = encoded(film, 12)
    restarting = stream.replace(b"\xff\xda", b"\xff\xdd\0\4\0\x32\xff\xda", 1)
    for other in encoded(film, 12, predictor=6), restarting, stream[:2000]:
        assert by_kernel(other) is None


@pytest.mark.parametrize("kind", ["<u2", ">u2", "<i2", ">i2"])
def test_the_look_up_changes_no_pixel(kind, monkeypatch):
    data = np.random.default_rng(0).bytes(2 * 60 * 70 + 1)
    whole = np.frombuffer(data, kind, offset=1).reshape(60, 70)

    def rendered():
        return [
            grey.render(each, grey.ramp(-9000, 40000)) for each in (whole, whole.T[::2].copy().T)
        ]

    assert grey.loaded_kernels() is kernels
    compiled = rendered()
    monkeypatch.delitem(sys.modules, grey.KERNELS)
    assert all(map(np.array_equal, compiled, rendered()))


@seeded
@given(st.integers(1, 200), st.integers(1, 200), st.integers(2, 40), st.sampled_from([0, 254]))
def test_the_reduction_changes_no_pixel(rows, columns, factor, darkest):
    pixels = np.random.default_rng(rows).integers(darkest, 256, (rows, columns), np.uint8)
    assert np.array_equal(kernels.reduce(pixels, factor), Image.fromarray(pixels).reduce(factor))

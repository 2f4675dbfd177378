"""An awkward file of a film must look like the film's clean twin."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from pydicom import uid

from features.phantoms import REGIONS, phantom
from tests.features.imaging.files import (
    code_stream,
    dicom,
    encapsulated,
    pixels,
    saved,
    table,
    tiff,
)


def window(start, end):
    return {"WindowCenter": (start + end) / 2, "WindowWidth": end - start}


def awkward_files(film):
    """By kind, a file and the picture that it should give. The film runs from 0 to 255."""
    deep, full = film.astype("u2") * 16, window(0, 4096) | {"BitsStored": 12}
    rows, columns = film.shape
    yield "8-bit window", dicom(deep, **window(0, 255)), film
    yield "8-bit window, dark margin", dicom(np.pad(deep, 20), **window(0, 255)), np.pad(film, 20)
    negative = dicom(4080 - deep, **window(0, 255), PhotometricInterpretation="MONOCHROME1")
    yield "8-bit window, negative", negative, film
    yield "10-bit window", dicom(deep, **window(0, 1024)), film
    yield "12-bit window on 16 bits", dicom(deep * 16, **window(0, 4096)), film
    yield "12-bit window on 8 bits", dicom(film, **window(0, 4096)), film
    yield "14-bit window", dicom(deep, **window(0, 16384)), film
    yield "16-bit window", dicom(deep, **window(0, 65536)), film
    yield "window of a CT", dicom(deep, **window(-160, 240)), film
    yield "unsigned window", dicom(deep.astype("i2") - 2048, **window(0, 4096)), film
    yield "8-bit table", dicom(deep, VOILUTSequence=table(np.arange(256, dtype="u2"), bits=8)), film
    yield "16-bit table", dicom(deep, VOILUTSequence=table(np.arange(65536).astype("u2"))), film

    marker = np.zeros(film.shape, bool)
    marker[4:10, 4:30] = True
    marked = np.where(marker, 255, film)
    yield "marker", saved(np.where(marker, 65535, deep)), marked
    yield "marker in DICOM", dicom(np.where(marker, 16383, deep)), marked
    yield "marker in floats", tiff(np.where(marker, 1e6, film).astype("f4")), marked
    yield "dark marker", saved(np.where(marker, 0, deep + 30000)), np.where(marker, 0, film)
    soft = np.asarray(Image.fromarray(marker).convert("L").filter(ImageFilter.BoxBlur(1)))
    yield "soft marker", saved(np.maximum(deep, soft.astype("u2") * 257)), marked
    bordered = saved(np.pad(deep, 8, constant_values=65535))
    yield "bright border", bordered, np.pad(film, 8, constant_values=255)

    corners = [
        (columns // 8, 0),
        (columns - 1, rows // 8),
        (columns * 7 // 8, rows - 1),
        (0, rows * 7 // 8),
    ]
    ImageDraw.Draw(field := Image.new("L", (columns, rows))).polygon(corners, fill=1)
    vertices = [place + 1 for x, y in corners for place in (y, x)]
    shutter = {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": vertices}
    yield "shutter", dicom(np.where(field, deep, 4095), **shutter, **full), np.where(field, film, 0)

    curve = table((np.arange(4096) ** 2 // 4096).astype("u2"))
    kind = {"SOPClassUID": uid.XRayAngiographicImageStorage, "ModalityLUTSequence": curve}
    yield "angiogram", dicom(deep, **kind, **full), film

    syntax = uid.JPEGLosslessSV1
    yield "deeper stream", encapsulated(syntax, code_stream(syntax, deep * 16), deep, **full), film
    yield "shallower stream", encapsulated(syntax, code_stream(syntax, film), deep, **full), film
    stream = code_stream(uid.JPEGExtended12Bit, deep, 12)
    yield "12-bit JPEG", encapsulated(uid.JPEGExtended12Bit, stream, deep, **full), film
    stream = saved(film, "JPEG", quality=95)
    yield "swapped sides", encapsulated(uid.JPEGBaseline8Bit, stream, film.T), film
    yield "no end marker", stream[:-2], film


def sound_files(film):
    """By kind, a file and the very pixels that the standard gives it."""
    deep = film.astype("u2") * 16
    yield "no window", dicom(deep), film
    yield "16-bit PNG", saved(deep), film
    low, high = np.percentile(deep, [10, 90]).round()
    for kind, (start, end) in {
        "whole depth": (0, 4096),
        "wide": (-2000, 6000),
        "middle half": (1024, 3072),
        "upper three quarters": (1024, 4096),
        "most pixels": (low, max(high, low + 512)),
    }.items():
        shown = (((deep - start * 1.0) / (end - 1 - start)).clip(0, 1) * 255 + 0.5000001).astype(
            "u1"
        )
        yield kind, dicom(deep, **window(start, end)), shown


def misdrawn(films, files, tolerance):
    """By kind, the share of the films whose picture is further than this from its twin."""
    errors = {}
    for film in films:
        film = np.rint((film - film.min()) * (255 / np.ptp(film))).astype("u1")
        for kind, data, twin in files(film):
            errors.setdefault(kind, []).append(np.abs(pixels(data) - twin.astype(int)).mean())
    return {kind: float(np.mean(np.array(found) > tolerance)) for kind, found in errors.items()}


def real_films(datasets, count=200):
    """Evenly from three hospitals' collections, reduced so that the test stays quick."""
    for name, share in (("irma-2007", 0.4), ("unifesp", 0.4), ("fracatlas", 0.2)):
        paths = sorted(
            path for path in (datasets / name).rglob("*") if path.suffix in (".png", ".jpg")
        )
        for index in np.linspace(0, len(paths) - 1, round(count * share)).astype(int):
            film = Image.fromarray(pixels(paths[index]))
            film.thumbnail((256, 256))
            yield np.asarray(film)


@pytest.mark.parametrize("region", REGIONS)
def test_phantoms(region):
    films = [phantom(region, 0, side=192).pixels]
    assert not [kind for kind, share in misdrawn(films, awkward_files, 10).items() if share]
    assert not [kind for kind, share in misdrawn(films, sound_files, 0).items() if share]


def test_awkward_files_of_real_films_look_like_their_twins(datasets):
    shares = misdrawn(real_films(datasets), awkward_files, 10)
    assert not {kind: share for kind, share in shares.items() if share > 0.02}


def test_sound_files_of_real_films_keep_their_pixels(datasets):
    shares = misdrawn(real_films(datasets), sound_files, 0)
    assert not {kind: share for kind, share in shares.items() if share}

import numpy as np
import pytest

from features.imaging import read_radiograph
from features.imaging.depth import read_deep
from tests.features.imaging.files import dicom, saved, tiff

STORED = np.linspace(500, 3500, 48 * 64).astype(np.uint16).reshape(48, 64)
WINDOW = {"WindowCenter": 1500, "WindowWidth": 800}
WIDE = {"WindowCenter": 2000, "WindowWidth": 6000}
SHUTTER = {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [5, 5, 9, 60, 45, 30]}
FILES = {
    "no window": dicom(STORED),
    "window": dicom(STORED, **WINDOW),
    "window beyond the values": dicom(STORED, WindowCenter=2000, WindowWidth=6000),
    "sigmoid": dicom(STORED, **WINDOW, VOILUTFunction="SIGMOID"),
    "bone dark": dicom(STORED, **WINDOW, PhotometricInterpretation="MONOCHROME1"),
    "signed": dicom(STORED.astype(np.int16) - 2000, WindowCenter=0, WindowWidth=900),
    "oblong pixels": dicom(STORED, PixelSpacing=[0.2, 0.1]),
    "16-bit PNG": saved(STORED),
    "stale window": dicom(STORED, WindowCenter=127, WindowWidth=255),
    "marker": saved(np.where(STORED > 3490, 65535, STORED)),
    "float marker": tiff(np.where(STORED > 3490, 1e9, STORED).astype("f4")),
    "padding": dicom(np.pad(STORED, 2), **WIDE, PixelPaddingValue=0),
    "shutter": dicom(STORED, **WIDE, **SHUTTER),
    "shutter, bone dark": dicom(STORED, **SHUTTER, PhotometricInterpretation="MONOCHROME1"),
    "white shutter": dicom(STORED, **WIDE, **SHUTTER, ShutterPresentationValue=0xFFFF),
    "grey shutter": dicom(STORED * 18, **SHUTTER, ShutterPresentationValue=0x4000),
    "colour": dicom(
        np.dstack([STORED >> 4] * 3).astype("u1"), PhotometricInterpretation="RGB", **SHUTTER
    ),
    "8-bit PNG": saved((STORED >> 4).astype(np.uint8)),
    "8-bit DICOM": dicom((STORED >> 4).astype(np.uint8)),
}


@pytest.mark.parametrize("name", FILES)
def test_first_window_gives_the_picture_that_is_searched(name):
    deep = read_deep(FILES[name])
    shown = np.interp(deep.values, np.linspace(*deep.window, len(deep.curve)), deep.curve)
    assert np.abs(shown - read_radiograph(FILES[name]).pixels).max() <= 1.5


def test_values_outside_the_window_are_kept_with_bone_bright():
    assert (read_deep(FILES["window"]).values == STORED - 500).all()
    assert (read_deep(FILES["bone dark"]).values == 3500 - STORED).all()


def test_mask_covers_every_pixel_that_it_touches():
    box = [0.51, 0.51, 0.76, 1]
    values = read_deep(FILES["window"], masks=[box]).values
    assert not values[24:, 32:49].any()
    assert np.count_nonzero(values == 0) == 24 * 17 + 2

import numpy as np
import pytest

from features.imaging import read_radiograph
from features.imaging.depth import read_deep
from tests.features.imaging.files import dicom, saved

STORED = np.linspace(500, 3500, 48 * 64).astype(np.uint16).reshape(48, 64)
WINDOW = {"WindowCenter": 1500, "WindowWidth": 800}
FILES = {
    "no window": dicom(STORED),
    "window": dicom(STORED, **WINDOW),
    "window beyond the values": dicom(STORED, WindowCenter=2000, WindowWidth=6000),
    "sigmoid": dicom(STORED, **WINDOW, VOILUTFunction="SIGMOID"),
    "bone dark": dicom(STORED, **WINDOW, PhotometricInterpretation="MONOCHROME1"),
    "signed": dicom(STORED.astype(np.int16) - 2000, WindowCenter=0, WindowWidth=900),
    "oblong pixels": dicom(STORED, PixelSpacing=[0.2, 0.1]),
    "16-bit PNG": saved(STORED),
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

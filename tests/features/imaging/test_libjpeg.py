import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from features.imaging import UnreadableImage
from tests.features.imaging.files import GREY, dataset, pixels, saved, written


def test_a_jpeg_that_is_cut_short_never_reaches_the_forgiving_decoder(monkeypatch):
    monkeypatch.setattr("features.imaging.decoding._plugins", lambda *_: ["pillow", "pylibjpeg"])
    made = dataset(GREY, PixelData=encapsulate([saved(GREY, "JPEG")[:-300]]))
    with pytest.raises(UnreadableImage, match="JPEG picture in the DICOM file is truncated"):
        pixels(written(made, uid.JPEGBaseline8Bit))

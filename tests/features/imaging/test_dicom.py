import io
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydicom import dcmwrite, uid

from features.imaging import (
    PROJECTION_MODALITIES,
    OtherModality,
    UnreadableImage,
    UnwantedImage,
    read_radiograph,
)
from tests.features.imaging.files import (
    DEEP,
    GREY,
    compressed,
    dataset,
    dicom,
    encapsulated,
    pixels,
    saved,
    written,
)

RGB = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])


@pytest.mark.parametrize("stored", [DEEP, DEEP.astype("i2") - 2048], ids=["unsigned", "signed"])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.RLELossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.HTJ2KLossless,
    ],
)
def test_lossless_encodings_give_identical_pixels(syntax, stored):
    assert_array_equal(pixels(compressed(syntax, stored, BitsStored=12)), GREY)


@pytest.mark.parametrize(
    ("syntax", "dtype"),
    [
        (uid.ImplicitVRLittleEndian, "<u2"),
        (uid.DeflatedExplicitVRLittleEndian, "<u2"),
        (uid.ExplicitVRBigEndian, ">u2"),
        (uid.ExplicitVRBigEndian, ">i2"),
        (uid.ExplicitVRLittleEndian, "<u4"),
    ],
)
def test_native_encodings_give_identical_pixels(syntax, dtype):
    assert_array_equal(pixels(dicom(DEEP.astype(dtype), syntax)), GREY)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.JPEGLosslessSV1,
    ],
)
def test_pixel_data_above_a_megabyte_is_read_whole_or_refused(syntax):
    grey = np.random.default_rng(0).integers(256, size=(1100, 1001))
    stored = (grey * 257).astype("<u2" if syntax.is_little_endian else ">u2")
    data = compressed(syntax, stored) if syntax.is_compressed else dicom(stored, syntax)
    assert len(data) > 2**20
    assert_array_equal(pixels(data), grey)
    with pytest.raises(UnreadableImage, match="truncated"):
        pixels(data[:-1000])


def test_large_rle_data_may_state_its_length():
    grey = np.random.default_rng(0).integers(256, size=(1100, 1001), dtype="u1")
    head, _, rest = compressed(uid.RLELossless, grey).partition(b"OB\0\0\xff\xff\xff\xff")
    items = rest[:-8]  # Without the delimiter.
    assert_array_equal(pixels(head + b"OB\0\0" + len(items).to_bytes(4, "little") + items), grey)


def test_float_pixel_data():
    made = dataset(DEEP.astype("f4") / 7)
    made.FloatPixelData = made.pop("PixelData").value
    del made.BitsStored, made.PixelRepresentation
    assert_array_equal(pixels(written(made)), GREY)


def test_the_four_lossless_encodings_of_a_real_radiograph_agree(datasets):
    read = [
        read_radiograph(datasets / f"dicom/RG3_{name}.dcm")
        for name in ("J2KR", "JLSL", "JPLL", "RLE")
    ]
    assert len({radiograph.digest for radiograph in read}) == 1
    lossy = pixels(datasets / "dicom/RG3_J2KI.dcm")
    assert np.abs(lossy - read[0].pixels.astype(int)).mean() < 1


@pytest.mark.parametrize(("implicit", "order"), [(True, "<"), (False, "<"), (False, ">")])
def test_a_file_without_preamble_or_meta_header(implicit, order):
    made, file = dataset(DEEP.astype(order + "u2")), io.BytesIO()
    del made.file_meta
    dcmwrite(file, made, implicit_vr=implicit, little_endian=order == "<")
    assert_array_equal(pixels(file.getvalue()), GREY)


@pytest.mark.parametrize("start", [128, 132])
def test_a_file_without_preamble(start):
    assert_array_equal(pixels(dicom()[start:]), GREY)


def test_a_tiff_header_in_the_preamble_does_not_mislead():
    assert read_radiograph(b"II*\0" + dicom()[4:]).format == "DICOM"


@pytest.mark.parametrize(
    ("stored", "high_bit"),
    [
        (DEEP | (GREY[::-1].astype("u2") % 16 << 12), 11),
        ((DEEP.astype("i2") - 2048) & 0xFFF, 11),
        (DEEP << 4, 15),
    ],
    ids=["overlay", "sign not extended", "high aligned"],
)
def test_unused_bits_are_ignored(stored, high_bit):
    assert_array_equal(pixels(dicom(stored, BitsStored=12, HighBit=high_bit)), GREY)


def test_colour_becomes_the_grey_of_its_png_twin():
    planes = {"PlanarConfiguration": 1, "PixelData": RGB.transpose(2, 0, 1).tobytes()}
    for layout in ({}, planes):
        data = dicom(RGB, PhotometricInterpretation="RGB", **layout)
        assert_array_equal(pixels(data), pixels(saved(RGB)))


@pytest.mark.parametrize("stored", [DEEP, DEEP.astype("u4") << 20], ids=["16 bits", "32 bits"])
def test_deep_colour_is_scaled_by_the_range_in_use(stored):
    assert_array_equal(
        pixels(dicom(np.dstack([stored] * 3), PhotometricInterpretation="RGB")), GREY
    )


def test_ybr_becomes_its_luminance():
    neutral = np.full_like(GREY, 128)
    data = dicom(np.dstack([GREY, neutral, neutral]), PhotometricInterpretation="YBR_FULL")
    assert_array_equal(pixels(data), GREY)


def test_baseline_jpeg_in_grey_and_colour():
    for stored, photometric in ((GREY, "MONOCHROME2"), (np.dstack([GREY] * 3), "YBR_FULL_422")):
        frame = saved(stored, "JPEG")
        data = encapsulated(
            uid.JPEGBaseline8Bit, frame, stored, PhotometricInterpretation=photometric
        )
        assert_array_equal(pixels(data), pixels(frame))


def test_a_palette_is_looked_up():
    made = dataset(255 - GREY, PhotometricInterpretation="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        made.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        entries = np.arange(255, -1, -1).astype("u2") << 8
        made.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries.tobytes())
    assert_array_equal(pixels(written(made)), GREY)


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ({"PixelSpacing": [0.1, 0.2]}, (16, 48)),
        ({"ImagerPixelSpacing": [0.3, 0.1]}, (32, 16)),
        ({"PixelAspectRatio": [4, 3]}, (32, 36)),
        ({"PixelSpacing": [0.1391, 0.139]}, (32, 48)),
    ],
)
def test_pixels_are_made_square(attributes, shape):
    radiograph = read_radiograph(dicom(**attributes))
    assert radiograph.pixels.shape == (radiograph.height, radiograph.width) == shape


def test_a_syntax_that_nothing_decodes_is_named():
    with pytest.raises(UnreadableImage, match=r"MPEG2.*export the image uncompressed"):
        pixels(encapsulated(uid.MPEG2MPML, b"film"))


def test_a_report_is_unwanted_for_its_lack_of_pixels():
    report = dataset(SOPClassUID=uid.BasicTextSRStorage, Modality="SR")
    del report[0x00280000:]
    with pytest.raises(UnwantedImage, match="no pixel data: it is a report"):
        pixels(written(report), modalities=PROJECTION_MODALITIES)


def test_several_frames_fail():
    with pytest.raises(UnreadableImage, match=r"several frames \(2\)"):
        pixels(dicom(NumberOfFrames=2, PixelData=DEEP.tobytes() * 2))


def test_a_constant_image_fails():
    with pytest.raises(UnreadableImage, match="constant"):
        pixels(dicom(DEEP * 0 + 500, WindowCenter=500, WindowWidth=100))


@pytest.mark.parametrize("syntax", ["native", "deflated", "compressed"])
def test_a_file_cut_anywhere_fails_as_truncated(syntax):
    data = {
        "native": dicom(),
        "deflated": dicom(syntax=uid.DeflatedExplicitVRLittleEndian),
        "compressed": compressed(uid.JPEG2000Lossless),
    }[syntax]
    for end in range(132, len(data) - 20, 37):
        with pytest.raises(UnreadableImage, match="truncated"):
            pixels(data[:end])


def test_the_pixel_limit_is_checked_before_decoding():
    with pytest.raises(UnreadableImage, match="60000 x 50000 pixels; the limit is"):
        pixels(encapsulated(uid.JPEG2000, b"never read", Rows=50000, Columns=60000))


def test_a_deflated_file_is_refused_before_it_is_inflated():
    data = dicom(np.zeros((4000, 4000), "u2"), uid.DeflatedExplicitVRLittleEndian)
    tracemalloc.start()
    with pytest.raises(UnreadableImage, match="expands to more than"):
        pixels(data, max_pixels=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000_000


@pytest.mark.parametrize(
    "attributes",
    [
        {"Modality": "CT", "PixelData": b"never read"},
        {"Modality": "US", "NumberOfFrames": 40},
        {"Modality": "XA", "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
    ],
)
def test_other_modalities_and_dose_screens_are_skipped(attributes):
    with pytest.raises(OtherModality):
        pixels(dicom(**attributes), modalities=PROJECTION_MODALITIES)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "ConversionType": "SD"}, "scanned"),
        ({"QualityControlImage": "YES"}, "quality control"),
        ({"PresentationIntentType": "FOR PROCESSING"}, "raw detector data"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "raw detector data"),
        ({"Modality": "OT"}, "list OT with these in the collection's modalities"),
    ],
)
def test_what_is_no_radiograph_of_a_patient_is_not_taken_in_but_can_be_shown(attributes, reason):
    with pytest.raises(UnwantedImage, match=reason):
        pixels(dicom(**attributes), modalities=PROJECTION_MODALITIES)
    assert_array_equal(pixels(dicom(**attributes)), GREY)


@pytest.mark.parametrize(("stated", "held"), [("", True), ("YES", True), ("NO", False)])
@pytest.mark.parametrize(
    "kind",
    [uid.SecondaryCaptureImageStorage, uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage],
)
def test_a_secondary_capture_must_deny_burned_in_text(kind, stated, held):
    assert read_radiograph(dicom(SOPClassUID=kind, BurnedInAnnotation=stated)).burned_in == held
    assert not read_radiograph(dicom(SOPClassUID=uid.XRayAngiographicImageStorage)).burned_in


def test_listed_and_unstated_modalities_are_read():
    for data in (dicom(Modality="MG"), dicom(Modality="DR"), dicom(Modality=""), saved(GREY)):
        assert_array_equal(pixels(data, modalities=PROJECTION_MODALITIES), GREY)
    assert_array_equal(pixels(dicom(Modality="CT")), GREY)

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydicom import dcmread, uid
from pydicom.pixels import apply_modality_lut, apply_windowing

from tests.features.imaging.files import (
    DEEP,
    GREY,
    dataset,
    dicom,
    item,
    malformed,
    pixels,
    table,
    written,
)

# Shows grey levels 64 to 191 of DEEP, and clips the rest.
WINDOW = {"WindowCenter": 2048, "WindowWidth": 2041}
WINDOWED = np.floor(((DEEP - 2047.5) / 2040 + 0.5).clip(0, 1) * 255 + 0.5)


def test_without_a_window_the_range_in_use_is_shown():
    assert_array_equal(pixels(dicom()), GREY)


def test_8_bits_without_a_window_keep_their_values():
    assert_array_equal(pixels(dicom(GREY // 2 + 9)), GREY // 2 + 9)


def test_the_first_window_is_used():
    assert_array_equal(pixels(dicom(WindowCenter=[2048, 99], WindowWidth=[2041, 500])), WINDOWED)


@settings(max_examples=40)
@given(
    function=st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
    slope=st.sampled_from([1, 0.5, 2]),
    centre=st.integers(-700, 700),
    width=st.integers(1, 5000),
)
def test_signed_rescaled_windows_agree_with_pydicom(function, slope, centre, width):
    data = dicom(
        DEEP.astype("i2") - 2048,
        RescaleSlope=slope,
        RescaleIntercept=-100,
        WindowCenter=centre,
        WindowWidth=width,
        VOILUTFunction=function,
    )
    reference = dcmread(io.BytesIO(data))
    with np.errstate(over="ignore"):
        shown = apply_windowing(apply_modality_lut(reference.pixel_array, reference), reference)
    expected = ((shown + 100) / slope + 32768) / 65535 * 255
    assert np.abs(pixels(data) - expected).max() <= 0.501


@pytest.mark.parametrize("shape", [{}, {"PresentationLUTShape": "INVERSE"}])
@pytest.mark.parametrize("window", [{}, {"WindowCenter": 2048, "WindowWidth": 1531}])
def test_monochrome1_equals_its_monochrome2_twin(shape, window):
    stored = np.arange(1531, dtype="u2")[np.newaxis] + 1282  # Many land halfway between levels.
    twin = dicom(4095 - stored, PhotometricInterpretation="MONOCHROME1", **shape, **window)
    assert_array_equal(pixels(twin), pixels(dicom(stored, **window)))


def test_inverse_alone_inverts():
    assert_array_equal(pixels(dicom(PresentationLUTShape="INVERSE")), 255 - GREY)


def test_a_negative_slope_reverses_the_range():
    assert_array_equal(pixels(dicom(RescaleSlope=-2, RescaleIntercept=5)), 255 - GREY)


@pytest.mark.parametrize(
    ("entries", "options"),
    [
        (np.arange(4096, dtype="u2"), {"bits": 12}),
        (np.arange(4096, dtype="u2"), {"bits": 12, "vr": "US"}),
        (np.arange(4096, dtype="u2"), {"bits": 16}),
        (np.arange(4096, dtype="u2") // 16, {"bits": 8}),
        ((np.arange(4096) // 16).astype("u1"), {"bits": 8}),
        (np.arange(65536).clip(0, 4095).astype("u2") * 16, {}),
    ],
    ids=["words", "numbers", "overstated bits", "8 bits in words", "packed", "65536 entries"],
)
def test_a_voi_table_goes_before_the_window(entries, options):
    shown = pixels(dicom(4095 - DEEP // 2, VOILUTSequence=table(entries, **options), **WINDOW))
    assert np.abs(shown - (255 - GREY / 2)).max() < 1


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_a_table_may_start_below_zero_and_clips_at_its_ends(syntax):
    voi = table(np.arange(50, 200, dtype="u2"), first=-50, bits=8)
    data = dicom(GREY.astype("u2"), syntax, RescaleIntercept=-100, VOILUTSequence=voi)
    assert_array_equal(pixels(data), GREY.clip(50, 199))


def test_a_table_need_not_reach_white():
    voi = table(np.arange(256, dtype="u2") * 64, bits=16)
    assert pixels(dicom(GREY.astype("u2"), VOILUTSequence=voi)).max() == 64


def test_a_big_endian_table():
    voi = table(np.arange(255, -1, -1).astype(">u2"), bits=8)
    data = dicom(GREY.astype(">u2"), uid.ExplicitVRBigEndian, VOILUTSequence=voi)
    assert_array_equal(pixels(data), 255 - GREY)


def test_the_modality_table_goes_before_the_window():
    modality = table(np.arange(256, dtype="u2") * 16 + 7, first=1000)
    data = dicom(GREY.astype("u2") + 1000, ModalityLUTSequence=modality, **WINDOW)
    assert_array_equal(pixels(data), WINDOWED)


@pytest.mark.parametrize(("centre", "width"), [(30000, 100), (-500, 20), (32768, 200000), (0, 0)])
def test_a_window_that_leaves_the_picture_flat_gives_way_to_the_range(centre, width):
    assert_array_equal(pixels(dicom(WindowCenter=centre, WindowWidth=width)), GREY)


def test_a_bright_marker_does_not_save_a_flat_window():
    stored = DEEP // 2
    stored[0, 0] = 4083
    assert np.ptp(pixels(dicom(stored, WindowCenter=4000, WindowWidth=200))[1:]) > 120


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("fill", "attributes"),
    [
        (30000, {"PixelPaddingValue": ("US", 30000)}),
        (-2000, {"PixelPaddingValue": ("SS", -2000)}),
        (-2000, {"PixelPaddingValue": ("US", 63536)}),
        (9500, {"PixelPaddingValue": ("US", 9999), "PixelPaddingRangeLimit": ("US", 9000)}),
    ],
)
def test_padding_is_outside_the_range_and_black(photometric, fill, attributes):
    stored = np.pad(DEEP.astype("i2"), 3, constant_values=fill)
    made = dataset(stored, PhotometricInterpretation=photometric)
    for keyword, (vr, value) in attributes.items():
        made.add_new(keyword, vr, value)
    expected = GREY if photometric == "MONOCHROME2" else 255 - GREY
    assert_array_equal(pixels(written(made)), np.pad(expected, 3))


def test_an_enhanced_image_keeps_its_window_in_functional_groups():
    rescale = item(PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-500)])
    data = dicom(
        DEEP + 500,
        NumberOfFrames=1,
        SharedFunctionalGroupsSequence=[rescale],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**WINDOW)])],
    )
    assert_array_equal(pixels(data), WINDOWED)


@pytest.mark.parametrize(
    "raw",
    [
        {"WindowCenter": ("DS", b"12,5"), "WindowWidth": ("DS", b"wide")},
        {"WindowCenter": ("DS", b"10"), "WindowWidth": ("DS", b"")},
        {"RescaleSlope": ("DS", b"NaN "), "RescaleIntercept": ("DS", b"1e999 ")},
        {"RescaleSlope": ("DS", b"0 ")},
        {"NumberOfFrames": ("IS", b"1A")},
        {"NumberOfFrames": ("IS", b"0 ")},
        {"PixelPaddingValue": ("UL", b"\1\0")},
        {"VOILUTSequence": ("LO", b"none")},
        {"PixelSpacing": ("DS", b"0\\0 "), "PixelAspectRatio": ("IS", b"0\\1 ")},
        {"SpecificCharacterSet": ("CS", b"KLINGON "), "PatientID": ("LO", b"\xff\xfe")},
        {"StudyDate": ("DA", b"20231399"), "PatientAge": ("AS", b"old ")},
        {"PhotometricInterpretation": ("CS", b""), "SamplesPerPixel": ("US", b"")},
    ],
    ids=lambda raw: next(iter(raw)),
)
def test_a_malformed_attribute_counts_as_absent(raw):
    assert_array_equal(pixels(malformed(**raw)), GREY)


def test_a_short_table_gives_way_to_the_window():
    voi = table(np.arange(100, dtype="u2"))
    voi[0].LUTDescriptor = [4096, 0, 12]
    assert_array_equal(pixels(dicom(VOILUTSequence=voi, **WINDOW)), WINDOWED)


@pytest.mark.parametrize(
    "kind", [uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage]
)
def test_the_modality_table_of_fluoroscopy_is_not_for_display(kind):
    modality = table((np.arange(4096) ** 2 // 4096).astype("u2"))
    data = dicom(SOPClassUID=kind, ModalityLUTSequence=modality, **WINDOW)
    assert_array_equal(pixels(data), WINDOWED)


ROWS, COLUMNS = np.mgrid[1:33, 1:49]
RECTANGLE = {
    "ShutterLeftVerticalEdge": 4,
    "ShutterRightVerticalEdge": 40,
    "ShutterUpperHorizontalEdge": 2,
    "ShutterLowerHorizontalEdge": 29,
}
CIRCLE = {"CenterOfCircularShutter": [15, 22], "RadiusOfCircularShutter": 19}
TRIANGLE = {"VerticesOfThePolygonalShutter": [1, 1, 1, 48, 32, 48, 32, 32]}
IN_RECTANGLE = (COLUMNS >= 4) & (COLUMNS <= 40) & (ROWS >= 2) & (ROWS <= 29)
IN_CIRCLE = np.hypot(ROWS - 15, COLUMNS - 22) <= 19


@pytest.mark.parametrize(
    ("shape", "shown"),
    [
        ("RECTANGULAR", IN_RECTANGLE),
        ("CIRCULAR", IN_CIRCLE),
        ("POLYGONAL", COLUMNS >= ROWS),
        (["CIRCULAR", "RECTANGULAR"], IN_CIRCLE & IN_RECTANGLE),
        ("BITMAP", COLUMNS > 8),
    ],
)
def test_a_shutter_is_painted_and_no_part_of_the_range(shape, shown):
    stored = np.where(shown, DEEP, 6000)
    made = dataset(stored, ShutterShape=shape, **RECTANGLE, **CIRCLE, **TRIANGLE)
    made.ShutterOverlayGroup = 0x6002
    for element, vr, value in [
        *[(0x10, "US", 32), (0x11, "US", 8), (0x50, "SS", [1, 1]), (0x100, "US", 1)],
        (0x3000, "OW", b"\xff" * 32),
    ]:
        made.add_new((0x6002, element), vr, value)
    assert_array_equal(pixels(written(made)), np.where(shown, GREY, 0))


def test_a_shutter_has_its_own_grey_even_in_a_negative():
    negative = {"PhotometricInterpretation": "MONOCHROME1", "ShutterPresentationValue": 0x4040}
    data = dicom(ShutterShape="CIRCULAR", **CIRCLE, **negative)
    assert_array_equal(pixels(data), np.where(IN_CIRCLE, 255 - GREY, 0x40))


@pytest.mark.parametrize(
    "attributes", [{}, dict.fromkeys(RECTANGLE, 0), dict.fromkeys(RECTANGLE, 9)]
)
def test_a_shutter_that_would_hide_everything_counts_as_absent(attributes):
    assert_array_equal(pixels(dicom(ShutterShape="RECTANGULAR", **attributes)), GREY)

import numpy as np
import pytest
from PIL import Image

from features.codes import Level, class_at, parse_code
from features.phantoms import REGIONS, phantom


def icon(pixels):
    return np.asarray(Image.fromarray(pixels).resize((16, 16), Image.Resampling.BOX), float)


def brightness_at(image, name):
    row, column = np.multiply(image.landmarks[name], image.pixels.shape).astype(int)
    return image.pixels[row - 2 : row + 3, column - 2 : column + 3].mean()


@pytest.mark.parametrize("region", REGIONS)
def test_a_region_has_two_views_with_codes_of_that_region(region):
    codes = {phantom(region, seed, 96).code for seed in range(4)}
    assert len(codes) == 2
    assert {parse_code(code) for code in codes} == codes
    assert {class_at(code, Level.REGION) for code in codes} == {region}


def test_a_seed_decides_the_picture():
    assert np.array_equal(phantom("chest", 4, 96).pixels, phantom("chest", 4, 96).pixels)
    pictures = [phantom("chest", seed, 96).pixels for seed in range(0, 60, 2)]
    assert len({picture.tobytes() for picture in pictures}) == 30
    assert len({picture.shape for picture in pictures}) > 5
    assert {max(picture.shape) for picture in pictures} == {96}


def test_a_seed_gives_the_same_body_at_any_size():
    small, large = phantom("limbs", 6, 96), phantom("limbs", 6, 600)
    assert small.landmarks == large.landmarks
    assert np.abs(icon(small.pixels) - icon(large.pixels)).mean() < 4


def test_the_nearest_neighbour_is_of_the_same_view():
    images = [phantom(region, seed, 96) for region in REGIONS for seed in range(10)]
    icons = np.array([icon(image.pixels).ravel() for image in images])
    similarity = np.corrcoef(icons) - 2 * np.eye(len(icons))
    codes = np.array([image.code for image in images])
    assert (codes[similarity.argmax(axis=1)] == codes).mean() >= 0.95


def test_landmarks_follow_the_pose():
    for seed in range(0, 40, 2):
        chest = phantom("chest", seed, 96)
        assert brightness_at(chest, "heart") > brightness_at(chest, "left lung") + 50
        assert chest.landmarks["right lung"][1] < 0.5 < chest.landmarks["left lung"][1]


def test_landmarks_lie_within_the_picture():
    for region in REGIONS:
        for seed in range(40):
            fractions = np.array(list(phantom(region, seed, 16).landmarks.values()))
            assert ((fractions > 0) & (fractions < 1)).all()


def test_an_unknown_region_names_the_known_ones():
    with pytest.raises(ValueError, match="skull, spine"):
        phantom("tail", 0)


@pytest.mark.parametrize(
    ("region", "view", "finding", "sign"),
    [("chest", 0, "nodule", 1), ("limbs", 1, "plate", 1), ("limbs", 1, "fracture", -1)],
)
def test_a_finding_changes_the_picture_within_its_outline(region, view, finding, sign):
    for seed in range(view, 20, 2):
        drawn = phantom(region, seed, 200, [finding])
        change = sign * (drawn.pixels.astype(int) - phantom(region, seed, 200).pixels)
        outline = np.multiply(drawn.outlines[finding], change.shape)
        changed = np.argwhere(change)
        assert change.max() > 40
        assert (changed >= outline.min(axis=0) - 2).all()
        assert (changed <= outline.max(axis=0) + 2).all()


def test_a_view_refuses_a_finding_that_it_cannot_show():
    with pytest.raises(ValueError, match="cannot show nodule"):
        phantom("chest", 1, findings=["nodule"])

import numpy as np
import pytest

from features.engine.executor import compute
from features.engine.network import Network
from features.engine.plan import Plan
from features.phantoms import phantom
from features.visualisation import pictures as drawing
from features.visualisation.panels import picture_of, view_of

OF_PICTURES = "stretch sobel tangents tamura tamura_maps cooccurrence castelli edge_histograms"


def feature(method, picture):
    nodes = {"icon": {"method": "scale", "picture": "ROOT"}}
    port = "icon" if method == "edge_histograms" else "picture"
    plan = Plan.upto(Network(nodes | {"node": {"method": method, port: "icon"}}, {}), ["node"])
    return plan.contexts({})["node"], compute(plan, "node", {"ROOT": picture})


@pytest.mark.parametrize("method", OF_PICTURES.split())
def test_thumbnails_tell_images_apart_and_survive_a_blank_one(method):
    pictures = [phantom(region, 0, side=96).pixels for region in ("chest", "skull")]
    chest, skull, blank = (
        picture_of(*feature(method, picture)) for picture in [*pictures, 0 * pictures[0]]
    )
    assert chest.shape == blank.shape
    assert (chest != skull).any()


def test_gradients_are_shown_upright():
    bright_below = np.repeat(np.uint8([0, 200]), 32)[:, None] * np.ones(64, np.uint8)
    context, value = feature("sobel", bright_below)
    panels = {panel.caption: panel.pixels for panel in view_of(context.type, value).panels}
    assert panels["vertical"][15].min() == 255
    assert not panels["horizontal"].any()


def test_a_single_peak_among_many_values_stays_visible():
    assert (drawing.bars(np.eye(1, 5000, 1234))[40] == drawing.BLUE).all(axis=1).sum() == 1


def test_tokens_with_like_cells_get_like_colours():
    tokens = np.random.default_rng(1).integers(-50, 50, (3, 3, 16), np.int8)
    tokens[2, 2] = tokens[0, 0]
    colours = view_of("tokens", tokens).panels[0].pixels
    assert (colours[2, 2] == colours[0, 0]).all()
    assert (colours[1, 1] != colours[0, 0]).any()

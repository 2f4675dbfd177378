import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import map_coordinates

from features.descriptors.gradients import sobel
from features.descriptors.icons import scale, stretch
from features.engine.values import Labels, References
from features.groups import space as spaces
from features.groups.duplicates import duplicates
from features.groups.overlay import SAME, agreements, close_agreement, overlay, posed
from features.groups.sorter import Sorter, most_instructive, unusual_kinds
from features.groups.space import Space, nearest, unit
from features.phantoms import REGIONS, phantom


def clouds(*sizes):
    """A space of well separated kinds, and each row's kind."""
    random, kinds = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    points = 8 * np.eye(20)[kinds] + random.normal(size=(len(kinds), 20))
    return Space.of(References.of(points)), kinds


def unlabelled(space):
    return Labels.of([()] * len(space))


def test_groups_are_the_kinds_with_the_largest_first():
    space, kinds = clouds(20, 50, 30)
    groups = Sorter(space, unlabelled(space)).groups(3)
    assert [kinds[group.members].tolist() for group in groups] == [[1] * 50, [2] * 30, [0] * 20]
    assert most_instructive(groups) is groups[0]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_every_unlabelled_image_is_in_one_of_the_groups_asked_for(size, count, equal):
    points = np.random.default_rng(size).normal(size=(size, 5))
    space = Space.of(References.of(np.zeros_like(points) if equal else points))
    labels = Labels.of(["a" if row % 4 == 3 else () for row in range(size)])
    groups, waiting = Sorter(space, labels).groups(count), np.flatnonzero(~labels.labelled)
    assert sorted(row for group in groups for row in group.members) == waiting.tolist()
    assert len(groups) == min(count, len(waiting))


def test_labels_suggest_names_and_the_unknown_kind_is_asked_about():
    space, kinds = clouds(60, 40, 20)
    names = [{0: "chest", 1: "hand"}.get(k, ()) if r % 5 == 0 else () for r, k in enumerate(kinds)]
    groups = Sorter(space, Labels.of(names)).groups(3)
    assert [[name for name, _ in g.suggestions] for g in groups] == [["chest"], ["hand"], []]
    assert most_instructive(groups) is groups[2]


def test_strays_are_doubtful_and_a_split_takes_them_out():
    space, kinds = clouds(40, 4, 40)
    sorter = Sorter(space, Labels.of(["done" if kind == 2 else () for kind in kinds]))
    [group] = sorter.groups(1)
    assert kinds[group.typical] == 0
    assert set(group.members[-group.doubtful :]) >= set(np.flatnonzero(kinds == 1))
    assert [set(kinds[half.members]) for half in sorter.split(group)] == [{0}, {1}]


def test_a_small_kind_apart_is_unusual_and_stays_whole_until_it_is_labelled():
    random = np.random.default_rng(0)
    points = random.normal(size=(400, 12))
    points[:, :2] = 0
    points[:10] = 0.1 * points[:10] + 6 * np.eye(12)[0]
    space = Space.of(References.of(points))
    unusual = unusual_kinds(space, References.of(points))
    groups = Sorter(space, unlabelled(space), unusual).groups(100)
    assert [sorted(group.members) for group in groups if group.unusual] == [list(range(10))]
    labels = Labels.of(["skull"] * 8 + [()] * 392)
    assert not any(g.unusual for g in Sorter(space, labels, unusual).groups())


def test_landmarks_and_cells_keep_a_rare_kind(monkeypatch):
    for name, value in {"LANDMARKS": 64, "EXACT": 100, "CELL": 50}.items():
        monkeypatch.setattr(spaces, name, value)
    space, kinds = clouds(500, 400, 12)
    assert sorted(kinds[rows].tolist() for rows in space.cut(np.arange(912), 3)) == [
        [0] * 500,
        [1] * 400,
        [2] * 12,
    ]
    exact = np.argsort(-space.vectors @ space.vectors.T)[:, 1]
    assert (space.neighbours[:, 1] == exact).mean() > 0.7


@pytest.mark.parametrize("count", [2, 7, 30])
def test_a_cut_is_wards(count):
    vectors = unit(np.random.default_rng(count).normal(size=(90, 16)))
    parts = Space(vectors, nearest(vectors, 2), vectors).cut(np.arange(90), count)
    expected = spaces.positions(fcluster(linkage(vectors, "ward"), count, "maxclust"))
    assert sorted(map(list, parts)) == sorted(map(list, expected))


def test_nearest_sorts_by_cosine():
    vectors = unit(np.random.default_rng(0).normal(size=(50, 6)))
    assert np.array_equal(nearest(vectors, 4), np.argsort(-vectors @ vectors.T)[:, :4])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_overlay_is_the_correlation_under_the_warp(seed):
    random = np.random.default_rng(seed)
    one, other = random.normal(size=(2, 16, 12, 2)).astype(np.float32)
    warp = np.array([1, 0, 1, 0, 0]) + random.uniform(-0.1, 0.1, 5)
    i, j = np.mgrid[1:15, 1:11]
    x, y = 7.5 + warp[0] * (i - 7.5) + 16 * warp[1], 5.5 + warp[2] * (j - 5.5) + 12 * warp[3]
    x, y = x - 16 * warp[4] * (j - 5.5) / 12, y + 12 * warp[4] * (i - 7.5) / 16
    inside = (x >= 1) & (x < 14) & (y >= 1) & (y < 10)
    a = one[i, j][inside]
    b = np.stack(
        [map_coordinates(other[..., c], [x[inside], y[inside]], order=1) for c in (0, 1)], 1
    )
    expected = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())
    assert overlay(one, other, warp, 1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("pose", range(16))
def test_an_icon_is_recognised_in_each_pose(pose):
    icon = stretch(scale(phantom("chest", 1, side=128).pixels, size=32))
    (score,), (found,) = agreements(sobel(posed(icon, pose))[None], sobel(icon)[None])
    assert (score, found) == (pytest.approx(1, abs=0.01), pose)


def test_cropped_copies_are_duplicates_and_like_or_blank_pictures_are_not():
    pictures = [phantom(region, seed, side=128).pixels for region in REGIONS for seed in (0, 2)]
    count = len(pictures)
    for original in pictures[0], pictures[5]:
        pictures.append(np.array(Image.fromarray(original[8:-3, 4:-6]).resize((80, 80))))
    pictures += [np.zeros((64, 64), np.uint8)] * 2
    gradients = References.of([sobel(stretch(scale(each, size=32))) for each in pictures])
    found = duplicates(Space.of(gradients), gradients, pictures.__getitem__)
    assert [rows.tolist() for rows in found] == [[0, count], [5, count + 1]]


def test_burned_in_text_hides_no_copy_and_makes_none_of_a_follow_up(monkeypatch):
    film, later = (phantom("chest", seed, 256, patient=1, bend=0.01).pixels for seed in (0, 2))
    marked = Image.fromarray(film).copy()
    ImageDraw.Draw(marked).text((20, 90), "R COPY", 255, font_size=36)
    assert close_agreement(film, np.array(marked)) >= SAME > close_agreement(film, later)
    monkeypatch.setattr("features.groups.overlay.MARKED", 1)
    assert close_agreement(film, np.array(marked)) < SAME

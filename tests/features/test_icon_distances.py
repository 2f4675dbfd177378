"""Each kernel against a plain NumPy statement of its formula."""

import ctypes
import mmap
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from features.descriptors.gradients import pad, sobel
from features.descriptors.tangents import tangents
from features.distances import simd
from features.distances.ccf import ccf
from features.distances.costs import LONGEST_STEP, learn_costs, step_costs
from features.distances.distortion import distorted_tangent, distortion
from features.distances.euclidean import euclidean
from features.distances.idm import idm
from features.distances.tangent import tangent
from features.engine.values import Candidates, Labels, References, Sample

few = settings(max_examples=30)
seeds = st.integers(0, 2**16)
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40)) | st.just((32, 32))
thresholds = st.sampled_from([0, 1, 3500, 65025])
radii = st.sampled_from([0, 0.7, 1, 1.5, 2, 4])
ICON_DISTANCES = [euclidean, tangent, distortion, distorted_tangent, ccf]


def pictures(seed, shape):
    """Noise, faint noise, black and white speckle, and a flat picture, in a seeded order."""
    random = np.random.default_rng(seed)
    noise = random.integers(0, 256, (4, *shape))
    kinds = [noise[0], 100 + noise[1] // 16, noise[2] // 128 * 255, noise[3], np.full(shape, 255)]
    return random.permutation(np.array(kinds, np.uint8))


def to_all(distance, query, references, *ports, **parameters):
    everyone = Candidates.all(len(references))
    return distance(query, References.of(references), everyone, *ports, **parameters).values


def capped_sum(squares, limit):
    return np.minimum(squares, limit or np.inf).sum()


def projection(x, m, vectors):
    vectors = vectors.reshape(len(vectors), -1).astype(float)
    alphas = np.linalg.lstsq(vectors.T, (m - x.astype(float)).ravel(), rcond=1e-3)[0]
    return x + (alphas @ vectors).reshape(x.shape)


def plain_distortion(y, m, radius, cost, threshold):
    def sampling(count, step):
        at = np.arange(count) + step
        shares = np.maximum(1 - abs(at[:, None] - np.arange(count)), 0)
        return np.where(((at < 0) | (at > count - 1))[:, None], np.nan, shares)

    steps = {-radius, radius, *range(-int(radius), int(radius) + 1)}
    tried = [
        (y - sampling(len(m), dy) @ m @ sampling(m.shape[1], dx).T) ** 2 + cost(dy, dx)
        for dy, dx in product(steps, steps)
    ]
    return capped_sum(np.nanmin(tried, axis=0), threshold)


def plain_idm(x, m, window, context, cap):
    reach, half = window // 2, context // 2
    margin, (width, rows, _) = reach + half, x.shape
    centres = np.floor(np.arange(width) * (len(m) - 1) / max(width - 1, 1) + 0.5).astype(int)
    x = np.pad(x.astype(float), ((half,), (half,), (0,)), constant_values=np.nan)
    m = np.pad(m.astype(float), ((margin,), (margin,), (0,)))
    tried = [
        sum(
            np.nansum(
                (x[i : i + width, j : j + rows] - m[centres + dx + i, dy + j :][:, :rows]) ** 2, 2
            )
            for i, j in product(range(context), repeat=2)
        )
        for dx, dy in product(range(window), repeat=2)
    ]
    return capped_sum(np.min(tried, axis=0), cap)


def plain_ccf(x, m, shift):
    x, m = x - x.mean(), m - m.mean()
    shifted = np.lib.stride_tricks.sliding_window_view(np.pad(x, shift), x.shape)
    lengths = np.linalg.norm(x) * np.linalg.norm(m)
    return np.clip(1 - (shifted * m).sum(axis=(2, 3)).max() / lengths, 0, 1) if lengths else 1


@few
@given(seeds, shapes, thresholds, st.sampled_from(["uint8", "int8", "float16", "float32", "int64"]))
@example(1, (8, 8), 0, "int8")
@example(1, (8, 8), 0, "uint8")
def test_euclidean_follows_its_formula(seed, shape, threshold, dtype):
    data = pictures(seed, shape).astype(dtype)
    expected = [capped_sum((m - data[0].astype(float)) ** 2, threshold) for m in data]
    assert to_all(euclidean, data[0], data, threshold=threshold) == pytest.approx(expected)


@few
@given(seeds, shapes, radii, st.sampled_from([0, 2.5, 40, 60000]), thresholds)
@example(1, (32, 32), 1, 40, 3500)
def test_distortion_follows_its_formula(seed, shape, radius, weight, threshold):
    x, *_ = data = pictures(seed, shape)
    options = {"radius": radius, "cost": "euclidean", "cost_weight": weight, "threshold": threshold}

    def plain(y, m):
        return plain_distortion(y, m, radius, lambda dy, dx: weight * (dy**2 + dx**2), threshold)

    expected = [plain(x, m) for m in data]
    assert to_all(distortion, x, data, **options) == pytest.approx(expected, rel=1e-5)
    expected = [plain(projection(x, m, tangents(x)), m) for m in data]
    found = to_all(distorted_tangent, x, data, **options)
    assert found == pytest.approx(expected, rel=1e-4, abs=0.01)


@pytest.mark.parametrize("radius", [1, 3])
def test_learned_costs_apply_to_the_step_that_they_name(radius):
    x, *_ = data = pictures(0, (9, 14))
    table = np.random.default_rng(0).integers(0, 900, (2 * LONGEST_STEP + 1,) * 2)
    table[LONGEST_STEP, LONGEST_STEP] = 0
    for costs in (table, table / 7):
        expected = [
            plain_distortion(x, m, radius, lambda dy, dx, c=costs: c[8 + dy, 8 + dx], 0)
            for m in data
        ]
        found = to_all(distortion, x, data, {"table": costs}, radius=radius, cost="learned")
        assert found == pytest.approx(expected, rel=1e-5)


@few
@given(
    seeds, shapes, st.sampled_from([1, 2]), thresholds, st.sampled_from(["brightness", "thickness"])
)
def test_tangent_follows_its_formula(seed, shape, sides, threshold, seventh):
    x, *_ = data = pictures(seed, (shape[0] + 3, shape[1] + 3))
    spans = [np.concatenate([tangents(p, seventh=seventh) for p in (x, m)[:sides]]) for m in data]
    expected = [
        capped_sum((projection(x, m, span) - m) ** 2, threshold)
        for m, span in zip(data, spans, strict=True)
    ]
    found = to_all(tangent, x, data, sides=sides, threshold=threshold, seventh=seventh)
    assert found == pytest.approx(expected, rel=1e-4, abs=0.01)


@few
@given(
    seeds,
    st.sampled_from([4, 16, 31, 32, 33, 70]),
    st.lists(st.integers(1, 36), min_size=3, max_size=3),
    st.sampled_from([(5, 3), (3, 5), (3, 1)]),
    st.sampled_from([0, 1500, 127**2, 40000]),
)
@example(0, 32, [32, 32, 32], (5, 3), 1500)
@example(1, 32, [3, 2, 4], (5, 3), 0)
def test_idm_follows_its_formula_for_any_widths(seed, rows, widths, sizes, cap):
    plain = [sobel(pictures(seed + n, (rows, min(w, 2 * rows)))[0]) for n, w in enumerate(widths)]
    data = [pad(gradients) for gradients in plain]
    expected = [plain_idm(plain[0], m, *sizes, cap) for m in plain]
    found = to_all(idm, data[0], data, window=sizes[0], context=sizes[1], cap=cap)
    assert found.tolist() == np.float32(expected).tolist()


@pytest.mark.parametrize("cap", [0, 127**2])
def test_idm_is_exact_between_opposite_extremes(cap):
    x, m = np.zeros((2, 32, 32, 2), np.int8)
    x[::4, ::4, 0], m[..., 0] = 127, -3
    for query, other in ((x, m), (np.full_like(x, 127), np.full_like(x, -127))):
        assert to_all(idm, query, [other], cap=cap) == np.float32(
            plain_idm(query, other, 5, 3, cap)
        )


@few
@given(seeds, shapes, st.sampled_from([0, 1, 2, 4]))
@example(1171, (32, 32), 0)
def test_ccf_follows_its_formula(seed, shape, shift):
    x, *_ = data = pictures(seed, shape)
    expected = [plain_ccf(x, m, shift) for m in data]
    assert to_all(ccf, x, data, shift=shift) == pytest.approx(expected, abs=1e-4)


def test_ccf_follows_its_formula_for_a_picture_that_is_one_edge():
    x = np.full((32, 32), 128, np.uint8)
    x[8:11, 5] = 255, 0, 0
    data = [x, np.roll(x, 2, axis=0), *pictures(0, x.shape)]
    assert to_all(ccf, x, data) == pytest.approx([plain_ccf(x, m, 4) for m in data], abs=1e-4)


def test_the_kernels_for_the_other_width_of_registers_give_the_same(monkeypatch):
    icons = pictures(0, (40, 21))
    gradients = [pad(sobel(pictures(width, (40, width))[0])) for width in (21, 9, 30)]

    def distances():
        capped = (to_all(idm, gradients[0], gradients, cap=cap).tolist() for cap in (0, 1500))
        return to_all(ccf, icons[0], icons).tolist(), *capped

    usual = distances()
    monkeypatch.setattr(simd, "REGISTER_BYTES", 32 if simd.REGISTER_BYTES == 64 else 64)
    assert distances() == usual


@pytest.mark.parametrize("distance", [euclidean, distortion])
def test_the_largest_icons_do_not_overflow(distance):
    black = np.zeros((320, 320), np.uint8)
    assert to_all(distance, black, [black + 255]) == pytest.approx([320**2 * 255**2])


def test_the_largest_icon_correlates_with_itself():
    speckle = pictures(0, (320, 320))[0] // 128 * 255
    speckle[0] = 0
    assert to_all(ccf, speckle, [speckle]) == pytest.approx([0], abs=5e-3)


@pytest.mark.parametrize("distance", [*ICON_DISTANCES, idm])
def test_values_follow_the_candidates_through_their_slots(distance):
    data = np.array([sobel(p) if distance is idm else p for p in pictures(3, (32, 32))])
    slots = np.random.default_rng(0).integers(0, len(data), 40_000)
    references, chosen = References(data, slots), Candidates(np.arange(0, 40_000, 2), anchors=5)
    expected = to_all(distance, data[1], data)[slots[chosen.rows]]
    assert np.array_equal(distance(data[1], references, chosen).values, expected)
    assert len(distance(data[1], references, Candidates.all(0)).values) == 0


@pytest.mark.parametrize("distance", [*ICON_DISTANCES, idm])
def test_references_of_another_shape_are_refused(distance):
    with pytest.raises(ValueError, match=r"references are uint8 of shape \(8, 9\)"):
        to_all(distance, pictures(0, (8, 8))[0], pictures(0, (8, 9)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("distance", [*ICON_DISTANCES, idm])
@pytest.mark.parametrize("at_end", [False, True])
def test_kernels_read_nothing_outside_the_references(distance, at_end):
    data = np.array([sobel(p) if distance is idm else p for p in pictures(0, (13, 21))])
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), data.dtype)
    for fence in (0, 2 * page):
        start = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(page), 0) == 0
    fenced = memory[2 * page - data.size if at_end else page :][: data.size].reshape(data.shape)
    fenced[:] = data
    assert np.array_equal(to_all(distance, data[0], fenced), to_all(distance, data[0], data))


def learned(icons, labels):
    everyone = Candidates.all(len(icons))
    neighbours = Sample(euclidean(icon, References.of(icons), everyone) for icon in icons[:1])
    return learn_costs(Sample(icons), neighbours, Labels.of(labels))


def test_a_step_taken_within_a_class_costs_least():
    random = np.random.default_rng(0)
    probe = random.integers(0, 250, (32, 32), dtype=np.uint8)
    moved = np.roll(probe, 1, axis=1) + random.integers(0, 2, (32, 32), dtype=np.uint8)
    moved[:16] = probe[:16]
    costs = learned([probe, np.roll(probe, 1, axis=0), moved], ["a", "b", "a"])
    table = step_costs(3, "learned", 0, costs)
    assert table[3, 3] == 0
    assert table[3, 4] < min(table[3, 2], table[4, 3]) <= table[0, 0]
    assert step_costs(0.5, "learned", 0, costs)[1, 0] == table[3, 2] / 2


def test_costs_are_zero_without_two_images_of_a_class():
    assert not learned(list(pictures(0, (8, 8))[:3]), [[], [], "a"])["table"].any()


@pytest.mark.parametrize(("name", "bar"), [("tangent", 3.6), ("idm", 2.7)])
def test_usps_digits_are_recognised(datasets, name, bar):
    from benchmarks.sections.digits import error_rate

    assert error_rate(datasets, name) <= bar

from functools import cache

import numpy as np
import pytest

from features.descriptors.edges import edge_histograms, turned_edges
from features.descriptors.embedding import LENGTH, embed, token_whitening
from features.descriptors.familiarity import SHRINKAGE, familiar_kind, strangeness
from features.descriptors.icons import aspect, scale
from features.descriptors.orientation import turns, upright_edges
from features.engine.executor import turned
from features.engine.memory import Collection
from features.experiments import experiments
from features.phantoms import phantom

REGIONS = "chest", "skull", "abdomen"


@cache
def picture(region, seed):
    return phantom(region, seed, 96).pixels


def archive(count):
    return [picture(REGIONS[n % 3], n) for n in range(count)], [
        REGIONS[n % 3] for n in range(count)
    ]


def tokens(count, seed, shift=0):
    """Made-up tokens around one direction, of unequal spread."""
    spread = np.random.default_rng(seed).normal(size=(count, 3, 3, 16)) * np.arange(1, 17)
    return list(np.rint(spread + 40 + shift).astype(np.int8))


@pytest.fixture
def best(own_encoder):
    own_encoder()
    return lambda *arguments: Collection(*arguments).searcher(experiments()["best"])


def test_best_finds_the_region(best):
    pictures, labels = archive(60)
    search = best(pictures, labels)
    for region in REGIONS:
        found = search(picture(region, 100))
        assert (found.posteriors.ranked()[0][0], found.turn) == (region, 0)
        assert {labels[row] for row in found.distances.nearest(5)[0]} == {region}


@pytest.mark.parametrize("turn", range(1, 8))
def test_a_turned_film_finds_the_same_neighbours(best, turn):
    search, query = best(*archive(60)), picture("chest", 100)
    found = search(turned(query, turn))
    assert (turned(turned(query, turn), found.turn) == query).all()
    assert (found.distances.values == search(query).distances.values).all()


def test_a_film_between_white_bands_finds_the_same_neighbours(best):
    search, query = best(*archive(60)), picture("chest", 100)
    found = search(np.pad(query, ((0, 0), (40, 25)), constant_values=query.max()))
    assert (found.distances.values == search(query).distances.values).all()


def test_a_form_is_unfamiliar_and_a_film_is_not(best):
    form = np.full((96, 72), 255, np.uint8)
    form[10::6, 8:60] = 0
    search = best(*archive(60))
    assert (search(form).unfamiliar, search(picture("chest", 100)).unfamiliar) == (True, False)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_collections_answer(best, count, labelled):
    pictures, labels = archive(count)
    search = best(pictures, labels if labelled else None)
    for query in (pictures[0] // 2 * 2, pictures[0], np.zeros((1, 1), np.uint8)):
        found = search(query)
        assert np.isfinite(found.distances.values).all()
        assert found.posteriors.probabilities.sum() == pytest.approx(1 if labelled else 0)
        assert not found.unfamiliar
    assert search(pictures[0] // 2 * 2).distances.nearest(1)[0] == [0]


def test_embeddings_are_as_far_apart_as_angle_and_aspect_say():
    sample = tokens(50, 0)
    fit = token_whitening(sample, channels=16, power=0)
    first, second = (embed(sample[n], fit, np.array([n / 2])).astype(float) for n in (0, 1))
    one, other = (np.ravel(sample[n] - fit["mean"]) for n in (0, 1))
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    found = np.square(first - second).sum() / LENGTH**2
    assert found == pytest.approx(2 - 2 * cosine + 0.4 * 0.5**2, abs=0.02)


def test_full_whitening_evens_out_the_channels():
    sample = tokens(200, 0)
    fit = token_whitening(sample, channels=8, power=0.5)
    spreads = np.array([embed(one, fit, np.zeros(1)) for one in sample]).reshape(-1, 9).std(axis=0)
    assert spreads[:8] == pytest.approx(spreads[:8].mean(), rel=0.05)


def test_the_limit_comes_from_images_left_out():
    sample = tokens(40, 0)
    gists = np.array(sample).mean(axis=(1, 2))
    gists /= np.linalg.norm(gists, axis=1, keepdims=True)
    ridge = SHRINKAGE * gists.var(axis=0).mean() * 40 * np.eye(16)

    def mahalanobis(gist, others):
        offset, scatter = gist - others.mean(axis=0), np.cov(others.T, bias=True) * len(others)
        return offset @ np.linalg.solve(scatter + ridge, offset)

    limit = 1.2 * max(mahalanobis(gists[n], np.delete(gists, n, axis=0)) for n in range(40))
    found = strangeness(sample[0], familiar_kind(sample, false_alarms=0))
    assert found == pytest.approx(mahalanobis(gists[0], gists) / limit, rel=1e-3)


def test_few_images_of_the_own_kind_are_unfamiliar():
    fit = familiar_kind(tokens(500, 0))
    own, other = tokens(500, 1), tokens(50, 2, shift=np.arange(16) % 2 * 10)
    assert np.mean([strangeness(one, fit) > 1 for one in own]) < 0.03
    assert all(strangeness(one, fit) > 1 for one in other)


@pytest.mark.parametrize("turn", range(8))
def test_edges_turn_with_their_icon(turn):
    icon = scale(picture("skull", 1))
    wanted = edge_histograms(turned(icon, turn))
    np.testing.assert_allclose(turned_edges(edge_histograms(icon), turn), wanted, atol=1e-5)


def test_a_clearly_upright_film_costs_one_pass():
    pictures, query = archive(60)[0], picture("chest", 100)
    fit = upright_edges([scale(one) for one in pictures], [aspect(one) for one in pictures])
    assert np.isfinite(turns(scale(query), aspect(query), fit)).tolist() == [True] + [False] * 7


def test_with_no_icons_to_go_by_the_film_stays_as_given():
    costs = turns(scale(picture("chest", 0)), np.zeros(1), upright_edges([], []))
    assert np.flatnonzero(np.isfinite(costs)).tolist() == [0]

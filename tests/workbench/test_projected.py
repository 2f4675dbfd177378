import numpy as np

from features.descriptors.projections import lda, pca
from features.distances.projected import projected
from features.engine.values import Candidates, Labels, References, Sample


def test_distance_is_that_of_the_coordinates_under_each_projection():
    data = np.random.default_rng(0).integers(0, 256, (40, 6, 5), np.uint8)
    references, candidates = References(data, np.arange(40)[::-1]), Candidates(np.arange(3, 40, 2))
    sample, labels = Sample(data), Labels.of(["a", "b", "c", "d"] * 10)
    fits = [lda(sample, labels), pca(sample, components=3)]
    for fit in fits * 2:
        differences = references[candidates.rows].astype(float) - data[1]
        expected = (np.einsum("nij,kij->nk", differences, fit["components"]) ** 2).sum(axis=1)
        found = projected(data[1], references, candidates, fit)
        np.testing.assert_allclose(found.values, expected, rtol=1e-4)

import numpy as np
import pytest

from features.classifiers.synergetic import prototypes, synergetic
from features.engine.values import Labels, Sample

PATTERNS = Sample(np.random.default_rng(0).random((3, 12), np.float32))
LABELS = Labels.of(["chest", "skull", "spine"])


def test_posteriors_are_the_squared_shares_of_the_prototypes_in_the_query():
    fit = prototypes(PATTERNS, LABELS)
    np.testing.assert_allclose(fit["adjoints"] @ fit["prototypes"].T, np.eye(3), atol=1e-9)
    posteriors = synergetic(5 + np.array([1, 3, 0]) @ fit["prototypes"], fit, LABELS)
    assert posteriors.probabilities == pytest.approx([0.1, 0.9, 0])
    assert posteriors.ranking.tolist() == [1, 0, 2]


def test_unlabelled_rows_and_classes_added_later_get_no_probability():
    fit = prototypes(PATTERNS, LABELS.without(np.array([True, False, False])))
    later = Labels.of(["abdomen", "chest", "skull", "spine"])
    assert fit["names"].tolist() == ["skull", "spine"]
    assert synergetic(PATTERNS[2], fit, later).probabilities == pytest.approx([0, 0, 0, 1])


def test_with_nothing_to_go_on_every_class_is_as_likely():
    unlabelled = Labels.of([[], [], []])
    empty = prototypes(PATTERNS, unlabelled)
    assert synergetic(PATTERNS[0], empty, unlabelled).ranked() == []
    for query, fit in ((PATTERNS[0], empty), (np.ones(12), prototypes(PATTERNS, LABELS))):
        assert synergetic(query, fit, LABELS).probabilities == pytest.approx([1 / 3] * 3)

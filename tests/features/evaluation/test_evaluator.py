from functools import cache

import numpy as np
import pytest

from features.engine.batch import Batch
from features.engine.memory import Collection
from features.engine.plan import Plan
from features.engine.values import Labels
from features.evaluation.evaluator import Evaluator
from features.evaluation.judge import Judge
from features.evaluation.metrics import summary
from features.experiments import experiments
from features.phantoms import REGIONS, phantom

COUNT = 48
SYNERGETIC = "cooccurrence", {"classifier": "synergetic"}


@cache
def phantoms():
    regions = [REGIONS[n % 6] for n in range(COUNT)]
    return Collection([phantom(r, n // 6, 64).pixels for n, r in enumerate(regions)], regions)


def plan(name, changes=None):
    return Plan.of(experiments()[name].bind(changes or {}))


def leave_one_out(collection, chosen, labels=None, **options):
    labels = collection.labels if labels is None else Labels.of(labels)
    batch = Batch(collection.store, collection.images, collection.images, **options)
    return Evaluator(batch, Judge(labels, labels)).run(chosen)


def greys(values, labels, patients=None):
    """Flat pictures, whose distances can be worked out on paper."""
    return Collection([np.full((8, 8), value, np.uint8) for value in values], labels, patients)


def nearest_neighbour(k=1):
    return plan("euclidean", {"classifier": "knn", "k": k})


@pytest.mark.parametrize(("name", "changes"), [*((n, {}) for n in experiments()), SYNERGETIC])
def test_shuffled_labels_do_not_leak(name, changes, monkeypatch, with_encoder):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 3)
    with_encoder()
    labels = np.random.default_rng(0).permutation(list(REGIONS) * (COUNT // 6)).tolist()
    outcomes = leave_one_out(phantoms(), plan(name, changes), labels)
    assert outcomes.right.mean() <= 1 / 6 + 3 * np.sqrt(5 / 36 / COUNT)

    labels[0] = next(region for region in REGIONS if region != labels[0])
    relabelled = leave_one_out(phantoms(), plan(name, changes), labels)
    for field in ("guesses", "probabilities", "neighbours", "distances"):
        assert (relabelled.results[field][0] == outcomes.results[field][0]).all()


def test_true_labels_are_learned():
    assert leave_one_out(phantoms(), plan("clef-baseline")).right.mean() > 0.8


def test_figures_of_a_case_on_paper():
    figures = summary(leave_one_out(greys([0, 10, 24, 30, 100], "aabab"), nearest_neighbour()))
    # The rankings are a-b-a-b, a-b-a-b, a-a-a-b, b-a-a-b and a-b-a-a.
    assert figures["error_rate"] == figures["nearest_neighbour_error_rate"] == 3 / 5
    assert figures["mean_rank"] == 8 / 5
    assert figures["top3_error_rate"] == 0
    assert figures["precision_at_10"] == pytest.approx(8 / 20)
    precisions = [5 / 6, 5 / 6, 1 / 4, 7 / 12, 1 / 2]
    assert figures["mean_average_precision"] == pytest.approx(np.mean(precisions))
    assert figures["calibration_error"] == pytest.approx(3 / 5)
    assert figures["irma_score"] is None


def test_the_patient_and_copies_are_left_out():
    collection = greys([0, 1, 50, 50, 200], "aabbc", ["p", "p", "", "q", ""])
    by_patient = leave_one_out(collection, nearest_neighbour())
    by_image = leave_one_out(collection, nearest_neighbour(), leave_out_patient=False)
    assert by_patient.results["neighbours"][:4, 0].tolist() == [2, 2, 1, 1]
    assert by_image.results["neighbours"][:4, 0].tolist() == [1, 0, 1, 1]


def test_a_patients_other_labels_reach_no_fit():
    pictures, labels = phantoms().store.pictures[:24], list(REGIONS) * 4
    collection = Collection(pictures, labels, [str(n // 2) for n in range(24)])
    before = leave_one_out(collection, plan(*SYNERGETIC))
    after = leave_one_out(collection, plan(*SYNERGETIC), [labels[0], labels[3], *labels[2:]])
    same = (before.results["probabilities"] == after.results["probabilities"]).all(axis=1)
    assert same[:2].all()
    assert not same.all()


def test_a_class_known_only_from_the_sample_is_never_guessed():
    figures = summary(leave_one_out(greys([0, 10, 100], "aab"), nearest_neighbour()))
    assert figures["top3_error_rate"] == 1 / 3
    assert (figures["mean_rank"], figures["without_example"]) == (4 / 3, 1)


def test_any_of_several_labels_is_right():
    collection = greys([0, 10, 100], [["a", "b"], ["b"], ["c"]])
    assert leave_one_out(collection, nearest_neighbour()).results["nearest_right"].tolist() == [
        True,
        True,
        False,
    ]


def test_classes_of_a_test_set_are_aligned_by_key():
    collection = greys([0, 100, 5, 95, 50], None)
    references, samples = (collection.images.take(np.array(r)) for r in ([0, 1], [2, 3, 4]))
    judge = Judge(Labels.of(["HAND", "knee", "Ankle"]), Labels.of(["hand", "Knee"]), str.casefold)
    outcomes = Evaluator(Batch(collection.store, samples, references), judge).run(plan("euclidean"))
    assert outcomes.right.tolist() == [True, True, False]
    assert summary(outcomes)["top3_error_rate"] == 1 / 3


def test_voters_predict_their_common_code():
    codes = ["1121-120-434-700", "1121-120-434-700", "1121-12f-466-700", "1123-110-500-000"]
    result = leave_one_out(greys([0, 10, 20, 200], codes), nearest_neighbour(2)).results[0]
    assert result["code"] == b"1121-12*-4**-700"
    assert result["score"] > result["plain_score"] == 0


def test_a_shortlist_is_used_only_on_request():
    network = experiments()["euclidean"].bind({"classifier": "knn"})
    short = {"method": "shortlist", "query": "icon", "references": "icons", "keep": 1, "above": 0}
    network.nodes["short"], network.nodes["distance"]["candidates"] = short, "short"
    collection = greys([0, 10, 30], "aaa")
    found = [
        summary(leave_one_out(collection, Plan.of(network), exhaustive=exhaustive))
        for exhaustive in (True, False)
    ]
    assert [figures["mean_average_precision"] for figures in found] == [1, 0.5]


def test_other_weights_compute_no_distance_again(monkeypatch):
    images, labels = phantoms().images, phantoms().labels
    evaluator = Evaluator(Batch(phantoms().store, images, images), Judge(labels, labels))
    published = evaluator.run(plan("clef-baseline"))
    monkeypatch.setattr("features.distances.scan.frozen", None)
    other = evaluator.run(plan("clef-baseline", {"third_weight": 5}))
    assert (other.results["neighbours"] != published.results["neighbours"]).any()

"""The CLEF baseline on the radiographs of ImageCLEFmed 2007."""

import csv

from features.engine.batch import Batch
from features.engine.memory import Collection
from features.engine.plan import Plan
from features.evaluation.evaluator import Evaluator
from features.evaluation.judge import Judge
from features.evaluation.metrics import summary
from features.experiments import experiments
from features.imaging import read_reduced

WEIGHTS = "first_weight", "second_weight", "third_weight"


def test_the_baseline_meets_its_figure_and_beats_each_part(datasets):
    folder = datasets / "irma-2007"
    codes = dict(csv.reader((folder / "labels.csv").read_text().splitlines(), delimiter=";"))
    files = [folder / "images" / f"{name}.png" for name in codes]
    archive = Collection([read_reduced(f.read_bytes()).pixels for f in files], [*codes.values()])
    batch = Batch(archive.store, archive.images, archive.images)
    evaluator = Evaluator(batch, Judge(archive.labels, archive.labels))

    def error(settings):
        plan = Plan.of(experiments()["clef-baseline"].bind(settings))
        return summary(evaluator.run(plan))["error_rate"]

    parts = [error({other: 0 for other in WEIGHTS if other != weight}) for weight in WEIGHTS]
    assert error({}) <= 0.245
    assert error({}) < min(parts)

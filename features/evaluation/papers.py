"""The experiments of Dahmen et al. 2000, section 7, and of Güld et al. 2008, section 3.4."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from features.descriptors.icons import scale
from features.engine.batch import Batch
from features.engine.executor import Model
from features.engine.memory import MemoryStore
from features.engine.methods import Setting
from features.engine.plan import Plan
from features.engine.store import Store
from features.evaluation.evaluator import Evaluator
from features.evaluation.invariance import shift_curves
from features.evaluation.judge import Judge
from features.evaluation.matrices import WEIGHTS
from features.evaluation.metrics import summary
from features.evaluation.scratch import Scratch
from features.experiments import experiments

Figures = dict[str, Any]

MEASURES = ("euclidean", "tangent", "distortion", "distorted-tangent")
THRESHOLD = 3500
RADII = (0.0, 0.25, 0.5, 0.7, 1.0, 1.5, 2.0)
SMALL, LARGE = 32, 320
#: Large icons and shifts are tried on at most this many images. A large icon has 100 kB.
DRAWN = 2000
#: The inputs of the baseline's combination, in order.
PARTS = ("idm", "ccf", "tamura")


def plan_of(experiment: str, **settings: Setting) -> Plan:
    return Plan.of(experiments()[experiment].bind(settings))


@dataclass
class FirstPaper:
    """Each method gives one table or figure. The evaluator must leave one out."""

    evaluator: Evaluator
    scratch: Scratch
    _summaries: dict[str, Figures] = field(default_factory=dict)

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {
            "table_1": lambda: self.table(0),
            "radius": self.radius,
            "table_2": lambda: self.table(THRESHOLD),
            "refinements": self.refinements,
            "shift": self.shift,
            "icon_size": self.icon_size,
            "cooccurrence": self.cooccurrence,
        }

    def table(self, threshold: int) -> Figures:
        return {name: self._variances(name, threshold=threshold) for name in MEASURES}

    def radius(self) -> list[Figures]:
        return [
            {"radius": radius} | self._run("distorted-tangent", radius=radius, variance="class")
            for radius in RADII
        ]

    def refinements(self) -> Figures:
        return {
            "threshold": self._variances("distorted-tangent", threshold=THRESHOLD),
            "aspect": self._variances("dahmen-2000", cost="zero"),
            "cost": self._variances("dahmen-2000"),
        }

    def cooccurrence(self) -> Figures:
        classifiers = "kernel_density", "synergetic"
        return {name: self._run("cooccurrence", classifier=name) for name in classifiers}

    def shift(self) -> Figures:
        samples = self.evaluator.batch.references
        rows = samples.drawn(DRAWN)
        icons = self.scratch.features(Model(plan_of("euclidean")), "icon", samples)
        return shift_curves(icons[rows], self.evaluator.judge.labels.take(rows))

    def icon_size(self) -> Figures:
        """The large icons stay in memory, because nothing else has a use for them."""
        batch, labels = self.evaluator.batch, self.evaluator.judge.labels
        rows = batch.references.drawn(len(batch.references))
        rows = rows[labels.labelled[rows]][:DRAWN]
        images, judge = batch.references.take(rows), Judge(labels.take(rows), labels.take(rows))
        icons: Any = {}
        for image in images.ids.tolist():
            icons[image] = scale(self.scratch.picture(image), size=LARGE)
            self.scratch.pulse()
        stores: dict[int, Store] = {SMALL: self.scratch, LARGE: MemoryStore(icons)}
        return {
            str(size): summary(
                Evaluator(Batch(store, images, images, batch.leave_out_patient), judge).run(
                    plan_of("euclidean", size=size, classifier="knn")
                )
            )
            for size, store in stores.items()
        }

    def _variances(self, experiment: str, **settings: Setting) -> Figures:
        return {v: self._run(experiment, variance=v, **settings) for v in ("class", "pooled")}

    def _run(self, experiment: str, **settings: Setting) -> Figures:
        plan = plan_of(experiment, **settings)
        if plan.key not in self._summaries:
            self._summaries[plan.key] = summary(self.scratch.evaluator(self.evaluator).run(plan))
        return self._summaries[plan.key]


def baseline(evaluator: Evaluator) -> Figures:
    """The second paper's combination and each of its parts, for k = 1 and 5."""
    weights: dict[str, dict[str, Any]] = {
        part: {weight: float(part == other) for weight, other in zip(WEIGHTS, PARTS, strict=False)}
        for part in PARTS
    }
    weights["combination"] = {}
    return {
        name: {
            str(k): summary(evaluator.run(plan_of("clef-baseline", k=k, **settings)))
            for k in (1, 5)
        }
        for name, settings in weights.items()
    }

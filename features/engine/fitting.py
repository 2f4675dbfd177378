"""Estimates a plan's fits from a bounded sample of a collection."""

from functools import partial
from typing import Any

from features.engine.batch import Batch
from features.engine.contexts import digest
from features.engine.executor import Model, call
from features.engine.methods import Gather
from features.engine.network import LABELS
from features.engine.plan import Plan, Scope, Step
from features.engine.store import Images, Store
from features.engine.types import Fit
from features.engine.values import Labels, Sample

#: The most images that a fit sees.
MEMBERS = 4096
#: How many of them are run as queries, for a fit that reads distances.
PROBES = 512


class Fitter:
    """Fits plans to one set of images, under any number of labellings.

    What does not depend on labels is computed once, so another level or fold costs little.
    """

    def __init__(self, store: Store, images: Images, labelled_first: Labels | None = None) -> None:
        """Where few images are labelled, ``labelled_first`` keeps those in the sample."""
        order = images.drawn(len(images))
        if labelled_first is not None:
            order = order[(~labelled_first.labelled[order]).argsort(kind="stable")]
        self.store, self.rows = store, order[:MEMBERS]
        self.members = images.take(self.rows)
        self.probes = Batch(store, images.take(self.rows[:PROBES]), self.members)
        self._samples: dict[str, tuple[str, Sample[Any]]] = {}

    def fit(self, plan: Plan, labels: Labels | None) -> Model:
        """The plan with its fits. Without labels, those that need them are left out."""
        labels = None if labels is None else labels.take(self.rows)
        members = digest(self.members.digests.tobytes(), self.members.groups.tobytes())
        model = Model(plan)
        for step in plan.in_scope(Scope.FIT):
            salt = members
            if step.supervised:
                if labels is None:
                    continue
                salt = digest(
                    salt, labels.names, labels.classes.tobytes(), labels.weights.tobytes()
                )
            context = model.with_fit(step.name, salt, {}).contexts[step.name]
            fit = self.store.fit(context, partial(self._estimate, model, step, labels))
            model = model.with_fit(step.name, salt, fit)
        return model

    def _estimate(self, model: Model, step: Step, labels: Labels | None) -> Fit:
        known = {**model.fits, LABELS: labels}
        for source in step.sources(Gather.SAMPLE):
            known[source] = self._sample(model, model.plan[source], labels)
        inputs = {port: known[source] for port, source in step.inputs.items()}
        fit: Fit = call(model.plan, step.name, inputs)
        return fit

    def _sample(self, model: Model, step: Step, labels: Labels | None) -> Any:
        if step.supervised:
            return Sample(self.probes.values(model, step.name, labels))
        key = model.contexts[step.name].key
        if self._samples.get(step.name, ("",))[0] != key:
            if step.scope is Scope.IMAGE:
                features = self.store.features(model, step.name, self.members)
                values = [features[row] for row in range(len(features))]
            else:
                values = self.probes.values(model, step.name, None)
            self._samples[step.name] = key, Sample(values)
        return self._samples[step.name][1]

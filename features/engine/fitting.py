"""Estimates a plan's fits from a bounded sample of a collection."""

from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.batch import Batch
from features.engine.contexts import digest
from features.engine.executor import Model, StepFailed, call
from features.engine.methods import Gather
from features.engine.network import FINDINGS, LABELS
from features.engine.plan import Plan, Scope, Step
from features.engine.store import Images, Store
from features.engine.types import Fit
from features.engine.values import Candidates, Labels, Sample

#: The most images that a fit sees.
MEMBERS = 4096
#: How many of them are run as queries, for a fit that reads distances.
PROBES = 512


@dataclass
class _Probes(Batch):
    """A batch that keeps each row's candidates, so that its samples of distances share them."""

    _candidates: dict[int, Candidates] = field(default_factory=dict)

    def candidates(self, row: int) -> Candidates:
        if row not in self._candidates:
            self._candidates[row] = super().candidates(row)
        return self._candidates[row]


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
        self.probes = _Probes(store, images.take(self.rows[:PROBES]), self.members)
        self._samples: dict[str, tuple[str, Sample[Any]]] = {}

    def fit(self, plan: Plan, labels: Labels, hidden: NDArray[np.bool_] | None = None) -> Model:
        """The plan with its fits.

        The ``hidden`` rows, which are about to be scored, lose their labels and stay out of the
        plan's screens. They remain in the label-free fits that the index depends on.
        """
        shown = np.ones(len(self.rows), bool) if hidden is None else ~hidden[self.rows]
        labels = labels.take(self.rows).without(~shown)
        members = digest(self.members.digests.tobytes(), self.members.groups.tobytes())
        labelling = digest(labels.names, labels.classes.tobytes(), labels.weights.tobytes())
        model = Model(plan)
        for step in plan.in_scope(Scope.FIT):
            salt, rows = digest(members, labelling) if step.supervised else members, None
            if not step.supervised and not shown.all() and step.name in plan.screens:
                salt, rows = digest(members, shown.tobytes()), shown
            context = model.with_fit(step.name, salt, {}).contexts[step.name]
            estimate = partial(self._estimate, model, step, labels, rows)
            fit = self.store.fit(context, self.members, estimate)
            model = model.with_fit(step.name, salt, fit)
        return model

    def _estimate(
        self, model: Model, step: Step, labels: Labels, rows: NDArray[np.bool_] | None
    ) -> Fit:
        if FINDINGS in step.inputs.values():
            raise StepFailed(
                f"{step.name}: Only a collection's own finding models can read its findings. "
                "The feature browser lists them among the fits."
            )
        known = {**model.fits, LABELS: labels}
        for source in step.sources(Gather.SAMPLE):
            sample = self._sample(model, model.plan[source], labels)
            known[source] = sample if rows is None else Sample(compress(sample, rows))
        inputs = {port: known[source] for port, source in step.inputs.items()}
        fit: Fit = call(model.plan, step.name, inputs)
        return fit

    def _sample(self, model: Model, step: Step, labels: Labels) -> Any:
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


def with_picks(model: Model, store: Store, images: Images, labels: Labels) -> Model:
    """Puts the prototypes that people picked into the model's fits, and into their hashes.

    This is quick, and a picked image need not be in the sample, so a pick needs no new fitting.
    """
    steps = [step for step in model.plan.in_scope(Scope.FIT) if step.method.apply_picks]
    if not steps or not labels.picks:
        return model
    names = sorted(labels.picks)
    picked = images.take(np.array([labels.picks[name] for name in names]))
    for step in steps:
        assert step.method.apply_picks
        columns = [store.features(model, source, picked) for source in step.sources(Gather.SAMPLE)]
        features = {name: tuple(column[at] for column in columns) for at, name in enumerate(names)}
        salt = digest(model.salts[step.name], names, picked.digests.tobytes())
        fit = step.method.apply_picks(model.fits[step.name], features)
        model = model.with_fit(step.name, salt, fit)
    return model

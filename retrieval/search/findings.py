"""What a result says about findings: how likely each is in the query, and who else had it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from features.codes import Level, describe
from features.engine.executor import StepFailed
from features.engine.network import LABELS
from features.findings.models import Summary
from features.findings.readings import Box
from features.imaging import UnreadableImage
from retrieval.archive.categories import code_table
from retrieval.archive.changes import Follower
from retrieval.archive.facets import facets_of
from retrieval.archive.findings import finding_text
from retrieval.archive.models import Collection, Findings
from retrieval.archive.tree import tree_of
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.findings import Assessment, models_of
from retrieval.pipeline.readings import with_findings
from retrieval.search.forms import BY_LOOK
from retrieval.search.queries import Search
from retrieval.search.ranking import Mask, Ranking
from retrieval.search.serializers import refusal

#: A finding is likely from this probability on.
LIKELY = 0.5
#: A rarer finding seldom gets there. It counts from NOTABLE on, at RAISED times its usual rate.
NOTABLE, RAISED = 0.2, 1.5


@dataclass(frozen=True)
class Likelihood:
    finding: str
    probability: float
    reliable: bool
    #: Its share of the read images in the query's category.
    rate: float
    model: Summary
    #: The model's AUC in the query's category, or with too few cases there, within all categories.
    auc: float | None
    auc_is_of_category: bool

    @property
    def shown(self) -> bool:
        """Whether people are given the probability. A category without a case taught nothing."""
        return self.reliable and self.rate > 0

    @property
    def likely(self) -> bool:
        return self.shown and self.probability >= min(LIKELY, max(NOTABLE, RAISED * self.rate))


@dataclass(frozen=True)
class Likelihoods:
    """What the models say of a search's first example."""

    #: One for each finding that has a model, the likeliest first.
    all: list[Likelihood] = field(default_factory=list)
    #: The example's likeliest category in plain words, or blank.
    category: str = ""
    #: Gives the assessments with their boxes, for which an archive image has to be decoded.
    placed: Callable[[], list[Assessment]] = list

    @property
    def likely(self) -> list[Likelihood]:
        return [each for each in self.all if each.likely]

    @property
    def shown(self) -> list[Likelihood]:
        return [each for each in self.all if each.shown]

    def of(self, finding: str) -> Likelihood | None:
        return next((each for each in self.all if each.finding == finding), None)

    def box(self, likelihood: Likelihood) -> Box | None:
        """Where the model looks, as fractions of the example as it was given."""
        return self._boxes.get(likelihood.finding) if likelihood.model.outlined else None

    def shown_box(self, finding: str) -> Box | None:
        """None for a finding that is less likely than usual, which a box would seem to mark."""
        each = self.of(finding)
        if each and each.shown and each.probability >= min(each.rate, LIKELY):
            return self.box(each)
        return None

    @cached_property
    def _boxes(self) -> dict[str, Box | None]:
        return {each.finding: each.box for each in self.placed()}


def likelihoods_of(ranking: Ranking) -> Likelihoods:
    """None are given while there are no models."""
    search, example = ranking.search, ranking.search.all_examples[0]
    if not (has_findings(search.collection) and _is_assessed(search)):
        return Likelihoods()
    if not (models := models_of(search.collection)):
        return Likelihoods()
    answer, category = ranking.answer(example), _category(ranking)

    def assess(places: bool) -> list[Assessment]:
        # An image that can be searched keeps its neighbours, whatever becomes of this.
        with suppress(StepFailed, UnreadableImage, FileNotFoundError):
            return models.assess(
                answer, lambda: example.picture, category, ranking.digests, example.image, places
            )
        return []

    assessed = assess(places=not example.in_archive)
    found = [
        Likelihood(
            each.finding,
            each.probability,
            each.reliable and not answer.unfamiliar,
            model.rates.get(category or "", 0.0),
            model,
            model.aucs.get(category or "", model.auc),
            (category or "") in model.aucs,
        )
        for each in assessed
        for model in [models.summaries[each.finding]]
    ]
    name = describe(category, table=code_table()) if category else ""
    if example.in_archive and any(each.shown and each.model.outlined for each in found):
        return Likelihoods(found, name, lambda: assess(places=True))
    return Likelihoods(found, name, lambda: assessed)


def _is_assessed(search: Search) -> bool:
    """Unless a finding is asked for, an experiment without the encoder does not wait for it."""
    plan = search.experiment.plan
    if search.options.get("about", BY_LOOK) != BY_LOOK:
        return True
    encodes = any("encoder" in step.settings for step in plan.steps.values())
    return not plan.by_region and (
        encodes or search.experiment.name == current_default(search.collection).name
    )


def _category(ranking: Ranking) -> str | None:
    """The first example's likeliest label, whichever level the search votes on."""
    search, example = ranking.search, ranking.search.all_examples[0]
    if search.level is not Level.LABEL:
        options = search.options | {"level": Level.LABEL.value}
        ranking = Ranking(replace(search, options=options).of(example), ranking)
    if not (ranking.shared[LABELS].labelled & ~ranking.copies).any():
        return None
    posteriors = ranking.answer(example).posteriors
    return posteriors.names[int(posteriors.ranking[0])]


def asked_finding(search: Search) -> str:
    """The finding that the option ``about`` names, or blank. Raises ValidationError."""
    name = finding_text(search.options.get("about", BY_LOOK))
    if name == BY_LOOK:
        return ""
    if name not in tree_of(search.collection).findings:
        raise refusal("about", f"No image in {search.collection.name} has the finding “{name}”.")
    return name


def suggested_finding(ranking: Ranking, likelihoods: Likelihoods) -> str:
    """The likeliest finding of which a case can be shown, unless the search asks another thing."""
    search = ranking.search
    if search.same_patient or {"about", "finding"} & search.options.keys():
        return ""
    names = (each.finding for each in likelihoods.likely)
    return next((name for name in names if (ranking.wanted & _having(ranking, name)).any()), "")


def cases(ranking: Ranking, finding: str) -> dict[bool, Mask]:
    """The rows in which a finding is stated to be present, and those in which it is absent."""
    absent = facets_of(ranking.search.collection).images("absent", finding)
    return {True: _having(ranking, finding), False: np.isin(ranking.ids, absent)}


def unread_for(collection: Collection, finding: str) -> int:
    """In how many images the finding is stated neither to be present nor to be absent."""
    tree, absent = tree_of(collection), facets_of(collection).images("absent", finding)
    return tree.images.size - tree.with_finding(finding).size - absent.size


def _having(ranking: Ranking, finding: str) -> Mask:
    return np.isin(ranking.ids, tree_of(ranking.search.collection).with_finding(finding))


def has_findings(collection: Collection) -> bool:
    """It asks the database only after a change, and may stay true when the last one is gone."""
    return _any_findings.get(collection)


_any_findings = Follower[bool](
    read=lambda collection: with_findings(collection).exists(),
    update=lambda old, changed, _: old or Findings.objects.filter(image__in=changed).exists(),
)

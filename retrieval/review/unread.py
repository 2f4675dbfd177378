"""The images in which nobody has looked for a finding, ranked by that finding's model.

The ranking is computed when it is asked for and never stored, so a prediction can teach nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from django.http import HttpRequest
from numpy.typing import NDArray

from features.errors import UserError
from features.findings.models import Summary
from retrieval.archive.cards import Card, cards
from retrieval.archive.findings import finding_text
from retrieval.archive.models import Collection, Subject
from retrieval.archive.rows import Ids, among, image_in
from retrieval.archive.tree import Tree, tree_of
from retrieval.pipeline.findings import CollectionModels
from retrieval.pipeline.readings import images_read_for
from retrieval.pipeline.roster import roster_of
from retrieval.review.models import Proposal

#: Stands for the whole collection wherever a category is taken.
EVERYWHERE = "*"


class Candidate(NamedTuple):
    #: It names the finding among its predicted ones.
    card: Card
    #: None unless the model is reliable.
    probability: float | None


@dataclass(frozen=True, eq=False)
class UnreadRanking:
    """The likeliest image first."""

    summary: Summary
    images: Ids
    probabilities: NDArray[np.float64]

    def candidates(self, places: Iterable[int], request: HttpRequest) -> list[Candidate]:
        """The images at these places of the ranking."""
        chances = {int(self.images[at]): float(self.probabilities[at]) for at in places}
        return [
            Candidate(
                replace(card, predicted_findings=(self.summary.name,)),
                chances[pk] if self.summary.reliable else None,
            )
            for pk, card in cards(list(chances), request).items()
        ]


def named_finding(collection: Collection, wanted: str) -> str:
    """Its stored name. Raises UserError unless it is present on some image."""
    name = finding_text(wanted.strip())
    if name not in tree_of(collection).findings:
        raise UserError(f"No image in {collection.name} has “{name}” yet. Mark a few that do.")
    return name


def rank(
    request: HttpRequest,
    collection: Collection,
    models: CollectionModels,
    finding: str,
    category: str = "",
) -> UnreadRanking:
    """Without a category, it ranks those in which the finding has been seen.

    It leaves out the images about which this user has proposed the finding's state, and those
    whose features are yet to be computed.
    """
    summary = models.summaries[finding]
    ids, within = roster_of(collection).images.ids, _within(tree_of(collection), summary, category)
    ids = ids[among(ids, within) & ~among(ids, images_read_for(collection, finding))]
    ids = ids[~np.isin(ids, _proposed(request, collection, finding))]
    # An unread image may have taught the model as a weak absence, which lowers its own likelihood.
    # A model that is not yet reliable shows none, and cannot spare any of its few marks.
    scores, probabilities = models.score(collection, finding, ids, left_out=summary.reliable)
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    return UnreadRanking(summary, ids[order], probabilities[order])


def _within(tree: Tree, summary: Summary, category: str) -> Ids:
    if category == EVERYWHERE:
        return tree.images
    if category:
        if (node := tree.find(category)) is None:
            raise UserError(f"No image is in the category “{category}”.")
        return node.images
    seen = [node.images for text in summary.rates if text and (node := tree.find(text))]
    return np.concatenate([*seen, tree.unlabelled if "" in summary.rates else tree.images[:0]])


def _proposed(request: HttpRequest, collection: Collection, finding: str) -> list[int]:
    own = Proposal.objects.filter(
        image_in(collection), author=request.user.pk, subject=Subject.FINDINGS
    )
    rows = own.values_list("image", "value")
    return [image for image, value in rows if any(name == finding for name, *_ in value)]

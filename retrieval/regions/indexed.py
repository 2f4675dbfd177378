"""A collection's region index, by image id, and its categories' prototypes."""

from collections import defaultdict

import numpy as np

from features.codes import Level
from features.engine.executor import Values, compute
from features.engine.store import Numbers
from features.regions.blobs import Blob, read_blobs
from features.regions.registration import Prototype, prototypes_in, with_prototypes
from retrieval.archive.models import Category, Collection
from retrieval.pipeline.searcher import Searcher, searcher_for
from retrieval.regions.indexing import experiment
from retrieval.regions.models import Pick
from retrieval.search.examples import Example


class Indexed:
    def __init__(self, searcher: Searcher, level: Level = Level.LABEL) -> None:
        self.searcher, self.model = searcher, searcher.models[level]
        self.roster, self.ids = searcher.roster, searcher.roster.images.ids

    @classmethod
    def of(cls, collection: Collection) -> "Indexed":
        """Raises Preparing, EmptyCollection or Unavailable."""
        return cls(searcher_for(collection, experiment()))

    def features(self, image: int) -> Prototype:
        row, collected = int(np.searchsorted(self.ids, image)), self.searcher.references
        return collected["icons"][row], collected["aspects"][row], collected["all_patches"][row]

    def blobs(self, example: Example) -> list[Blob]:
        known = {**self.model.fits, **example.known(self.model)}
        return read_blobs(compute(self.model.plan, "blobs", known))

    def picks(self) -> dict[Category, int]:
        """The admins' prototypes that are still searchable images of their categories."""
        categories, links = self.roster.categories, self.roster.links
        return {
            categories[category]: image
            for category, image in Pick.objects.values_list("category", "image")
            if category in categories and image in links["image"][links["category"] == category]
        }

    def prototypes(self) -> dict[Category, int]:
        """Each labelled category's prototype. Where the fit's has gone, it is the oldest image."""
        fitted, members = prototypes_in(self.model.fits["prototypes"]), defaultdict(list)
        for image, category, _ in np.sort(self.roster.links).tolist():
            members[self.roster.categories[category]].append(image)
        found = {
            category: self._showing(fitted.get(category.text), np.array(ids)) or ids[0]
            for category, ids in members.items()
        }
        return found | self.picks()

    def picked_fit(self) -> Values:
        """The fit with the admins' prototypes in it, if the plan has the nodes of `regions`."""
        alike = {"prototypes", "icons", "aspects", "all_patches"} <= self.model.plan.steps.keys()
        if not alike or not (picks := self.picks()):
            return {}
        picked = {category.text: self.features(image) for category, image in picks.items()}
        return {"prototypes": with_prototypes(self.model.fits["prototypes"], picked)}

    def has_lost_a_prototype(self) -> bool:
        """Whether the fit holds the icon of an image that was deleted, held or masked since."""
        fitted = prototypes_in(self.model.fits["prototypes"])
        return not all(self._showing(prototype, self.ids) for prototype in fitted.values())

    def _showing(self, prototype: Prototype | None, ids: Numbers) -> int | None:
        """The first of these images whose icon is the prototype's."""
        if prototype is None:
            return None
        rows, icons = np.searchsorted(self.ids, ids), self.searcher.references["icons"]
        middle = len(prototype[0]) // 2
        alike = icons.data[icons.slots[rows], middle, middle] == prototype[0][middle, middle]
        same = (row for row in rows[alike] if np.array_equal(icons[row], prototype[0]))
        return next((int(self.ids[row]) for row in same), None)

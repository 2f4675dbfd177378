"""What is known of the findings of some images, and the sample that models learn from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.engine.contexts import digest
from features.engine.store import Images
from features.engine.types import READINGS
from features.engine.values import Rows

PRESENT, ABSENT, UNREAD = 1, 0, -1
#: About how many images a fit reads at most.
SAMPLE = 16_384
#: The most outlined images that it reads for one finding.
OUTLINED = 256

#: Left, top, right and bottom, as fractions of a picture.
Box = tuple[float, float, float, float]


class Film(NamedTuple):
    """An image's ``token_grid``, and the ``film_frame`` that the grid covers."""

    tokens: NDArray[Any]
    frame: NDArray[Any]


class Outline(NamedTuple):
    """The boxes around one finding's outlines on one image."""

    #: The image's id.
    image: int
    finding: int
    boxes: Sequence[Box]


@dataclass(frozen=True, eq=False)
class Readings:
    """A row for each image, in order of id, and a column for each finding."""

    feature_type: ClassVar = READINGS

    images: Images
    names: tuple[str, ...]
    #: PRESENT, ABSENT or UNREAD.
    states: NDArray[np.int8]
    category_names: tuple[str, ...]
    #: Each image's position in ``category_names``, or -1 if it has no label.
    categories: Rows
    #: How many images of the collection each one stands for.
    weights: NDArray[np.float64]
    outlines: Sequence[Outline] = ()
    #: By image id. An outline teaches only if its image's film is here.
    films: Mapping[int, Film] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: Rows) -> "Readings":
        """Only these rows, which must be ascending."""
        images = self.images.take(rows)
        kept = np.isin([outline.image for outline in self.outlines], images.ids)
        return replace(
            self,
            images=images,
            states=self.states[rows],
            categories=self.categories[rows],
            weights=self.weights[rows],
            outlines=list(compress(self.outlines, kept)),
        )

    def rows_of(self, outlines: Sequence[Outline]) -> Rows:
        return np.searchsorted(self.images.ids, [outline.image for outline in outlines])

    def sample(self, size: int = SAMPLE) -> "Readings":
        """About ``size`` of the images. The draw depends on the pictures and their states alone.

        Half of the room is divided among the findings' present images and a quarter among their
        absent ones, so a rare finding keeps all of its own. Outlined images are kept too.
        """
        # The odd factor spreads even consecutive digests over the whole range.
        lots = self.images.digests.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64
        outlines, counts = [], Counter[int]()
        for at in np.argsort(lots[self.rows_of(self.outlines)], kind="stable"):
            counts[self.outlines[at].finding] += 1
            if counts[self.outlines[at].finding] <= OUTLINED:
                outlines.append(self.outlines[at])
        kept = np.zeros(len(self))
        for state, share in ((PRESENT, 0.5), (ABSENT, 0.25)):
            for column in self.states.T:
                members = np.flatnonzero(column == state)
                chance = min(share * size / len(self.names) / max(len(members), 1), 1)
                kept[members] = np.maximum(kept[members], chance)
        kept[self.rows_of(outlines)] = 1
        rest = np.clip((size - kept.sum()) / ((1 - kept).sum() or 1), 0, 1)
        chances = kept + (1 - kept) * rest if len(self) > size else np.ones(len(self))
        weights = self.weights / np.maximum(chances, 1 / max(len(self), 1))
        drawn = np.flatnonzero(lots <= chances)
        return replace(self, weights=weights, outlines=sorted(outlines)).take(drawn)

    @property
    def key(self) -> str:
        """Identifies all that a fit learns from."""
        names = np.array([*self.category_names, ""])
        used, categories = np.unique_inverse(self.categories)
        arrays = self.images.groups, self.states, categories, self.weights
        parts = self.images.key, self.names, names[used].tolist(), self.outlines
        return digest(*parts, *(array.tobytes() for array in arrays))

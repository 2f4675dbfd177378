"""What the engine asks of the place where features are kept."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from features.engine.contexts import Context, digest
from features.engine.executor import Model
from features.engine.types import Fit, Picture
from features.engine.values import References, Rows

Numbers = NDArray[np.int64]
Matrix = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Images:
    """A set of images. Copies of a picture share a digest, and a patient's images a group."""

    ids: Numbers
    digests: Numbers
    groups: Numbers

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows) -> "Images":
        return Images(self.ids[rows], self.digests[rows], self.groups[rows])

    @cached_property
    def key(self) -> str:
        return digest(self.ids.tobytes(), self.digests.tobytes())

    def drawn(self, count: int) -> Rows:
        """The rows of a sample, in random order. The draw depends on the pictures alone."""
        return np.argsort(self.digests, kind="stable")[:count]


class Store(Protocol):
    """Keeps features by context, and computes none twice."""

    #: The ids of images that were deleted during the work. Their features are mere stand-ins.
    deleted: set[int]

    def picture(self, image: int) -> Picture:
        """ROOT for the image with this id."""

    def copies(self, images: Images) -> Mapping[int, Numbers]:
        """By id, the digests of an image's copies, if any has another digest than its own."""

    def is_turned_copy(self, image: int, other: int) -> bool:
        """Whether an image is the other's picture in another orientation."""

    def features(self, model: Model, step: str, images: Images) -> References[Any]:
        """A per-image step's value for each of the images."""

    def fit(self, context: Context, members: Images, estimate: Callable[[], Fit]) -> Fit:
        """The fit of this context, from ``estimate`` if it is new."""

    def matrix(
        self,
        context: Context,
        samples: Images,
        references: Images,
        blocks: Callable[[], Iterator[Matrix]],
    ) -> Matrix:
        """The result matrix of this context, from consecutive blocks of rows if it is new."""

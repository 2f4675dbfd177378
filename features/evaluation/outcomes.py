"""What an evaluation keeps of each sample: a few hundred bytes, whatever the references."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.store import Numbers

NEIGHBOURS = 10
GUESSES = 3

#: Classes are positions in ``Outcomes.names``, neighbours in its ``references``; -1 pads both.
RESULT = np.dtype(
    [
        ("guesses", np.int32, GUESSES),
        ("probabilities", np.float32, GUESSES),
        ("rank", np.int32),
        ("neighbours", np.int32, NEIGHBOURS),
        # In units of the sample's mean distance to all references.
        ("distances", np.float32, NEIGHBOURS),
        ("nearest_right", np.bool_),
        ("precision", np.float32),
        # NaN where no reference is relevant.
        ("average_precision", np.float32),
        ("unfamiliar", np.bool_),
        # The predicted IRMA code, its score and that of the first guess; NaN without a true code.
        ("code", "S16"),
        ("score", np.float64),
        ("plain_score", np.float64),
    ]
)
Classes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The samples and references with their classes, and a ``RESULT`` for each sample."""

    names: NDArray[np.str_]
    samples: Numbers
    truth: Classes
    references: Numbers
    votes: Classes
    results: NDArray[Any]

    def __len__(self) -> int:
        return len(self.samples)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """``Outcomes(**arrays)`` restores it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.results["rank"] == 1)

    @property
    def predicted(self) -> Classes:
        return np.asarray(self.results["guesses"][:, 0])

    @property
    def confidence(self) -> NDArray[np.float32]:
        return np.asarray(self.results["probabilities"][:, 0])

    def only(self, images: Numbers) -> "Outcomes":
        """Without any trace of the samples and references whose id is not among ``images``."""
        samples, references = np.isin(self.samples, images), np.isin(self.references, images)
        results = self.results[samples]
        moved = np.append(np.where(references, references.cumsum() - 1, -1), -1)
        results["neighbours"] = moved[results["neighbours"]]
        results["distances"][results["neighbours"] < 0] = np.inf
        return Outcomes(
            self.names,
            self.samples[samples],
            self.truth[samples],
            self.references[references],
            self.votes[references],
            results,
        )

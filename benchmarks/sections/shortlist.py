"""What the shortlist loses, on real and augmented images.

All variants of a sample's original are left out, or they would be its ten nearest by far.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.collections import ORIGINALS, filled
from benchmarks.measure import Row
from features import encoder
from features.codes import Level
from features.engine.batch import Batch
from features.engine.executor import Answer
from features.evaluation.evaluator import Evaluator
from features.evaluation.judge import Judge
from retrieval.pipeline.experiments import find
from retrieval.pipeline.roster import roster_of
from retrieval.pipeline.store import DatabaseStore


def rows(quick: bool) -> Iterator[Row]:
    size = 5000 if quick else 12_000
    names = ["best", "icons"] if encoder.available() else ["icons"]
    collection = filled(size, names[0], files=size)
    roster, store = roster_of(collection), DatabaseStore([collection])
    references = replace(roster.images, groups=np.arange(size) % ORIGINALS)
    originals, labels = np.arange(ORIGINALS), roster.labels(Level.LABEL)

    def read(row: int, answer: Answer) -> tuple[Any, bool]:
        return answer.distances.nearest(10)[0], answer.posteriors.ranking[0] in labels.classes[row]

    for name in names:
        plan, found = find(name).bind({"above": 0}).plan, []
        for exhaustive in (True, False):
            batch = Batch(store, references.take(originals), references, exhaustive=exhaustive)
            answers = dict(
                Evaluator(batch, Judge(labels.take(originals), labels)).answers(plan, read)
            )
            found.append([answers[row] for row in originals.tolist()])
        kept = np.mean([np.isin(a[0], b[0]).mean() for a, b in zip(*found, strict=True)])
        whole, short = (100 - 100 * np.mean([right for _, right in each]) for each in found)
        what = f"{name}, {size:,} images"
        yield Row(f"top 10 kept, {what}", f"{kept:.1%}", bar="98 %", met=bool(kept >= 0.98))
        close = bool(abs(short - whole) < 0.3)
        yield Row(
            f"error, {what}",
            f"{short:.1f} %",
            f"exhaustive {whole:.1f} %",
            None,
            "0.3 points",
            close,
        )

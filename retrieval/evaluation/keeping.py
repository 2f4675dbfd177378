"""Keeps the distances by which a run ranked its references, as a result matrix of their own."""

import tempfile
import uuid
from collections.abc import Callable

import numpy as np
from django.conf import settings

from features.engine.batch import MATRIX_ENTRIES, Batch
from features.engine.values import Distances
from features.evaluation.evaluator import Watcher
from features.evaluation.outcomes import Outcomes
from retrieval.evaluation.models import Run, Upload
from retrieval.evaluation.trial import Refused
from retrieval.pipeline.matrices import save_matrix


def with_matrix(
    run: Run, batch: Batch, evaluate: Callable[[Watcher], Outcomes]
) -> tuple[Outcomes, int]:
    """The outcomes, and the id of the matrix. A pair that was left out or not ranked is NaN."""
    ids = batch.samples.ids, batch.references.ids
    shape = len(batch.samples), len(batch.references)
    if shape[0] * shape[1] > MATRIX_ENTRIES:
        raise Refused(f"A matrix of more than {MATRIX_ENTRIES:,} pairs cannot be kept.")
    # Rows arrive fold by fold, so they wait in a file until all are there.
    with tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR) as file:
        values = np.memmap(file, np.float32, "w+", shape=shape)

        def note(row: int, distances: Distances) -> None:
            ranked = len(distances.candidates)
            values[row] = np.nan
            values[row, distances.candidates.rows[:ranked]] = distances.values[:ranked]

        outcomes = evaluate(note)
        matrix = save_matrix(uuid.uuid4().hex, [run.collection, run.test_collection], *ids, values)
    run.refresh_from_db(fields=["origin"])  # The experiment may have been deleted meanwhile.
    access = {"owner": run.owner, "guarded": run.guarded, "origin": run.origin}
    Upload.objects.create(matrix=matrix, name=f"Run {run.pk}: {run}"[:100], **access)
    return outcomes, matrix.pk

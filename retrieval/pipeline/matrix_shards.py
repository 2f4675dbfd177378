"""Spreads a large result matrix over all workers. Each share stores some rows as a matrix."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from features.engine import replay
from features.engine.batch import Batch
from features.engine.contexts import ROOT_CONTEXT, Context, digest
from features.engine.network import ROOT, Network
from features.engine.plan import Plan
from features.engine.store import Images, Matrix
from features.errors import UserError
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import handler
from retrieval.jobs.runner import Run
from retrieval.jobs.shards import run_shards
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.preparation import expected_failures, restore
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import SHARE_ENTRIES, DatabaseStore

HANDLER = "matrix-shard"
MOST = 64


def shared_blocks(
    store: DatabaseStore,
    context: Context,
    samples: Images,
    references: Images,
    alone: Callable[[], Iterator[Matrix]],
) -> Iterator[Matrix]:
    """The same input is always cut alike, so a job that was killed finds its shares' rows.

    ``alone`` computes all the rows here, for when a deletion has removed a fit that shares read.
    """
    count = min(len(samples) * len(references) // SHARE_ENTRIES, len(samples), MOST)
    cuts = [samples.take(rows) for rows in np.array_split(np.arange(len(samples)), count)]
    common = {
        "collections": [collection.pk for collection in store.collections],
        "references": _listed(references),
        **_recipe(context),
    }
    parts: list[dict[str, Any]] = [common | {"samples": _listed(cut)} for cut in cuts]
    done = 0
    stage = f"Comparing with {context.method}"

    def watch() -> None:
        store.progress(done, len(samples), stage)

    with closing(run_shards(HANDLER, parts, stage, watch)) as ended:
        for at, _ in ended:
            done += len(cuts[at])
    top = 0
    for part in parts:
        # This reads a share's rows, or computes them after all if it failed.
        if (rows := _rows(lambda *_: watch(), **part)) is None:
            for block in alone():
                yield block[max(top, 0) :]
                top -= len(block)
            break
        top += len(rows)
        yield rows
    keys = [digest(context.key, cut.key, references.key) for cut in cuts]
    ResultMatrix.objects.filter(key__in=keys).only("key").delete()


@handler("matrix-shard", shard=True)
def share_job(run: Run, **part: Any) -> dict[str, Any]:
    with expected_failures():
        _rows(run.report, **part)
    return {}


def _recipe(context: Context) -> dict[str, Any]:
    """A network with a node for each context that leads to this one, named by its key."""
    contexts = replay.lineage([context])
    del contexts[ROOT_CONTEXT.key]
    nodes = {
        key: {"method": each.method, **each.settings}
        | {port: s.key if s.key in contexts else ROOT for port, s in each.inputs.items()}
        for key, each in contexts.items()
    }
    salts = {key: each.salt for key, each in contexts.items() if replay.is_fit(each)}
    # As text, because a database may respell a number.
    return {"key": context.key, "nodes": json.dumps(nodes), "salts": salts}


def _rows(
    progress: Progress,
    *,
    collections: list[int],
    key: str,
    nodes: str,
    salts: dict[str, str],
    samples: list[list[int]],
    references: list[list[int]],
) -> Matrix | None:
    """None if a fit is gone."""
    owners = [Collection.objects.get(pk=pk) for pk in collections]
    plan = Plan.upto(Network(json.loads(nodes), {}), [key])
    model = restore(owners[0], plan, salts)
    if model is None:
        return None
    if model.contexts[key].key != key:
        raise UserError("This worker has another version of a method.")
    store = DatabaseStore(owners, progress, share_matrices=False)
    return Batch(store, _images(samples), _images(references)).matrix(model, plan[key])


def _listed(images: Images) -> list[list[int]]:
    """Without their patients, which no distance reads."""
    return [images.ids.tolist(), images.digests.tolist()]


def _images(listed: list[list[int]]) -> Images:
    ids, digests = np.array(listed, np.int64)
    return Images(ids, digests, digests)

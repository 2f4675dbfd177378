"""Cuts a large result matrix into shards for all workers. Each stores its rows as a matrix."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from features.engine import replay
from features.engine.contexts import ROOT_CONTEXT, Context, digest
from features.engine.network import ROOT, Network
from features.engine.plan import Plan
from features.engine.store import Images, Matrix
from retrieval.jobs.shards import plan_shards, run_shards
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.runner import Progress

HANDLER = "matrix-shard"
#: A shard has at least this many entries, and there are at most this many shards.
ENTRIES, MOST = 1 << 20, 64


@dataclass(frozen=True)
class MatrixShard:
    """Some rows of a result matrix, described as a job's arguments."""

    collections: list[int]
    #: The key of the matrix's context, which is also the name of its node.
    key: str
    #: The network's nodes as JSON text, because a database may respell a number.
    nodes: str
    salts: dict[str, str]
    #: The ids and the digests. Patients are left out, as no distance reads them.
    samples: list[list[int]]
    references: list[list[int]]

    def plan(self) -> Plan:
        return Plan.upto(Network(json.loads(self.nodes), {}), [self.key])

    def images(self) -> tuple[Images, Images]:
        """The samples and the references."""
        return _images(self.samples), _images(self.references)


def cut_matrix(
    collections: list[int], context: Context, samples: Images, references: Images
) -> list[MatrixShard]:
    """A small matrix has no shards. The cuts never vary, so a resumed job finds their rows."""
    height = math.ceil(ENTRIES / max(len(references), 1))
    cuts = plan_shards(len(samples), size=height, most=MOST)
    if not cuts:
        return []
    common: dict[str, Any] = _recipe(context) | {"references": _listed(references)}
    parts = [samples.take(np.arange(cut.start, cut.stop)) for cut in cuts]
    return [MatrixShard(collections, samples=_listed(part), **common) for part in parts]


def sharded_blocks(
    shards: list[MatrixShard],
    stage: str,
    progress: Progress,
    rows_of: Callable[[MatrixShard, Progress], Matrix | None],
    alone: Callable[[], Iterator[Matrix]],
) -> Iterator[Matrix]:
    """Runs the shards, and yields their rows in order.

    ``rows_of`` reads a shard's rows, or computes them if it failed. It gives None once a deletion
    has removed a fit. The rest then comes from ``alone``, which has the fits in memory.
    """
    sizes, done = [len(shard.samples[0]) for shard in shards], 0

    def watch(*_: Any) -> None:
        progress(done, sum(sizes), stage)

    with closing(run_shards(HANDLER, [vars(shard) for shard in shards], stage, watch)) as ended:
        for at, _ in ended:
            done += sizes[at]
    top = 0
    for shard in shards:
        if (rows := rows_of(shard, watch)) is None:
            for block in alone():
                yield block[max(top, 0) :]
                top -= len(block)
            break
        top += len(rows)
        yield rows
    keys = [digest(shard.key, *(images.key for images in shard.images())) for shard in shards]
    ResultMatrix.objects.filter(key__in=keys).only("key").delete()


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
    return {"key": context.key, "nodes": json.dumps(nodes), "salts": salts}


def _listed(images: Images) -> list[list[int]]:
    return [images.ids.tolist(), images.digests.tolist()]


def _images(listed: list[list[int]]) -> Images:
    ids, digests = np.array(listed, np.int64)
    return Images(ids, digests, digests)

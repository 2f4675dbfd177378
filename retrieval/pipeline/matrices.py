"""Result matrices: written block by block, and read through a memory map."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from django.core.files import File
from django.core.files.storage import default_storage

from features.engine.store import Matrix, Numbers
from retrieval.archive.changes import one_writer
from retrieval.archive.models import Collection
from retrieval.pipeline.encoding import pack
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.roster import DELETED, current_digests


class _Blocks(File):
    """An .npy file whose rows are computed as the storage asks for them."""

    def __init__(self, shape: tuple[int, int], blocks: Iterable[Matrix]) -> None:
        super().__init__(io.BytesIO())
        self._shape, self._blocks = shape, blocks

    def chunks(self, chunk_size: int | None = None) -> Iterator[bytes]:
        header = io.BytesIO()
        layout = {"descr": "<f4", "fortran_order": False, "shape": self._shape}
        np.lib.format.write_array_header_1_0(header, layout)
        yield header.getvalue()
        for block in self._blocks:
            yield block.astype("<f4", copy=False).tobytes()


def write_matrix(key: str, shape: tuple[int, int], blocks: Iterable[Matrix]) -> None:
    default_storage.save(ResultMatrix(key=key).file_name, _Blocks(shape, blocks))


def save_matrix(
    key: str,
    collections: Sequence[Collection],
    samples: Numbers,
    references: Numbers,
    blocks: Iterable[Matrix],
    **fields: Any,
) -> ResultMatrix:
    write_matrix(key, (len(samples), len(references)), blocks)
    return record_matrix(key, collections, samples, references, **fields)


def record_matrix(
    key: str,
    collections: Sequence[Collection],
    samples: Numbers,
    references: Numbers,
    **fields: Any,
) -> ResultMatrix:
    """Make the row of a matrix whose file is written."""
    fields |= {"samples": pack(samples), "references": pack(references)}
    with one_writer():
        fields["outdated"] = DELETED in current_digests(np.union1d(samples, references))
        matrix = ResultMatrix.objects.get_or_create(fields, key=key)[0]
        matrix.collections.add(*collections)
    return matrix


def open_matrix(matrix: ResultMatrix) -> Matrix:
    """Raises OSError or ValueError if its file is missing or cut short."""
    return np.asarray(np.load(default_storage.path(matrix.file_name), mmap_mode="r"))

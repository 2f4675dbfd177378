"""Result matrices as .npz files, for and from outside systems.

A file holds ``samples`` and ``references``, and ``distances`` or ``scores`` with a row for each
sample. Whole numbers are IRMA's image ids, and texts are the names of the imported files.
"""

import tempfile
import uuid
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from django.conf import settings
from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import filesizeformat
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from features.engine.store import Numbers
from features.errors import UserError
from retrieval.archive.cards import sees_names
from retrieval.archive.label_files import image_key
from retrieval.archive.models import Collection, Image
from retrieval.core.batching import chunks
from retrieval.evaluation import matrices
from retrieval.evaluation.models import Upload
from retrieval.pipeline.matrices import save_matrix
from retrieval.pipeline.models import ResultMatrix

#: The most that a file's arrays may hold once unpacked.
MOST_BYTES = 1 << 30
MOST_IMAGES = 1 << 21
BLOCK_ROWS = 256
IMPORTED = "Result matrix {id} has {samples:,} x {references:,} images; {unknown:,} were unknown."

Array = NDArray[Any]


def export_matrix(matrix: ResultMatrix, file: IO[bytes], request: HttpRequest | None) -> None:
    """Writes the matrix without the images that were deleted."""
    images = Image.objects.visible_to(request) if request else Image.objects.all()
    paths = dict(images.filter(collection__matrices=matrix).values_list("pk", "path"))
    values = matrices.values_of(matrix)
    arrays: dict[str, Array] = {}
    for axis, (side, ids) in enumerate(
        zip(("sample", "reference"), matrices.ids_of(matrix), strict=True)
    ):
        kept = np.isin(ids, list(paths))
        values = values if kept.all() else values.compress(kept, axis)
        arrays[f"{side}s"] = ids[kept]
        if sees_names(request):
            names = [Image(path=paths[pk]).name for pk in ids[kept].tolist()]
            arrays[f"{side}_names"] = np.array(names, str)
    arrays["scores" if matrix.is_score else "distances"] = values
    np.savez(file, allow_pickle=False, **arrays)


def download(request: HttpRequest, pk: int | str) -> FileResponse:
    matrix = get_object_or_404(matrices.visible(request), pk=pk)
    file = tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR)  # noqa: SIM115
    try:
        export_matrix(matrix, file, request)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"matrix-{matrix.pk}.npz")


def import_matrix(
    file: IO[bytes],
    name: str,
    collection: Collection,
    test_collection: Collection,
    request: HttpRequest | None = None,
) -> dict[str, int]:
    """Stores the file's matrix without the images that the collections lack."""
    samples, references, values, is_score = _read(file)
    samples = image_ids(samples, "samples", test_collection, request)
    references = image_ids(references, "references", collection, request)
    rows, columns = np.flatnonzero(samples), np.flatnonzero(references)
    blocks = (values[np.ix_(block, columns)] for block in chunks(rows, BLOCK_ROWS))
    ids = samples[rows], references[columns]
    key, both = uuid.uuid4().hex, [collection, test_collection]
    with np.errstate(over="ignore"):  # What float32 cannot hold becomes a gap.
        matrix = save_matrix(key, both, *ids, blocks, is_score=is_score)
    owner: Any = request and request.user
    Upload.objects.create(matrix=matrix, name=" ".join(name.split())[:100], owner=owner)
    unknown = len(samples) + len(references) - len(rows) - len(columns)
    return {"id": matrix.pk, "samples": len(rows), "references": len(columns), "unknown": unknown}


@contextmanager
def opened(file: IO[bytes]) -> Iterator[NpzFile]:
    """The arrays of any .npz file from outside. Raises UserError, also as they are read."""
    try:
        with NpzFile(file, allow_pickle=False) as arrays:
            assert arrays.zip
            unpacked = sum(member.file_size for member in arrays.zip.infolist())
            if unpacked > MOST_BYTES:
                raise UserError(f"The file unpacks to more than {filesizeformat(MOST_BYTES)}.")
            yield arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, ValueError):
        raise UserError(
            "This is not an .npz file of plain arrays. Python objects are never loaded: "
            "save names with dtype=str."
        ) from None


def _read(file: IO[bytes]) -> tuple[Array, Array, Array, bool]:
    with opened(file) as arrays:
        kinds = [kind for kind in ("distances", "scores") if kind in arrays]
        if len(kinds) != 1 or not {"samples", "references"} <= {*arrays}:
            raise UserError("The file must hold samples, references, and distances or scores.")
        samples, references, values = (
            np.asarray(arrays[key]) for key in ("samples", "references", *kinds)
        )
    shape = samples.size, references.size
    if max(shape) > MOST_IMAGES:
        raise UserError(f"A matrix may have {MOST_IMAGES:,} samples and as many references.")
    if values.shape != shape or values.dtype.kind not in "fiu":
        raise UserError(
            f"{kinds[0]} must be numbers of shape {shape}, samples x references, "
            f"not {values.dtype} of shape {values.shape}."
        )
    return samples.ravel(), references.ravel(), values, kinds == ["scores"]


def image_ids(
    given: Array, side: str, collection: Collection, request: HttpRequest | None
) -> Numbers:
    """The image that each item means, or 0."""
    paths = dict(collection.images.filter(held=False).values_list("pk", "path"))
    if given.dtype.kind in "iu":
        ids = [pk if pk in paths else 0 for pk in given.tolist()]
    elif given.dtype.kind in "US" and sees_names(request):
        ids = _by_name(
            [n if isinstance(n, str) else n.decode(errors="replace") for n in given.tolist()], paths
        )
    else:
        raise UserError(f"{side} must be image ids. Admins may give file names instead.")
    known = [pk for pk in ids if pk]
    if not known:
        raise UserError(
            f"None of the {side} is in the collection {collection}. "
            "Whole numbers are read as image ids, and texts as file names."
        )
    if len(set(known)) < len(known):
        raise UserError(f"{side} names an image twice.")
    return np.array(ids, np.int64)


def _by_name(names: list[str], paths: dict[int, str]) -> list[int]:
    exact, alike = {path: [pk] for pk, path in paths.items()}, defaultdict(list)
    for pk, path in paths.items():
        alike[image_key(path)].append(pk)
    found = [exact.get(name) or alike.get(image_key(name), [0]) for name in names]
    for name, ids in zip(names, found, strict=True):
        if len(ids) > 1:
            raise UserError(
                f"{name!r} could be any of {len(ids)} images. Give it with its folders."
            )
    return [ids[0] for ids in found]

"""Whole searches through the API, and imports, with 12-bit films of 9 megapixels."""

import io
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.collections import augmented, filled  # Sets Django up.

# isort: split
from pydicom import uid
from pydicom.pixels import pixel_array

from benchmarks.clock import clocked
from benchmarks.films import dicom, enlarged
from benchmarks.measure import Row, datasets, duration, race
from benchmarks.serving import multipart, served
from benchmarks.timed_commands import irma
from features import encoder
from features.engine.types import Picture
from features.imaging import read_reduced
from features.imaging.pictures import jpeg
from features.parallel import cores, spread
from features.phantoms import phantom
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default
from retrieval.review.quality.checks import check_now
from retrieval.search.queries import Example, Search, read_upload
from retrieval.search.services import find

PLAIN, LOSSLESS = uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1
JPEG_LS, JPEG_2000 = uid.JPEGLSLossless, uid.JPEG2000Lossless


def rows(quick: bool) -> Iterator[Row]:
    experiment = "best" if encoder.available() else "icons"
    collection = filled(200 if quick else 12_000, experiment, 200 if quick else 800)
    check_now(collection)  # Or the worker would, beside the searches.
    yield from searches(collection, 3 if quick else 11)
    yield imports(4 if quick else 40)
    yield agreement(collection, "with perturbed copies", 6 if quick else 200)
    if not quick:
        yield agreement(filled(800, experiment), "among the 800 films alone", 200)


def chest(number: int) -> Picture:
    if folder := datasets():
        files = sorted((folder / "nih" / "images").iterdir())
        return read_reduced(files[number].read_bytes()).pixels
    return phantom("chest", number, side=512).pixels


def by_pydicom(data: bytes, plugin: str) -> object:
    return pixel_array(io.BytesIO(data), decoding_plugin=plugin)


def searches(collection: Collection, rounds: int) -> Iterator[Row]:
    film = enlarged(chest(0), 0)
    files = {syntax: dicom(film, syntax) for syntax in (PLAIN, LOSSLESS, JPEG_LS, JPEG_2000)}
    files["small"] = jpeg(chest(0), 512)
    path = f"/api/v1/queries/?collection={collection.name}"
    with served() as server:
        work: dict[str, Callable[[], object]] = {
            name: partial(server.ask, multipart(path, data)) for name, data in files.items()
        }
        work["gdcm"] = partial(by_pydicom, files[LOSSLESS], "gdcm")
        work["openjpeg"] = partial(by_pydicom, files[JPEG_2000], "pylibjpeg")
        # After the peers' turn, any search finds the caches cold, so that one has its own row.
        work["after a pause"] = work["small"]
        # They take turns, so that other load slows all alike. The first rounds warm up.
        times = [[clocked(each)[0] for each in work.values()] for _ in range(3 + rounds)][3:]
    took = dict(zip(work, map(statistics.median, zip(*times, strict=True)), strict=True))

    def what(name: str, syntax: uid.UID) -> str:
        return f"search, {name}, {len(files[syntax]) / 1e6:.1f} MB"

    name = what("JPEG Lossless", LOSSLESS)
    yield race(name, took[LOSSLESS], took["gdcm"], "GDCM decoding", must=1.5, goal=2.5)
    name = what("JPEG 2000", JPEG_2000)
    yield race(name, took[JPEG_2000], took["openjpeg"], "OpenJPEG decoding", must=3, goal=6)
    yield race(what("JPEG-LS", JPEG_LS), took[JPEG_LS], took["small"], "a small JPEG")
    yield race("search, a small JPEG after a pause", took["after a pause"], took["small"], "warm")
    longer = took[PLAIN] / took["small"]
    yield Row(
        what("uncompressed", PLAIN),
        duration(took[PLAIN]),
        f"a small JPEG {duration(took['small'])}",
        bar=f"{longer:.2f}x as long of 1.8, goal 1.3",
        met=longer <= 1.8,
    )


def imports(count: int) -> Row:
    """What further files add to an import, which leaves out its start."""
    files = spread(lambda n: dicom(enlarged(chest(n), n), LOSSLESS), range(count + 2))
    with tempfile.TemporaryDirectory() as scratch:
        seconds = []
        for name, some in ("warm", files[:2]), ("few", files[:2]), ("many", files):
            Path(scratch, name).mkdir()
            for number, data in enumerate(some):
                Path(scratch, name, f"{number}.dcm").write_bytes(data)
            seconds.append(irma("import_archive", f"{scratch}/{name}", "--collection", name))
    peer = statistics.median(clocked(by_pydicom, data, "gdcm")[0] for data in files[:5]) / cores()
    each = max(seconds[2] - seconds[1], 1e-3) / count
    return race("import, JPEG Lossless, a film", each, peer, "GDCM decoding on all cores")


def agreement(collection: Collection, among: str, count: int) -> Row:
    """Only JPEG 2000 is decoded coarsely. Every other film states no window.

    The High-Throughput form has the same wavelet, and is far quicker to write.
    """
    search = Search(collection, current_default(collection))

    def first_category(data: bytes) -> str:
        query = read_upload(io.BytesIO(data), None)
        assert bool(query.coarse) == (uid.HTJ2KLossless.encode() in data[:512])
        return find(search.of(Example(query)), None).as_json(query)["posteriors"][0]["category"]

    def both_files(number: int) -> tuple[bytes, bytes]:
        film, windowed = enlarged(augmented(800 + number), number), number % 2 == 0
        return dicom(film, uid.HTJ2KLossless, windowed), dicom(film, PLAIN, windowed)

    same = 0
    for start in range(0, count, cores()):
        pairs = spread(both_files, range(start, min(count, start + cores())))
        same += sum(first_category(coarse) == first_category(whole) for coarse, whole in pairs)
    what = f"JPEG 2000, first category as with all pixels, {among}"
    return Row(what, f"{same} of {count}", bar="99 %", met=same >= 0.99 * count)

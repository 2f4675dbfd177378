"""Links and pulls against Orthanc on the loopback address, with films of 9 megapixels."""

import io
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.collections import filled  # Sets Django up.

# isort: split
from django.conf import settings
from django.core.management import call_command
from pydicom import dcmread, uid

from benchmarks.clock import clocked
from benchmarks.films import dicom, enlarged
from benchmarks.measure import Row, duration, picture, race
from benchmarks.serving import Request, credentials, served
from features import encoder
from features.parallel import spread
from retrieval.accounts.models import User
from retrieval.archive.images import delete_collection
from retrieval.archive.models import Collection
from retrieval.pacs.client import UID, Match
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.models import Arrival
from retrieval.pacs.pull import connect
from retrieval.search.models import Query
from tests.pacs.programs import Orthanc, table

ROUTES = {"web": "DICOMweb", "get": "C-GET", "move": "C-MOVE"}


def rows(quick: bool) -> Iterator[Row]:
    films = spread(_film, range(8 if quick else 60))
    with Orthanc(dimse=True) as orthanc, tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "films")).mkdir()
        for number, (data, _) in enumerate(films):
            orthanc.store(data)
            (folder / f"{number}.dcm").write_bytes(data)
        settings.IRMA_PACS_FILE = os.environ["IRMA_PACS_FILE"] = f"{scratch}/pacs.toml"
        tables = {name: table(**orthanc.keys(route)) for route, name in ROUTES.items()}
        yield from pulls(tables, folder, len(films))
        yield from links(tables, films[: 6 if quick else 14])


def _film(number: int) -> tuple[bytes, Match]:
    dataset = dcmread(io.BytesIO(dicom(enlarged(picture(number), number), uid.JPEGLosslessSV1)))
    dataset.SeriesInstanceUID, dataset.PatientID = uid.generate_uid(), f"P{number}"
    dataset.StudyDate = f"202001{number % 28 + 1:02}"
    dataset.save_as(file := io.BytesIO())
    keys = *UID.values(), "SOPClassUID"
    return file.getvalue(), {key: str(dataset[key].value) for key in keys}


def pulls(tables: dict[str, str], folder: Path, count: int) -> Iterator[Row]:
    def seconds(*command: str) -> float:
        took, _ = clocked(call_command, *command, stdout=io.StringIO())
        collection = Collection.objects.get(name="pacs")
        if collection.images.count() != count:
            raise RuntimeError(f"{command[0]} left films out.")
        delete_collection(collection)
        Arrival.objects.all().delete()
        return took

    from_folder = "import_archive", str(folder), "--collection", "pacs"
    # The best of several, as the first starts the decoders, and fresh memory may be slow to get.
    floor = min(seconds(*from_folder) for _ in range(4))
    for name, text in tables.items():
        Path(settings.IRMA_PACS_FILE).write_text(text)
        took = min(seconds("import_dicomweb", "main", "--since=2020-01-01") for _ in range(3))
        yield race(f"pull of {count} films, {name}", took, floor, "from a folder", must=0.7)


def links(tables: dict[str, str], films: list[tuple[bytes, Match]]) -> Iterator[Row]:
    """Both end with the result page. The fetch is of a known instance, and so needs no search."""
    collection = filled(200, "best" if encoder.available() else "icons", 200)
    options = f"collection={collection.name}"
    credentials(api=False)
    User.objects.update(may_fetch=True)

    def fetch(instance: Match) -> None:
        with connect(named(Server, "main"), lambda: None) as pacs:
            pacs.fetch(instance)

    with served() as server:
        for name, text in tables.items():
            Path(settings.IRMA_PACS_FILE).write_text(text)
            Query.objects.all().delete()
            times = []
            for data, instance in films:
                link = Request("GET", f"/open?study={instance['StudyInstanceUID']}&{options}")
                upload = clocked(server.upload, f"/?{options}", data)[0]
                times.append((clocked(server.ask, link)[0], clocked(fetch, instance)[0], upload))
            ours, fetching, upload = map(statistics.median, zip(*times[2:], strict=True))
            longer = ours / (fetching + upload)
            yield Row(
                f"link to result, {name}",
                duration(ours),
                f"fetch {duration(fetching)}, upload {duration(upload)}",
                bar=f"{longer:.2f}x as long of 1.3",
                met=longer <= 1.3,
            )

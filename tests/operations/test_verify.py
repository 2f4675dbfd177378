import io
import json
import os

import pytest
from django.core.management import call_command

from retrieval.archive.files import original_name, thumbnail_name
from retrieval.archive.models import Image
from retrieval.jobs import leases
from retrieval.jobs.models import Job
from retrieval.operations.verification import verify
from retrieval.pipeline.index import Index
from retrieval.pipeline.models import Feature
from tests.operations.contents import answer, files


def found():
    return {finding.what.split(",")[0]: finding.count for finding in verify()}


def largest_index(folder):
    return max(folder.glob("index/*.rows"), key=lambda path: path.stat().st_size)


def test_what_can_be_derived_is_repaired_exactly(small, data_folder):
    assert found() == {}
    before = answer(), files(data_folder / "files"), Feature.objects.count()
    first, second = Image.objects.order_by("pk")[:2]
    (data_folder / "files" / thumbnail_name(first.digest)).unlink()
    os.truncate(data_folder / "files" / thumbnail_name(second.digest), 300)
    first.features.filter(context__method="aspect").delete()
    gradients = second.features.filter(context__method="sobel")
    gradients.update(value=bytes(gradients.get().value)[:-1])
    with largest_index(data_folder).open("r+b") as rows:
        rows.seek(2000)
        rows.write(b"bit rot")

    assert found() == {
        "thumbnails were missing or damaged": 2,
        "features were damaged": 1,
        "index files were damaged": 1,
        "features were missing": 3,  # With the trimmed picture that the aspect needs.
    }
    assert (answer(), files(data_folder / "files"), Feature.objects.count()) == before
    assert found() == {}


def test_damaged_original_is_beyond_repair(small, data_folder):
    image = Image.objects.earliest("pk")
    (data_folder / "files" / original_name(image.checksum)).write_bytes(b"rot")
    with pytest.raises(SystemExit, match="1"):
        call_command("verify_archive", "--json", stdout=(out := io.StringIO()))
    result = json.loads(out.getvalue())
    assert (result["sound"], result["findings"][0]["images"]) == (False, [image.pk])


def test_orphaned_original_is_set_aside_and_returns_with_its_image(small, data_folder):
    image = Image.objects.earliest("pk")
    before = files(data_folder / "files")
    Image.objects.filter(pk=image.pk).update(checksum="0" * 64)
    assert found()["originals had no image"] == 1
    image.save()
    assert found() == {"originals were missing or damaged": 1}
    assert files(data_folder / "files") == before


def test_files_of_a_running_job_are_left_until_they_are_old(empty, data_folder):
    folder = data_folder / "files/thumbnails/ab"
    folder.mkdir(parents=True)
    for name in "abc.jpg", ".draft-1", "abd.jpg", ".draft-2":
        (folder / name).touch()
    for name in "abd.jpg", ".draft-2":
        os.utime(folder / name, (0, 0))
    with leases.claim(Job.objects.create().pk):
        verify()
    assert set(files(folder)) == {"abc.jpg", ".draft-1"}


@pytest.mark.parametrize("suffix", [".rows", ".keys"])
def test_query_survives_an_index_that_was_cut_and_rebuilt_by_another(small, data_folder, suffix):
    before = answer()
    file = largest_index(data_folder).with_suffix(suffix)
    os.truncate(file, 16)
    assert found() == {"index files were damaged": 1}
    assert len(Index(file.stem).map().keys) == 8
    assert answer() == before

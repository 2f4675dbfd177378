"""An import that release 0.1.0 left unfinished stores what its preview showed."""

from importlib import import_module

import pytest
from django.apps import apps

from retrieval.archive.labels import labels_of
from retrieval.archive.models import Findings, Image
from retrieval.ingest import jobs, services
from retrieval.ingest.models import Import
from retrieval.ingest.options import ImportOptions
from retrieval.jobs import runner
from tests.ingest.archives import folder_of, png

migration = import_module("retrieval.ingest.migrations.0005_several_columns")

TABLE = "image,label,split,edema,seen\n1,mass|nodule,test,1,cast\n2,normal,train,0,\n"
FILES = {
    "a/1.png": png(1),
    "masks/2.png": png(2),
    "labels.csv": TABLE,
    "b.csv": "image,hernia\n1,1",
}
FURTHER = [["3", "3 (split)"], ["4", "4 (edema)"], ["5", "5 (seen)"]]
PREVIEW = {
    "label_source": "label file",
    "label_files": ["labels.csv"],
    "id_column": "1 (image)",
    "label_column": "2 (label)",
    "choices": {"finding_columns": FURTHER, "note_columns": FURTHER},
}


def left(source, stage, preview=PREVIEW):
    chosen = {"source": str(source), "labels": "", "id_column": "", "label_column": ""}
    chosen["note_columns"] = ["seen"] if preview is PREVIEW else []
    Import.objects.create(chosen=chosen, stage=stage, preview=preview)
    migration.upgrade(apps, None)
    return Import.objects.get()


def test_a_preview_keeps_its_files_and_columns(db, tmp_path):
    runner.run_now(jobs.start(left(folder_of(tmp_path / "a", FILES), "preview")))
    images = Image.objects.order_by("path")
    labels = labels_of([image.pk for image in images])
    assert [({label.text for label in labels[i.pk]}, i.split, i.notes) for i in images] == [
        ({"mass", "nodule"}, "test", "cast"),
        ({"normal"}, "train", ""),
    ]
    assert not Findings.objects.exists()


def test_a_table_that_the_preview_passed_over_stays_unread(admin, as_user, tmp_path):
    source = folder_of(
        tmp_path / "a", {"train/1.png": png(1), "test/2.png": png(2), "b.csv": FILES["b.csv"]}
    )
    record = left(source, "preview", {"label_source": "none", "label_files": [], "choices": {}})
    client, page = as_user(admin), record.get_absolute_url()
    assert "Start import" in client.get(page).text
    client.post(f"{page}start/", {"use": "", "with_choices": "on", "path_pattern": "*"})
    record.refresh_from_db()
    runner.run_now(record.job)
    assert list(Image.objects.values_list("split", flat=True)) == ["", ""]
    assert not Findings.objects.exists()


def test_the_same_command_still_finds_a_stopped_import(db):
    record = left("/scans", "started")
    assert services.stopped_import(ImportOptions("/scans", note_columns=["seen"])) == record
    assert services.stopped_import(ImportOptions("/scans")) is None


@pytest.mark.parametrize("stage", ["done", "undone"])
def test_an_ended_import_only_gets_lists(db, stage):
    assert left("/scans", stage).options == ImportOptions("/scans", note_columns=["seen"])

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from retrieval.archive.findings import findings_of
from retrieval.archive.models import Image
from retrieval.ingest.models import Import
from retrieval.jobs import runner
from tests.ingest.archives import png, zipped

TABLE = """image,label,Patient name,diagnosis,Effusion,report
1,hand,Jane Roe,Fracture; cast,0,"Healing, in place."
2,chest,John Doe,,1.0,
"""
FILES = {"1.png": png(1), "2.png": png(2), "labels.csv": TABLE}
KEEP = ["--finding-column", "diagnosis", "--finding-column", "5", "--note-column", "report"]
KEPT = [(["cast", "fracture"], "Healing, in place."), (["effusion"], "")]


def kept():
    return [(findings_of([i.pk])[i.pk], i.notes) for i in Image.objects.order_by("path")]


def test_only_chosen_columns_are_kept_and_an_undo_takes_them_away(run_import):
    run_import(FILES)
    assert kept() == [([], ""), ([], "")]
    second = run_import(FILES, *KEEP)
    assert kept() == KEPT
    call_command("import_archive", "--undo", second["id"])
    assert kept() == [([], ""), ([], "")]


def test_a_column_that_is_not_there_is_refused(run_import):
    with pytest.raises(CommandError, match="no column remarks"):
        run_import(FILES, "--note-column", "remarks")


@pytest.mark.parametrize("through", ["page", "api"])
def test_columns_are_chosen_on_the_web(through, admin, as_user, api, tmp_path):
    archive = SimpleUploadedFile("a.zip", zipped(tmp_path / "a.zip", FILES).read_bytes())
    choice = {"finding_columns": ["4", "5"], "note_columns": ["6"]}
    if through == "api":
        api(admin).post("/api/v1/imports/", {"archive": archive, **choice})
    else:
        client = as_user(admin)
        page = client.post("/imports/", {"archive": archive, "name": "x", "access": "open"}).url
        assert "Keep as notes" in client.get(page).text
        client.post(f"{page}options/", choice)
        client.post(f"{page}start/")
    runner.run_now(Import.objects.get().job)
    assert kept() == KEPT


def test_the_preview_does_not_offer_to_keep_patients_ids(admin, api, tmp_path):
    files = {"1.png": png(1), "labels.csv": "image,label,patient,report\n1,hand,P-17,Healing\n"}
    archive = SimpleUploadedFile("a.zip", zipped(tmp_path / "a.zip", files).read_bytes())
    api(admin).post("/api/v1/imports/", {"archive": archive, "dry_run": True})
    assert [number for number, _ in Import.objects.get().preview["choices"]["note_columns"]] == [
        "4"
    ]

import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from retrieval.archive.findings import statements_of
from retrieval.archive.models import EditedImage, Image, Subject
from retrieval.ingest.models import Import
from retrieval.jobs import runner
from tests.ingest.archives import dcm, png, stored, zipped

TABLE = """image,label,Patient name,diagnosis,Effusion,report
1,hand,Jane Roe,Fracture; Hill-Sachs,0,"Healing, in place."
2,chest,John Doe,,1.0,
"""
FILES = {"1.png": png(1), "2.png": png(2), "labels.csv": TABLE}
KEEP = ["--finding-column", "diagnosis", "--finding-column", "5", "--note-column", "report"]
KEPT = [(["fracture", "hill-sachs"], "Healing, in place."), (["effusion"], "")]


def kept():
    images = Image.objects.order_by("path")
    said = statements_of(image.pk for image in images)
    return [([s.name for s in said[image.pk] if s.present], image.notes) for image in images]


def test_only_chosen_columns_are_kept_and_an_undo_takes_them_away(run_import):
    run_import(FILES, "--ignore-column", "Effusion")
    assert kept() == [([], ""), ([], "")]
    second = run_import(FILES, *KEEP)
    assert kept() == KEPT
    assert EditedImage.objects.get(edit__subject=Subject.NOTES).edit.note == "import"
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
        assert "Role of report" in client.get(page).text
        client.post(
            f"{page}options/", {"role:labels.csv:4": "finding", "role:labels.csv:6": "note"}
        )
        client.post(f"{page}start/")
    runner.run_now(Import.objects.get().job)
    assert kept() == KEPT


def test_the_rows_that_a_preview_shows_are_forgotten_when_the_import_runs(admin, api, tmp_path):
    archive = SimpleUploadedFile("a.zip", zipped(tmp_path / "a.zip", FILES).read_bytes())
    api(admin).post("/api/v1/imports/", {"archive": archive})
    assert "Jane Roe" in str(Import.objects.get().preview)
    runner.run_now(Import.objects.get().job)
    assert "Roe" not in str([list(Import.objects.values()), list(Image.objects.values())])


def table(text, images=(1,)):
    return {f"{n}.png": png(n) for n in images} | {"t.csv": text}


def stated():
    (statements,) = statements_of([Image.objects.get().pk]).values()
    return {each.name: each.present for each in statements}


def test_other_findings_are_a_conflict_but_further_ones_add_up(run_import):
    run_import(table("image,findings\n1,mass"))
    assert run_import(table("image,hardware\n1,0"))["finding_conflicts"] == 0
    assert run_import(table("image,findings\n1,edema"))["finding_conflicts"] == 1
    assert stated() == {"mass": True, "hardware": False}
    last = run_import(table("image,findings\n1,edema"), "--update-labels")
    assert stated() == {"mass": False, "hardware": False, "edema": True}
    call_command("import_archive", "--undo", last["id"])
    assert stated() == {"mass": True, "hardware": False}


def test_a_duplicate_is_named_with_its_twin(run_import):
    run_import({"a.png": png(1), "b.png": png(1), "labels.csv": "a,hand\nb,hand"})
    assert Import.objects.get().entries.get(path="b.png").note == "It is the same picture as a.png."


def test_a_tables_facts_join_the_headers_and_go_with_its_import(run_import):
    image = {"1.dcm": dcm(1, BodyPartExamined="CHEST", ViewPosition="PA", StudyTime="0930")}
    run_import(image)
    header = Image.objects.get().metadata
    assert header["study_time"] == "09:30:00"
    second = run_import(image | {"t.csv": "image,view,sex\n1,frontal,female"})
    assert (Image.objects.get().metadata, second["fact_conflicts"]) == (header | {"sex": "F"}, 0)
    assert run_import(image | {"t.csv": "image,view\n1,AP"})["fact_conflicts"] == 1
    call_command("import_archive", "--undo", second["id"])
    assert Image.objects.get().metadata == header


def test_an_undo_takes_a_tables_facts_from_an_image_that_another_import_keeps(run_import):
    first = run_import(table("image,label,sex\n1,hand,M"))
    run_import({"1.png": png(1)})
    call_command("import_archive", "--undo", first["id"])
    assert (Image.objects.get().metadata, stored()) == ({}, {"1.png": []})


def test_a_header_names_the_files_of_a_study_and_labels_those_without_a_row(run_import):
    files = {
        f"{n}.dcm": dcm(n, AccessionNumber=f"A{n // 2}", BodyPartExamined="KNEE") for n in (2, 3, 4)
    }
    run_import(files | {"t.csv": "Accession Number,label\nA1,hip"})
    assert stored() == {"2.dcm": ["hip"], "3.dcm": ["hip"], "4.dcm": ["knee"]}


def test_a_box_outside_the_picture_is_reported_and_its_finding_kept(run_import):
    result = run_import(table("image,finding,x,y,w,h\n1,mass,300,300,50,50"))
    assert (result["stray_outlines"], stated()) == (1, {"mass": True})


def test_a_saved_mapping_fits_the_next_delivery(run_import, tmp_path):
    saved = str(tmp_path / "mapping.json")
    flags = ["--all", "label=hand", "--note-column", "3", "--ignore-column", "sex"]
    run_import(table("image,sex,remark\n1,M,old"), *flags, "--save-mapping", saved, "--dry-run")
    run_import(table("remark,sex,image\nnew,F,2", [2]), "--mapping", saved)
    image = Image.objects.get()
    assert (stored(), image.notes, image.metadata) == ({"2.png": ["hand"]}, "new", {})


def test_an_export_comes_back_unchanged(run_import):
    def exported(collection):
        call_command("export_labels", "--collection", collection, stdout=(out := io.StringIO()))
        return out.getvalue()

    images = {"1.png": png(1), "-2.png": png(2), "4.png": png(4)}
    images["3.dcm"] = dcm(3, BodyPartExamined="HIP", PatientID="9", IssuerOfPatientID="Ward")
    rows = [
        "image,label,patient,study,date,side,age,split,findings,remark",
        "1,\"['a;b', 'chest/LAT']\",7,1,2024-02-01 09:30,L,95,test,mass|edema,\"=two\nlines\"",
        "./-2.png,hand,7,2,,,,,No Finding,",
    ]
    tables = {"t.csv": "\n".join(rows), "b.csv": "image,finding,x,y,w,h\n1,mass,8,10,8,10"}
    run_import(images | tables, "--note-column", "remark")
    first = exported("default")
    assert all(
        text in first for text in ("09:30:00", "90+", "[0.25, 0.25]", "=two\nlines", "dicom")
    )
    run_import(images | {"export.csv": first}, "--collection", "again")
    assert exported("again") == first
    again = run_import(images | {"export.csv": first})
    assert not any(count for name, count in again.items() if name.endswith("conflicts"))
    assert exported("default") == first

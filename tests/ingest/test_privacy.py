import io

from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from retrieval.archive.models import Category, Image
from retrieval.ingest.models import Import
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from tests.ingest.archives import dcm, folder_of, png, zipped

NAMES = ["quillfeather", "zebulon", "thistlewood", "marigold"]
FIRST = {"PatientName": "Quillfeather^Zebulon", "PatientID": "QUILLFEATHER1"}
SECOND = {"PatientName": "Thistlewood^Marigold", "BodyPartExamined": "THISTLEWOOD"}
FILES = {
    "Quillfeather^Zebulon/Zebulon.dcm": dcm(1, BodyPartExamined="CHEST", **FIRST),
    "Quillfeather^Zebulon/Zebulon-cut.dcm": dcm(2, **FIRST)[:-500],
    "Thistlewood/Marigold.dcm": dcm(3, **SECOND),
    "Zebulon Quillfeather/export.png": png(4),
    "Marigold Thistlewood/export.png": png(5),
    "index.csv": "export.png,Marigold Thistlewood\nZebulon.dcm,Zebulon Quillfeather\n",
}


def names_in(text):
    return [name for name in NAMES if name in str(text).lower()]


def test_no_name_from_headers_or_paths_reaches_anyone_but_an_admin(
    admin, developer, api, as_user, caplog, capfd, data_folder
):
    caplog.set_level("DEBUG")
    upload = SimpleUploadedFile("Thistlewood.zip", zipped(io.BytesIO(), FILES).getvalue())
    made = api(admin).post("/api/v1/imports/", {"archive": upload}).json()
    job = runner.run_now(Import.objects.get().job)

    assert (job.result["imported"], job.result["failures"]) == (4, 1)
    assert [category.text for category in Category.objects.all()] == ["chest"]
    assert names_in([list(Job.objects.values()), caplog.text, capfd.readouterr()]) == []
    assert names_in([{**image, "path": ""} for image in Image.objects.values()]) == []
    assert names_in([path.relative_to(data_folder) for path in data_folder.rglob("*")]) == []
    pages = ["/", "/archive/", "/jobs/", f"/jobs/{job.pk}/", "/imports/", f"/imports/{made['id']}/"]
    pages += [f"/api/v1/{name}/" for name in ("images", "categories", "jobs", "imports")]
    pages += [image.get_absolute_url() for image in Image.objects.all()]
    assert names_in([as_user(developer).get(page).text for page in pages]) == []
    assert names_in(as_user(admin).get(f"/imports/{made['id']}/").text) == NAMES


def test_the_command_says_how_to_overrule_its_guess_about_folders(db, tmp_path):
    def said(*names, flags=()):
        source = folder_of(tmp_path / names[0], {f"{n}/1.png": png(len(n)) for n in names})
        call_command("import_archive", source, *flags, stdout=(out := io.StringIO()))
        return out.getvalue()

    assert "--folder-labels" in said(*NAMES, "okafor")
    assert "--folder-labels" in said("Smith", "Okonjo")
    assert not Category.objects.exists()
    assert "as categories: cats, geese.\nIf they are patients' names, --undo" in said(
        "cats", "geese", flags=["--folder-labels"]
    )


def test_a_refusal_that_quotes_a_file_stays_out_of_the_job(admin, api, settings, tmp_path):
    settings.IRMA_IMPORT_ROOTS = [tmp_path]
    zipped(tmp_path / "a.zip", {"1.png": png(1)})
    api(admin).post("/api/v1/imports/", {"folder": "a.zip"})
    zipped(tmp_path / "a.zip", {"1.png": png(1), "Zebulon/labels.csv": "1.png,Marigold,x"})
    job = runner.run_now(Import.objects.get().job)
    assert (job.state, names_in(job.error)) == ("failed", [])
    assert names_in(Import.objects.get().preview["problem"]) == ["zebulon", "marigold"]

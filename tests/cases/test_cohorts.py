import csv
import io
import json
import re
from datetime import datetime, timedelta
from zipfile import ZipFile

import numpy as np
import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone
from PIL import Image as Picture
from playwright.sync_api import expect

from features.imaging.depth import read_deep
from features.imaging.lossless import read_as_png
from retrieval.accounts.models import AuditEntry, User
from retrieval.accounts.roles import Role
from retrieval.archive import files
from retrieval.archive.decoding import from_original
from retrieval.archive.deletion import erase_images
from retrieval.archive.findings import Statement, box, set_findings, statements_of
from retrieval.archive.images import set_held
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection, Image
from retrieval.cases import jobs
from retrieval.cases.cohorts import storage
from retrieval.cases.cohorts.manifest import ManifestRow, deidentified
from retrieval.cases.cohorts.services import start
from retrieval.cases.models import Cohort, cohort_folder
from retrieval.jobs.runner import resume, run_now
from retrieval.operations.backup.archive import stored_names
from retrieval.search.models import TeachingSet
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import add_file, fill
from tests.browser import log_in
from tests.features.imaging.files import GREY, dicom, pixels
from tests.ingest.archives import folder_of, png

API = "/api/v1/cohorts/"
TABLE = """file,label,patient,patient name,date,sex,finding,remark
quixby_0.png,hand,MRN-550071,Ida Quixby,2021-03-04,F,fracture,=Seen by Dr Plimsoll
quixby_1.png,hand,MRN-550071,Ida Quixby,2021-04-14,F,No Finding,
"""


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("euclidean",))


def irma(*arguments):
    out = io.StringIO()
    call_command(*map(str, arguments), "--json", stdout=out, stderr=io.StringIO())
    return json.loads(out.getvalue())


def deep(seed):
    values = np.random.default_rng(seed).integers(0, 4096, (40, 32), np.uint16)
    values[0, :2] = 0, 4095
    return values


def film(seed, patient, day, time):
    return dicom(
        deep(seed),
        BitsStored=12,
        WindowCenter=2000,
        WindowWidth=3000,
        PatientName="Zebulon^Marmaduke",
        PatientID=patient,
        PatientBirthDate="19570211",
        PatientSex="M",
        InstitutionName="Saint Wombat",
        AccessionNumber="ACC884422",
        StudyInstanceUID=f"1.2.840.99887.{day}",
        SOPInstanceUID=f"1.2.840.99887.5.{seed}",
        StudyDate=day,
        StudyTime=time,
        BodyPartExamined="CHEST",
        ViewPosition="PA",
    )


@pytest.fixture
def archive(db, tmp_path):
    """Three patients' six images by file name, of which one is masked and one is outlined."""
    source = {
        "Zebulon_19570211/a.dcm": film(0, "PID-770123", "20200105", "080910"),
        "Zebulon_19570211/b.dcm": film(1, "PID-770123", "20200105", "080910"),
        "Zebulon_19570211/c.dcm": film(2, "PID-770123", "20200301", "231500"),
        "Zebulon_19570211/d.dcm": film(3, "PID-770999", "20200611", "101112"),
        "quixby_0.png": png(0),
        "quixby_1.png": png(1),
        "labels.csv": TABLE,
    }
    irma("import_archive", folder_of(tmp_path / "source", source), "--note-column=remark")
    images = {image.name: image for image in Image.objects.all()}
    home = Collection.objects.get()
    nodule = Statement("nodule", True, outlines=[box(0.25, 0.1, 0.75, 0.6), box(0, 0, 0.02, 0.02)])
    findings = {
        images["a.dcm"].pk: [nodule, Statement("=1+1", False)],
        images["b.dcm"].pk: [Statement("effusion", True, "predicted")],
        images["c.dcm"].pk: [Statement("rib", True, outlines=[[(0.1, 0.1), (0.9, 0.2), (1, 1)]])],
    }
    set_findings(home, findings, None, "")
    labels = {
        images["b.dcm"].pk: [Given("skull", "predicted")],
        images["d.dcm"].pk: [Given("@sum(a1)", "confirmed"), Given("knee")],
    }
    set_labels(home, labels, None)
    set_masks(images["c.dcm"], [[0.5, 0.5, 1, 1]])
    return images


@pytest.fixture
def three(empty):
    return [add_file(empty, png(seed), ["hand"]) for seed in range(3)]


def export(tmp_path, *arguments):
    irma("export_cohort", tmp_path / "cohort.zip", *arguments)
    return ZipFile(io.BytesIO((tmp_path / "cohort.zip").read_bytes()))


def rows(cohort):
    return list(csv.DictReader(io.StringIO(cohort.read("manifest.csv").decode("utf-8-sig"))))


def exported(api, user, images):
    answer = api(user).post(API, {"images": [image.pk for image in images]}, format="json")
    assert answer.status_code == 202, answer.json()
    cohort = Cohort.objects.get(pk=answer.json()["id"])
    run_now(cohort.job)
    return cohort


def test_nothing_that_names_a_patient_is_in_an_export(archive, tmp_path):
    cohort = export(tmp_path)
    texts = [name for name in cohort.namelist() if not name.endswith(".png")]
    text = " ".join([*cohort.namelist(), *(cohort.read(name).decode() for name in texts)]).lower()
    secrets = [
        "zebulon",
        "marmaduke",
        "quixby",
        "plimsoll",
        "wombat",
        "770123",
        "770999",
        "550071",
        "884422",
        "99887",
        "1957",
        "hash:",
        "2020-01-05",
        "2020-03-01",
        "2020-06-11",
        "2021-03-04",
        "2021-04-14",
        "20200105",
        ".dcm",
        "skull",
        "effusion",
    ]
    for image in archive.values():
        secrets += [image.patient, image.patient_number, image.study, image.checksum, image.digest]
    assert [secret for secret in secrets if secret and secret in text] == []
    assert "can identify its patient" in text
    assert len(rows(cohort)) == 6
    for row in rows(cohort):
        data, chunks = cohort.read(row["file"])[8:], set()
        while data:
            chunks.add(data[4:8])
            data = data[12 + int.from_bytes(data[:4]) :]
        assert chunks == {b"IHDR", b"IDAT", b"IEND"}
        assert not any(cell.startswith(("=", "@")) for cell in row.values())
    assert {member.date_time[0] for member in cohort.infolist()} == {1980}

    second = rows(export(tmp_path, "--notes"))
    assert "'=Seen by Dr Plimsoll" in [row["notes"] for row in second]
    for column in "file", "patient", "study":
        assert {r[column] for r in second} & {r[column] for r in rows(cohort)} <= {""}
    assert not list(cohort_folder().iterdir())


def test_intervals_pixels_and_outlines_are_true(archive, tmp_path):
    cohort = export(tmp_path, "--sex=male")
    a, c = (next(r for r in rows(cohort) if r["findings"] == name) for name in ("nodule", "rib"))
    first, last = (datetime.fromisoformat(f"{r['study_date']} {r['study_time']}") for r in (a, c))
    assert last - first == datetime(2020, 3, 1, 23, 15) - datetime(2020, 1, 5, 8, 9, 10)
    assert (last.date() - first.date()).days == 56
    assert a["patient"] == c["patient"]
    assert len({row["study"] for row in rows(cohort)}) == 3

    masked = deep(2)
    masked[20:, 16:] = 0
    for row, values in (a, deep(0)), (c, masked):
        assert np.array_equal(Picture.open(cohort.open(row["file"])), values)

    coco = json.loads(cohort.read("cohort-outlines.json"))
    shape = next(each for each in coco["annotations"] if each["bbox"] == [8, 4, 16, 20])
    assert shape["area"] == 320
    assert {"id": shape["category_id"], "name": "nodule"} in coco["categories"]
    assert {i["id"]: i["file_name"] for i in coco["images"]}[shape["image_id"]] == a["file"]


def described(name):
    """By pixels, what is known of each image, and which pictures are its patient's."""
    images = list(Image.objects.filter(collection__name=name))
    picture = {image.pk: from_original(image, read_deep).values.tobytes() for image in images}
    labels, findings = labels_of(picture), statements_of(picture)
    return {
        picture[image.pk]: (
            sorted(label[:2] for label in labels[image.pk] if label.source != "predicted"),
            [each for each in findings[image.pk] if each.source != "predicted"],
            [image.metadata.get(key) for key in ("view", "sex", "age_band", "laterality")],
            [key in image.metadata for key in ("study_date", "study_time")],
            image.notes,
            {picture[other.pk] for other in images if other.patient == image.patient},
            {picture[other.pk] for other in images if other.study == image.study},
        )
        for image in images
    }


def test_an_export_is_imported_whole(archive, tmp_path):
    splits = sorted(row["split"] for row in rows(export(tmp_path, "--notes", "--test-percent=40")))
    irma("import_archive", tmp_path / "cohort.zip", "--collection=again")
    assert described("again") == described("default")
    assert sorted(Collection.objects.get(name="again").images.values_list("split")) == [
        (split,) for split in splits
    ]
    assert set(splits) == {"train", "test"}


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 60, "WindowWidth": 100}])
@pytest.mark.parametrize("shown", ["MONOCHROME1", "MONOCHROME2"])
def test_a_file_of_8_bits_loses_no_level(window, shown):
    data = dicom(GREY // 2, PhotometricInterpretation=shown, **window)
    values = np.asarray(Picture.open(io.BytesIO(written := read_as_png(data))))
    assert len(np.unique(values)) == 128
    assert np.corrcoef(values.ravel(), pixels(data).ravel())[0, 1] > 0.95
    assert window or np.array_equal(pixels(written), pixels(data))


def test_a_picture_under_a_wide_window_reads_back_as_it_was_written():
    data = dicom(deep(0) // 2 + 700, BitsStored=12, WindowCenter=2048, WindowWidth=4096)
    written = read_as_png(data)
    assert np.array_equal(Picture.open(io.BytesIO(written)), deep(0) // 2)
    assert np.array_equal(read_deep(written).values, deep(0) // 2)


def test_a_split_keeps_patients_and_studies_together_and_meets_its_shares():
    entries = []
    for number in range(600):
        patient = f"p{number // 3}" if number % 3 and number < 450 else ""
        image = Image(patient=patient, study=f"s{number // 3}", digest=str(number))
        cells = dict.fromkeys(["notes", "study_date", "study_time", "findings"], "")
        entries.append(ManifestRow(image, cells | {"labels": "rare" if number < 30 else "chest"}))
    deidentified(entries, False, {"train": 70, "development": 10, "test": 20})
    assert len({(entry.image.study, entry.cells["split"]) for entry in entries}) == 200
    splits = [entry.cells["split"] for entry in entries]
    assert [splits.count(name) for name in ("train", "development", "test")] == [420, 60, 120]
    assert set(splits[:30]) == {"train", "development", "test"}


def test_the_command_refuses_bad_input_and_loses_nothing(three, tmp_path):
    (tmp_path / "other.zip").write_text("mine")
    for arguments, message in [
        (["hand"], "Name the file first"),
        ([tmp_path / "other.zip"], "is not a cohort"),
        ([tmp_path / "no" / "a.zip"], "could not be written"),
        ([tmp_path / "a.zip", "skull"], "no image to export"),
        ([tmp_path / "a.zip", "--test-percent=60", "--development-percent=60"], "more than 100"),
    ]:
        with pytest.raises(CommandError, match=message):
            irma("export_cohort", *arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_unreadable_original_is_named_and_left_out(three, tmp_path, data_folder):
    (data_folder / "files" / files.original_name(three[1].checksum)).unlink()
    with pytest.raises(CommandError, match=f"cannot be read: {three[1].pk}"):
        export(tmp_path)
    assert len(rows(ZipFile(io.BytesIO((tmp_path / "cohort.zip").read_bytes())))) == 2


def test_who_may_export_and_download(three, empty, api, as_user, admin, developer, radiologist):
    colleague = User.objects.create_user("colleague", None, Role.DEVELOPER)
    cohort = exported(api, developer, three)
    entry = AuditEntry.objects.get(action="export")
    assert (entry.username, entry.details["images"]) == ("developer", [i.pk for i in three])

    def statuses(user):
        page = as_user(user).get(f"/cohorts/{cohort.pk}.zip")
        call = api(user).get(f"{API}{cohort.pk}/file/")
        return {(answer.getvalue(), answer.status_code)[1] for answer in (page, call)}

    users = developer, admin, colleague, radiologist
    assert list(map(statuses, users)) == [{200}, {200}, {404}, {403}]
    assert AuditEntry.objects.filter(action="export").count() == 5
    assert api(colleague).get(API).json()["results"] == []
    assert api(colleague).delete(f"{API}{cohort.pk}/").status_code == 404

    Collection.objects.update(open=False)
    assert statuses(developer) == {404}
    assert api(developer).post(API, {"images": [three[0].pk]}, format="json").status_code == 404
    group = Group.objects.create(name="ward")
    empty.groups.add(group)
    developer.groups.add(group)
    assert statuses(developer) == {200}
    assert api(developer).delete(f"{API}{cohort.pk}/").status_code == 204
    assert not cohort.path.exists()


def test_a_set_and_all_hits_give_only_open_images(three, api, admin, developer):
    closed = Collection.objects.create(name="closed", open=False)
    chosen = TeachingSet.objects.create(owner=admin, name="Hands", shared=True)
    chosen.images.set([*three, add_file(closed, png(9))])
    set_held(three[0], True)
    hits = api(developer).get("/api/v1/find/?match=hand").json()["fingerprint"]
    for user, given, count in [
        (developer, {"set": chosen.pk}, 2),
        (admin, {"set": chosen.pk}, 3),
        (developer, {"all": hits, "match": "hand"}, 2),
    ]:
        made = api(user).post(API, given, format="json").json()
        assert api(user).get(f"{API}{made['id']}/file/").status_code == 409
        run_now(Cohort.objects.get(pk=made["id"]).job)
        address = api(user).get(f"{API}{made['id']}/").json()["file"]
        assert len(rows(ZipFile(io.BytesIO(api(user).get(address).getvalue())))) == count
    for given in {}, {"images": [three[0].pk]}, {"set": chosen.pk, "test_percent": 101}:
        assert api(admin).post(API, given, format="json").status_code == 400


def test_a_set_that_has_grown_since_its_count_was_shown_asks_first(three, as_user, developer):
    chosen, client = TeachingSet.objects.create(owner=developer, name="Hands"), as_user(developer)
    chosen.images.set(three[:1])
    form = {"set": chosen.pk}
    form |= {"start": "", "seen": client.post(reverse("cohort-new"), form).context["seen"]}
    chosen.images.set(three)
    asked = client.post(reverse("cohort-new"), form)
    assert ("The set has changed" in asked.text, Cohort.objects.count()) == (True, 0)
    assert "Export 3 images" in asked.text
    client.post(reverse("cohort-new"), form | {"seen": asked.context["seen"]})
    assert Cohort.objects.count() == 1


CHANGES = {
    "deleted": lambda image: erase_images(Image.objects.filter(pk=image.pk), None),
    "held": lambda image: set_held(image, True),
    "masked": lambda image: set_masks(image, [[0, 0, 0.5, 0.5]]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_zip_goes_with_any_of_its_images(change, three, empty, api, as_user, developer):
    cohort, other = exported(api, developer, three[:2]), exported(api, developer, three[1:])
    set_labels(empty, {three[0].pk: [Given("foot")]}, None)
    assert cohort.path.exists()
    CHANGES[change](three[0])
    assert list(cohort_folder().iterdir()) == [other.path]
    assert api(developer).get(f"{API}{cohort.pk}/file/").status_code == 409
    assert "Withdrawn" in as_user(developer).get("/cohorts/").text


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_while_it_is_written_stops_it(change, three, monkeypatch):
    cohort, coco = start([image.pk for image in three], {}, None), jobs.coco
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "coco", lambda entries: (CHANGES[change](three[0]), coco(entries))[1])
        assert "while it was being written" in run_now(cohort.job).error
    assert not list(cohort_folder().iterdir())
    assert run_now(resume(cohort.job)).result["images"] == (3 if change == "masked" else 2)
    assert Cohort.objects.get().size


def test_a_zip_is_in_no_backup_and_expires(three, api, developer):
    backed_up = set(stored_names())
    old, new = exported(api, developer, three), exported(api, developer, three)
    assert set(stored_names()) == backed_up
    (cohort_folder() / "stray.zip").touch()
    Cohort.objects.filter(pk=old.pk).update(created=timezone.now() - timedelta(days=7))
    assert api(developer).get(f"{API}{old.pk}/file/").status_code == 404
    storage.delete_expired()
    assert list(cohort_folder().iterdir()) == [new.path]


def test_export_in_a_browser(page, live_server, empty, developer, monkeypatch):
    monkeypatch.setattr("retrieval.cases.views.PAGE", 3)
    images = fill(empty, regions=["chest", "skull"])
    log_in(page, live_server.url, developer)
    page.goto(f"{live_server.url}/archive/?match=chest")
    page.get_by_label("All 4 hits").check()
    page.get_by_role("button", name="Export").click()
    expect(page.get_by_role("heading")).to_have_text("Export 4 images")
    page.get_by_label("Test split").fill("50")
    page.get_by_label("Development split").fill("60")
    page.get_by_role("button", name="Export").click()
    expect(page.get_by_role("alert")).to_contain_text("more than 100")
    page.get_by_label("Development split").fill("")
    page.get_by_role("button", name="Export").click()
    expect(page.locator(".job")).to_contain_text("Exporting 4 images")
    run_now(Cohort.objects.get().job)
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile("Download")).click()
    with ZipFile(download.value.path()) as cohort:
        assert sorted(row["split"] for row in rows(cohort)) == ["test", "test", "train", "train"]

    chosen = TeachingSet.objects.create(owner=developer, name="Two")
    chosen.images.set(images[3:5])
    page.goto(live_server.url + chosen.get_absolute_url())
    page.locator("#export-tool summary").click()
    page.get_by_role("button", name="ZIP of the pictures").click()
    expect(page.get_by_role("heading")).to_have_text("Export 2 images")
    page.get_by_role("button", name="Export").click()
    expect(page.locator(".job")).to_contain_text("Exporting 2 images")

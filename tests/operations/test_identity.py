"""Who a patient is and what one image is, for imports, a PACS and deletions alike."""

import io
import json

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from features.imaging import read_radiograph
from features.phantoms import phantom
from retrieval.accounts.models import AuditEntry
from retrieval.archive import deletion, deletion_log, files
from retrieval.archive.identity import pseudonym
from retrieval.archive.images import purge_deleted, set_held
from retrieval.archive.models import Image, Reading
from retrieval.ingest import jobs
from retrieval.ingest.models import Import
from retrieval.ingest.undo import undo
from retrieval.jobs import runner
from retrieval.operations.backup.restore import redo_deletions
from retrieval.operations.verification import verify
from retrieval.pacs.configuration import Receiver
from retrieval.pacs.inlet import Delivery, Inlet
from retrieval.pipeline import redraw
from retrieval.search.viewer.masks import set_masks
from tests.features.imaging.files import dicom, item
from tests.ingest.archives import folder_of, png
from tests.jobs.resting import check_rest
from tests.operations.contents import finish_jobs, tables

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("euclidean",))


def command(*arguments):
    call_command(*map(str, arguments), "--json", stdout=(out := io.StringIO()))
    return json.loads(out.getvalue())


@pytest.fixture
def bring(tmp_path_factory):
    def run(contents, collection="default", *flags):
        source = folder_of(tmp_path_factory.mktemp("source"), contents)
        try:
            return command("import_archive", source, "--collection", collection, *flags)
        except SystemExit:  # Some file failed.
            return None

    return run


def film(seed, patient="P-7", **header):
    region = ["chest", "skull", "spine", "abdomen"][seed % 4]
    stored = phantom(region, seed, side=96).pixels.astype(np.uint16) * 16
    uids = {"StudyInstanceUID": f"1.2.{seed}", "SOPInstanceUID": f"1.3.{seed}"}
    return dicom(stored, **uids | {"PatientID": patient} | header)


def table(seed, patient="1"):
    return {f"{seed}.png": png(seed), "labels.csv": f"image,label,patient\n{seed},chest,{patient}"}


def send(*contents):
    inlet = Inlet(Receiver(key="receiver", callers=["PACS@127.0.0.1"]))
    batches = inlet.take(Delivery.of(data) for data in contents)
    return [each.entry for batch in batches for each in batch]


def ids():
    return sorted(Image.objects.values_list("pk", flat=True))


def originals(folder):
    return {path.read_bytes() for path in folder.glob("files/originals/*/*")}


def test_tables_ids_hold_within_their_collection(bring):
    bring(table(1), "first")
    bring(table(2), "second")
    bring({"a.dcm": film(3, "1")}, "ward")
    first, *strangers = ids()
    result = command("delete_patient", "--image", first)
    assert (result["images"], ids()) == ([first], strangers)
    assert [(each["issuer"], each["collections"]) for each in result["others"]] == [
        (None, ["second"]),
        ("", ["ward"]),
    ]
    assert send(film(4, "1"))[0].outcome == "imported"


def test_a_copy_that_goes_with_the_patient_is_not_said_to_remain(bring):
    bring(table(1), "first")
    bring(table(1), "copied")
    bring(table(1), "mixed")
    bring(table(2), "mixed")
    *copies, stranger = ids()
    result = command("delete_patient", "--image", copies[0])
    assert (result["images"], ids()) == (copies, [stranger])
    assert [each["images"] for each in result["others"]] == [[stranger]]


def test_tables_with_a_named_issuer_share_their_patients(bring):
    bring(table(1), "first", "--issuer", "north")
    bring(table(2), "second", "--issuer", "north")
    bring({"a.dcm": film(3, "1", IssuerOfPatientID="north")}, "ward")
    assert len(command("delete_patient", "1")["images"]) == 3


@pytest.mark.parametrize("table_first", [True, False])
def test_tables_id_meets_its_collections_dicom_id_while_that_is_there(bring, table_first):
    parts = [table(1), {"a.dcm": film(3, "1", IssuerOfPatientID="north")}]
    for part in parts if table_first else parts[::-1]:
        bring(part)
    assert set(Image.objects.values_list("patient", flat=True)) == {pseudonym("north|1")}
    runner.run_now(undo(Import.objects.get(entries__path="a.dcm")))
    assert Image.objects.get().patient not in ("", pseudonym("north|1"), pseudonym("|1"))


def test_tables_id_joins_neither_of_two_issuers(bring):
    bring({"a": film(1, "1", IssuerOfPatientID="north"), "b": film(2, "1")})
    bring(table(3))
    assert len(set(Image.objects.values_list("patient"))) == 3


def test_id_under_several_issuers_lists_them_and_deletes_nobody(bring, admin, api, as_user):
    bring({"a": film(1), "b": film(2, IssuerOfPatientID="north"), "c": film(3, "P-8")})
    plain, northern, other = ids()
    with pytest.raises(CommandError, match=r"(?s)Nothing was deleted.*no issuer.*issuer north"):
        command("delete_patient", "P-7")
    refused = api(admin).post("/api/v1/patients/delete/", {"patient_id": "P-7"})
    assert refused.status_code == 409
    assert [each["issuer"] for each in refused.json()["patients"]] == ["", "north"]
    browser = as_user(admin)
    assert "issuer north" in browser.post("/status/patients/", {"patient_id": "P-7"}).text
    assert ids() == [plain, northern, other]

    page = browser.post(f"/archive/{plain}/patient/delete/", follow=True)
    assert "Another patient with this id remains (issuer north" in page.text
    assert command("delete_patient", "P-7") == {"images": [northern]}


def test_all_issuers_go_on_request(bring):
    bring({"a": film(1), "b": film(2, IssuerOfPatientID="north"), "c": film(3, "P-8")})
    assert len(command("delete_patient", "P-7", "--all-issuers")["images"]) == 2
    assert Image.objects.get().name == "c"


def test_copy_under_another_patients_name_stays_and_is_named(bring):
    bring({"a": film(1)})
    bring({"a": film(1, "P-8")}, "teaching")
    own, copy = ids()
    assert command("delete_patient", "P-7") == {"images": [own], "copies": [copy]}


def test_one_instance_is_one_image_whatever_its_window(bring):
    wide, narrow = (film(1, WindowCenter=2000, WindowWidth=width) for width in (4000, 2400))
    assert read_radiograph(wide).digest != read_radiograph(narrow).digest
    result = bring({"a": wide, "b": narrow})
    assert (result["imported"], result["duplicates"]) == (1, 1)
    assert bring({"b": narrow})["imported"] == 0


def test_other_picture_with_the_same_uids_is_not_lost(bring):
    repeated = film(2, StudyInstanceUID="1.2.1", SOPInstanceUID="1.3.1")
    result = bring({"a": film(1), "b": repeated})
    assert (result["imported"], result["repeated_uids"]) == (2, 1)
    command("delete_images", ids()[0])
    assert Image.objects.get().name == "b"


def test_lossy_copy_goes_with_its_image(bring, admin, as_user):
    purpose = [item(CodeValue="121320")]
    source = item(ReferencedSOPInstanceUID="1.3.1", PurposeOfReferenceCodeSequence=purpose)
    window = {"WindowCenter": 2000, "WindowWidth": 2400}
    copy = film(1, SOPInstanceUID="1.4", SourceImageSequence=[source], **window)
    bring({"a": film(1), "b": copy, "c": film(2)})
    first, second, _ = ids()
    page = as_user(admin).get(Image.objects.get(pk=first).get_absolute_url()).text
    assert f"findings? Copies go with it: image {second}." in page
    assert command("delete_images", first)["images"] == [first, second]


def test_resent_instance_corrects_its_patient_everywhere(bring, data_folder):
    wrong, right = film(1, BodyPartExamined="HAND"), film(1, "P-8", BodyPartExamined="SKULL")
    send(wrong)
    bring({"a": wrong}, "teaching")
    before = ids()
    assert "corrected" in send(right)[0].note
    assert ids() == before
    assert set(Image.objects.values_list("patient", "labels__category__text")) == {
        (pseudonym("|P-8"), "skull")
    }
    assert originals(data_folder) == {right}
    assert AuditEntry.objects.get(action="correct patient").details == {"images": before}
    with pytest.raises(CommandError, match="No image has"):
        command("delete_patient", "P-7")
    assert verify() == []


def test_correction_with_another_window_is_drawn_again():
    send(film(1))
    send(right := film(1, "P-8", WindowCenter=2000, WindowWidth=2400))
    runner.run_now(redraw.submit_due())
    assert Image.objects.get().digest == read_radiograph(right).digest


@pytest.mark.parametrize("patient", ["", "ANONYMOUS", "P-7"])
def test_resend_that_says_less_corrects_nothing(patient, data_folder):
    send(first := film(1, IssuerOfPatientID="north"))
    assert send(film(1, patient))[0].note == "It has no label."
    assert (Image.objects.get().patient, originals(data_folder)) == (
        pseudonym("north|P-7"),
        {first},
    )


def test_import_reports_another_patient_and_keeps_the_stored_one(bring):
    bring({"a": film(1)})
    assert bring({"a": film(1, "P-8")})["patient_conflicts"] == 1
    assert Image.objects.get().patient == pseudonym("|P-7")


def test_image_that_turns_out_to_be_a_deleted_patients_is_held():
    send(film(1), film(2, "P-8"))
    command("delete_patient", "P-8")
    assert "now held" in send(film(1, "P-8"))[0].note
    assert Image.objects.get().held


def test_replaced_file_that_is_sent_again_changes_nothing(data_folder):
    send(wrong := film(1), film(2))
    send(right := film(1, "P-8"))
    assert "disagrees" in send(wrong)[0].note
    command("delete_patient", "P-7")
    assert send(wrong)[0].outcome == "skipped"
    assert list(Image.objects.values_list("patient", "held")) == [(pseudonym("|P-8"), False)]
    assert originals(data_folder) == {right}


def test_correction_may_move_an_instance_to_another_study():
    send(film(1))
    assert "disagrees" in send(film(1, "P-9", SOPInstanceUID="1.9"))[0].note
    assert "corrected" in send(film(1, "P-8", StudyInstanceUID="1.8"))[0].note
    assert Image.objects.get().patient == pseudonym("|P-8")


def test_lossy_copy_of_a_masked_image_is_held():
    send(film(1))
    set_masks(Image.objects.get(), [[0, 0, 0.2, 0.2]])
    purpose = [item(CodeValue="121320")]
    source = item(ReferencedSOPInstanceUID="1.3.1", PurposeOfReferenceCodeSequence=purpose)
    window = {"WindowCenter": 2000, "WindowWidth": 2400}
    assert send(film(1, SOPInstanceUID="1.4", SourceImageSequence=[source], **window))[0].image.held


def as_released():
    Image.objects.update(reading=Reading.UNIDENTIFIED, instance="", patient_number="")


def test_pacs_corrects_an_image_whose_header_is_not_read_yet():
    send(film(1))
    as_released()
    send(film(1, "P-8", WindowCenter=2000, WindowWidth=2400))
    assert Image.objects.get().patient == pseudonym("|P-8")


def test_the_chore_lets_a_cancelled_reading_rest():
    send(film(1))
    as_released()
    check_rest(redraw.submit_due)


def test_original_that_was_away_during_the_upgrade_is_read_later(data_folder):
    send(film(1, IssuerOfPatientID="north"))
    as_released()
    away = (data_folder / "files/originals").rename(data_folder / "away")
    runner.run_now(redraw.submit_due())
    assert redraw.submit_due() is None
    away.rename(data_folder / "files/originals")
    assert len(command("delete_patient", "P-7")["images"]) == 1


@pytest.mark.parametrize("from_table", [False, True])
def test_resumed_import_brings_no_deleted_patient_back(tmp_path, monkeypatch, from_table):
    who = {"Smith/1": "P-7", "Smith/3": "P-7", "Young/2": "P-8", "Zed/Smith 4": "P-7"}
    contents = {
        path: png(at) if from_table else film(at, patient)
        for at, (path, patient) in enumerate(who.items())
    }
    if from_table:
        rows = (f"{path},chest,{patient}" for path, patient in who.items())
        contents["labels.csv"] = "\n".join(["image,label,patient", *rows])
    source, write = folder_of(tmp_path / "in", contents), jobs.write_batch

    def stop_after_one(record, *arguments):
        if record.entries.filter(found_early=False):
            raise runner.Cancelled
        return write(record, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr("retrieval.ingest.reader.BATCH", {"files": 1, "size": 1})
        patch.setattr(jobs, "write_batch", stop_after_one)
        with pytest.raises(CommandError, match="cancelled"):
            command("import_archive", source)
    command("delete_patient", "P-7")
    result = command("import_archive", source)
    assert (result["imported"], result["skipped"], Image.objects.get().path) == (1, 3, "Young/2")
    assert "Smith" not in str(tables())

    assert command("import_archive", source)["imported"] == 3


def test_killed_deletion_hides_at_once_and_finishes_by_itself(
    bring, monkeypatch, admin, api, data_folder
):
    bring({"a": film(1), "b": film(2), "c": (other := film(3, "P-8"))})
    first, _, kept = ids()
    monkeypatch.setattr(deletion, "purge_deleted", lambda ids: None)
    deletion.erase_patients([pseudonym("|P-7")], None)
    client = api(admin)
    assert client.get(f"/api/v1/images/{first}/").status_code == 404
    assert [each["id"] for each in client.get("/api/v1/images/").json()["results"]] == [kept]
    assert len(originals(data_folder)) == 3

    purge_deleted()
    assert (Image.with_deleted.count(), originals(data_folder)) == (1, {other})


def test_verifying_finishes_a_killed_deletion_and_keeps_no_original(
    bring, monkeypatch, data_folder
):
    bring({"a": film(1), "c": film(3, "P-8")})
    monkeypatch.setattr(deletion, "purge_deleted", lambda ids: None)
    deletion.erase_patients([pseudonym("|P-7")], None)
    verify()
    assert (len(originals(data_folder)), list(data_folder.glob("files/lost/*"))) == (1, [])


@pytest.mark.parametrize("pattern", ["{}/{}.dcm", "all/{}_{}.dcm", "{}/study/{}"])
def test_damaged_files_name_goes_with_its_patient(bring, pattern):
    contents = {}
    for seed, (name, patient) in enumerate([("Smith John", "P-7"), ("Smith Mary", "P-8")]):
        contents[pattern.format(name, 1)] = film(seed, patient)
        contents[pattern.format(name, 2)] = film(seed + 2, patient)[:-900]
        contents[pattern.format(name, 3)] = film(seed + 4, patient, Modality="CT")
    bring(contents)
    command("delete_patient", "P-7")
    assert "John" not in str(tables())
    assert Import.objects.get().entries.filter(path__contains="Mary").count() == 3


def test_source_that_is_named_after_its_only_patient_loses_its_name(tmp_path, admin, as_user):
    command("import_archive", folder_of(tmp_path / "Quillfeather", {"1": film(1)}))
    command("delete_patient", "P-7")
    assert "Quillfeather" not in str(tables())
    assert as_user(admin).get(Import.objects.get().get_absolute_url()).status_code == 200


def test_log_repeats_masks_holds_and_corrections(data_folder):
    send(film(1), film(2), film(3), film(4))
    masked, held, corrected, gone = Image.objects.order_by("pk")
    backed_up = list(Image.objects.values("id", "held", "patient", "patient_number"))
    log, box = data_folder / "deletions.log", [[0, 0, 0.5, 0.5]]
    set_masks(masked, box)
    set_held(held, True)
    send(film(3, "P-8"))
    later = log.rename(data_folder / "later.log")
    set_masks(masked, [])
    for row in backed_up:
        Image.objects.filter(pk=row["id"]).update(**row)
    log.unlink()

    assert redo_deletions(later) == ([], 0)
    state = {row[0]: row[1:] for row in Image.objects.values_list("pk", "masks", "held", "patient")}
    assert state == {
        masked.pk: (box, False, pseudonym("|P-7")),
        held.pk: ([], True, pseudonym("|P-7")),
        corrected.pk: ([], False, pseudonym("|P-8")),
        gone.pk: ([], False, pseudonym("|P-7")),
    }


def test_released_archive_gets_its_identities_and_pictures(upgraded):
    named = upgraded.images
    before = {image.pk: image for image in Image.objects.all()}
    labels = set(Image.objects.values_list("pk", "labels__category"))
    runner.run_now(redraw.submit_due())
    after = Image.objects.in_bulk()
    assert set(Image.objects.values_list("pk", "labels__category")) == labels
    assert {image.reading for image in after.values()} == {Reading.CURRENT}
    assert [pk for pk in before if before[pk].digest != after[pk].digest] == [named["white.dcm"]]
    white = after[named["white.dcm"]]
    data = files.read(files.original_name(white.checksum))
    assert deletion_log.places_of(before[white.pk]) < deletion_log.places_of(white)
    assert white.masks == before[white.pk].masks
    assert white.digest == read_radiograph(data, masks=white.masks).digest
    assert (read_radiograph(data).pixels > 250).mean() < 0.1

    def patient(name):
        return after[named[name]].patient

    assert patient("chest-0.png") == patient("chest-2.png") != patient("chest-6.png")
    assert patient("header.dcm") == pseudonym("|2")
    assert Image.objects.filter(patient=pseudonym("|2")).count() == 2
    for record in list(Import.objects.filter(stage="done")):
        again = ["import_archive", record.options.source, "--collection", record.collection]
        result = command(*again)
        # Only the images that were deleted come back, as this import is made on purpose.
        assert result["imported"] == (3 if record.options.source.endswith("films") else 0)
    twins = [named["window-wide.dcm"], named["window-narrow.dcm"]]
    assert command("delete_images", twins[0])["images"] == sorted(twins)
    finish_jobs()
    assert verify() == []


def test_patient_of_a_released_archive_is_found_before_the_job_has_run(upgraded):
    with pytest.raises(CommandError, match=r"(?s)3 patients.*issuer NORTH"):
        command("delete_patient", "P-7")
    stranger = upgraded.images["chest-6.png"]
    command("delete_patient", "--image", upgraded.images["chest-0.png"])
    assert stranger in ids()

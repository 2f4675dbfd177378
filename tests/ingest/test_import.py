import os

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command

from features.imaging.pool import DecoderPool
from retrieval.archive import files
from retrieval.archive.categories import code_table
from retrieval.archive.models import Category, Collection, Image, Label
from retrieval.ingest.models import Import
from retrieval.pipeline.intake import Intake
from tests.features.imaging.files import saved
from tests.ingest.archives import dcm, folder_of, grey, png, stored, tarred, zipped

LABELLED = {
    "set/images/007.png": png(1),
    "set/images/b.png": png(2),
    "set/images/c.png": png(3),
    "set/labels.csv": b"image;label\n7.0;Chest\nb;chest |1123127500000\nmissing;hand\n",
    "set/README.txt": b"about",
    "__MACOSX/set/._b.png": b"fork",
}


@pytest.mark.parametrize("pack", [folder_of, zipped, lambda *given: tarred(*given, "w:gz")])
def test_a_folder_zip_or_tar_comes_with_its_label_file(run_import, tmp_path, pack):
    result = run_import(pack(tmp_path / "source", LABELLED))
    counts = [result[name] for name in ("imported", "duplicates", "unlabelled", "unmatched_labels")]
    assert (counts, result["failed"], result["ignored"]) == ([3, 0, 1, 1], [], 0)
    assert stored() == {"007.png": ["Chest"], "b.png": ["1123-127-500-000", "Chest"], "c.png": []}
    assert files.read(files.original_name(Image.objects.first().checksum)) == png(1)
    assert Collection.objects.get().preparations.get().size == 3


def test_bad_files_fail_alone_and_set_the_exit_status(run_import, tmp_path):
    bad = {"cut.png": png(2)[:200], "empty.dcm": b"", "inner.zip": b"PK", "text.png": b"hello"}
    source = folder_of(tmp_path, {"a.png": png(1), "ct": dcm(3, Modality="CT"), **bad})
    result = run_import(source)
    assert (result["imported"], result["skipped"]) == (1, 1)
    assert {failure["name"] for failure in result["failed"] if failure["reason"]} == set(bad)
    with pytest.raises(SystemExit, match="1"):
        call_command("import_archive", source)


def test_class_folders_label_pictures_and_headers_label_dicom(run_import):
    chest = dcm(3, BodyPartExamined="CHEST", ViewPosition="PA")
    run_import(
        {"w/chest/pa/a": png(1), "w/hand/b.png": png(2), "w/knee/c": chest, "w/hip/d": dcm(4)}
    )
    assert stored() == {"a": ["chest/pa"], "b.png": ["hand"], "c": ["chest/pa"], "d": []}
    assert Label.objects.get(image__path="w/knee/c").source == "dicom"
    assert Category.objects.get(key="chest/pa").parent.text == "chest"


def test_ids_find_files_in_inner_archives_even_if_one_has_been_unpacked(run_import, tmp_path):
    inner = {"a": {"1.png": png(1)}, "b": {"1.png": png(2), "2.png": png(3)}}
    files = {f"{name}.zip": zipped(tmp_path / name, inner[name]).read_bytes() for name in inner}
    files |= {"b/2.png": png(3), "1.png": png(4), "labels.csv": "a/1,hand\nb/1,hip\n2,knee"}
    result = run_import(files)
    assert (result["imported"], result["ignored"], result["unmatched_labels"]) == (4, 1, 0)
    labels = dict(Label.objects.values_list("image__path", "category__text"))
    assert labels == {"a.zip/1.png": "hand", "b.zip/1.png": "hip", "b/2.png": "knee"}


def test_a_file_of_patients_leaves_the_labels_to_folders_and_headers(run_import):
    files = {"hand/1.png": png(1), "hip/2.png": png(2), "3": dcm(3, BodyPartExamined="KNEE")}
    result = run_import(files | {"labels.csv": "id,patient\n1,17\n3,18"})
    assert stored() == {"1.png": ["hand"], "2.png": ["hip"], "3": ["knee"]}
    assert (result["label_source"], Image.objects.exclude(patient="").count()) == ("folders", 2)


def test_an_image_is_told_by_content_even_if_named_like_a_document(run_import):
    result = run_import({"a.txt": png(1), "b.log": dcm(2), "c.pdf": b"%PDF", "d.csv": "BMI,age"})
    assert (sorted(stored()), result["ignored"], result["failed"]) == (["a.txt", "b.log"], 2, [])


def test_dicom_folders_are_labels_on_request(run_import):
    run_import({"knee/a": dcm(1, BodyPartExamined="LEG"), "hip/b": dcm(2)}, "--folder-labels")
    assert stored() == {"a": ["knee"], "b": ["hip"]}


def test_a_name_in_two_folders_is_reported_and_not_guessed(run_import):
    result = run_import({"a/1.png": png(1), "b/1.png": png(2), "labels.csv": "1,chest\n"})
    assert (result["unmatched_labels"], result["unlabelled"], Label.objects.count()) == (1, 2, 0)
    assert "a/1.png and b/1.png" in Import.objects.get().entries.get(outcome="unmatched").note


def test_an_exact_id_keeps_a_looser_one_off_its_file(run_import):
    result = run_import({"007.png": png(1), "labels.csv": "007,chest\n7,hand\n"})
    assert (stored(), result["unmatched_labels"]) == ({"007.png": ["chest"]}, 1)


def test_label_files_about_different_images_add_up(run_import):
    images = {"1.png": png(1), "2.png": png(2)}
    run_import(images | {"train.csv": "1,chest", "test.csv": "2,hand", "owners.csv": "1,Jane Doe"})
    assert stored() == {"1.png": ["chest"], "2.png": ["hand"]}


@pytest.mark.parametrize(
    ("tables", "message", "flags"),
    [
        ({"labels.csv": "id,class,label\n1,a,b"}, r"2 \(class\) or 3", ["--label-column", "3"]),
        (
            {"labels.csv": "1,a", "labels2.csv": "1,b"},
            "Both labels.csv",
            ["--labels", "labels2.csv"],
        ),
    ],
)
def test_a_doubt_stops_the_import_until_it_is_settled(run_import, tables, message, flags):
    with pytest.raises(CommandError, match=message):
        run_import({"1.png": png(1), **tables})
    assert (Import.objects.count(), Collection.objects.count()) == (0, 0)
    run_import({"1.png": png(1), **tables}, *flags)
    assert stored() == {"1.png": ["b"]}


def test_a_dry_run_stores_nothing(run_import):
    result = run_import(LABELLED, "--dry-run")
    assert (result["images"], result["unlabelled"], result["unmatched_labels"]) == (3, 1, 1)
    assert result["categories"][0] == {"category": "Chest", "images": 2}
    assert (Import.objects.count(), Collection.objects.count()) == (0, 0)


@pytest.mark.parametrize("flags", [[], ["--update-labels"]])
def test_a_dry_run_gives_the_counts_of_the_import(run_import, flags):
    run_import({"1.png": png(1), "labels.csv": "1,hand"})
    files = {f"{n}.png": png(n) for n in (1, 2, 3)} | {"4.bmp": saved(grey(2), "BMP")}
    files |= {"ct": dcm(5, Modality="CT"), "cut.png": png(6)[:99], "bad.zip": b"PK"}
    files["labels.csv"] = "1,hip\n4,knee\n9,foot"
    dry, real = run_import(files, "--dry-run", *flags), run_import(files, *flags)
    counts = [real[name] for name in ("imported", "duplicates", "unlabelled", "failures")]
    assert counts == [2, 2, 1, 2]
    del real["id"], real["collection"]
    assert {name: dry[name] for name in real} == real


def test_an_image_with_only_a_predicted_label_is_unlabelled(run_import):
    run_import({"1.png": png(1), "labels.csv": "1,hand"})
    Label.objects.update(source="predicted")
    assert run_import({"1.png": png(1)})["unlabelled"] == 1


def test_the_same_picture_in_another_format_is_stored_once(run_import, data_folder):
    result = run_import({"a.png": png(1), "b.bmp": saved(grey(1), "BMP"), "c.png": png(1)})
    assert (result["imported"], result["duplicates"], list(stored())) == (1, 2, ["a.png"])
    assert len(list(data_folder.glob("files/originals/*/*"))) == 1


def test_a_repeated_import_decodes_nothing(run_import, monkeypatch):
    run_import(LABELLED)
    monkeypatch.delattr(Intake, "describe")
    result = run_import(LABELLED)
    assert (result["imported"], result["duplicates"], result["label_conflicts"]) == (0, 3, 0)


def test_labels_that_come_later_fill_gaps_and_replace_only_on_request(run_import):
    images = {"1.png": png(1), "2.png": png(2)}
    run_import(images | {"labels.csv": "1,chest"})
    later = images | {"labels.csv": "1,spine\n2,hand"}
    assert run_import(later)["label_conflicts"] == 1
    assert stored() == {"1.png": ["chest"], "2.png": ["hand"]}
    assert run_import(later, "--update-labels")["relabelled"] == 1
    assert stored() == {"1.png": ["spine"], "2.png": ["hand"]}


def test_a_header_never_replaces_a_persons_label(run_import):
    image = {"1.dcm": dcm(1, BodyPartExamined="CHEST")}
    run_import(image | {"labels.csv": "1,ribs"})
    run_import(image, "--update-labels")
    assert stored() == {"1.dcm": ["ribs"]}


def test_patients_and_splits_are_kept_and_another_patient_is_reported(run_import):
    images = {"1.png": png(1), "2.png": png(2)}
    table = "id,label,patient,split\n1,a,17,test\n2,b,17,\n"
    run_import(images | {"labels.csv": table}, "--split", "train")
    result = run_import(images | {"labels.csv": table.replace("b,17", "b,18")}, "--update-labels")
    first, second = Image.objects.order_by("path")
    assert (first.split, second.split, result["patient_conflicts"]) == ("test", "train", 1)
    assert first.patient == second.patient != ""


def test_burned_in_text_holds_the_image_and_its_copy(run_import):
    run_import({"copy.png": png(2)})
    burned = {name: dcm(seed, BurnedInAnnotation="YES") for seed, name in enumerate("ab", 1)}
    assert run_import(burned | {"c": dcm(3)})["held"] == 2
    assert {image.name for image in Image.objects.filter(held=True)} == {"a", "copy.png"}


def test_groups_close_a_new_collection_and_never_change_an_old_one(run_import):
    Group.objects.create(name="ward")
    run_import({"a.png": png(1)}, "--collection", "closed", "--group", "ward")
    closed = Collection.objects.get()
    assert (closed.open, closed.groups.get().name) == (False, "ward")
    run_import({"a.png": png(1)})
    with pytest.raises(CommandError, match="default exists"):
        run_import({"b.png": png(2)}, "--group", "ward")


def test_a_code_table_comes_along(run_import, tmp_path):
    axes = ["technique", "direction", "anatomy", "biosystem"]
    (tmp_path / "table").write_text(
        "".join(f"*** {axis} ***\n[1] Schädel\n" for axis in axes), "cp1252"
    )
    run_import({"a.png": png(1)}, "--code-table", str(tmp_path / "table"))
    assert code_table().names["anatomy", "1"] == "Schädel"


def test_a_file_that_crashes_the_decoder_fails_without_the_others_of_its_chunk(
    run_import, monkeypatch
):
    call = DecoderPool.call

    def crashing(pool, function, files, *arguments, **options):
        if png(2) in files:
            return call(pool, os.abort)
        return call(pool, function, files, *arguments, **options)

    monkeypatch.setattr(DecoderPool, "call", crashing)
    result = run_import({f"{n}.png": png(n) for n in range(4)})
    assert (result["imported"], [failure["name"] for failure in result["failed"]]) == (3, ["2.png"])


def test_a_label_file_that_fits_nothing_or_is_broken_is_not_passed_over(run_import):
    files = {"1.png": png(1), "labels.csv": "2,chest", "notes.txt": "2 more to come"}
    with pytest.raises(CommandError, match="fits no file"):
        run_import(files)
    assert run_import(files, "--ignore-table", "labels.*")["ignored"] == 2
    with pytest.raises(CommandError, match="not closed"):
        run_import({"1.png": png(1), "labels.csv": 'id,label\n1,"chest\n2,hand\n'})

"""A tiny archive of phantoms, and a folder with every file that the manual's examples name."""

import io
import json
from itertools import product

import numpy as np
import openpyxl
from django.contrib.auth.models import Group
from django.core.management import call_command

from features.phantoms import phantom
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Collection, Image
from tests.archive_fixtures import fill, phantom_file
from tests.features.codes.test_names import TABLE
from tests.features.imaging.files import dicom
from tests.ingest.archives import folder_of, zipped
from tests.manual.pages import PROJECT

REGIONS = "chest", "limbs"
SPLITS = "train", "development", "test"
SEEDS, EXTERNAL_SEEDS, NEW_SEEDS = range(6), range(6, 8), range(8, 10)


def phantoms(seeds):
    """Each file's content and code, by its name."""
    return {f"{r}-{seed}.png": phantom_file(r, seed) for r, seed in product(REGIONS, seeds)}


def fill_archive():
    """`default` has each of four codes once in each split. `external` has each once more."""
    Group.objects.create(name="radiology")
    images = fill(Collection.objects.create(name="default"), SEEDS, REGIONS)
    for number, image in enumerate(images):
        image.split = SPLITS[number // 2 % 3]
        image.patient = pseudonym(f"|P-{1042 + number}")
    Image.objects.bulk_update(images, ["split", "patient"])
    external = Collection.objects.create(name="external")
    fill(external, EXTERNAL_SEEDS, REGIONS)
    [deleted] = fill(external, [0], ["skull"])  # So that there is a log of deletions.
    call_command("delete_images", deleted.pk, stdout=io.StringIO(), stderr=io.StringIO())


def write_files(folder, data_folder):
    """`scans` has the archive's own pictures, and the other sources have new ones."""
    old, new = phantoms(SEEDS), phantoms(NEW_SEEDS)
    labels = "".join(f"{name},{code}\n" for name, (_, code) in new.items()).encode()
    tables = ["labels.csv", "irma-2007/labels.csv", "truth.csv", "run.txt"]
    others = {"code.txt": TABLE.encode(), "knee.dcm": dicom(phantom("limbs", 51, side=96).pixels)}
    folder_of(folder, dict.fromkeys(tables, labels) | others)
    folder_of(folder / "scans", {name: data for name, (data, _) in old.items()})
    pictures = {name: data for name, (data, _) in new.items()}
    folder_of(folder / "irma-2007/images", pictures)
    zipped(folder / "scans.zip", pictures)
    rows = "".join(f"{name},1,{n % 2},A{n},seen\n" for n, name in enumerate(pictures))
    table = f"image_id,leg,fractured,case_no,remark\n{rows}"
    coco = {"images": [{"id": 1, "file_name": "chest-9.png"}]}
    coco["categories"] = [{"id": 1, "name": "fracture"}]
    coco["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}]
    folder_of(folder / "limbs", pictures | {"dataset.csv": table, "coco.json": json.dumps(coco)})
    filed = {f"{n}/visit1/{name}": data for n, (name, data) in enumerate(pictures.items())}
    folder_of(folder / "chests", filed)
    workbook = openpyxl.Workbook()
    for name, (_, code) in old.items():
        workbook.active.append([name, code])
    workbook.save(folder / "codes.xlsx")
    (folder / "backups").mkdir()
    (folder / "docs").symlink_to(PROJECT / "docs")
    (folder / "old").symlink_to(data_folder)


def python_names():
    """What the examples take as given. The outside system is always right."""
    samples, references = phantoms(EXTERNAL_SEEDS), phantoms(SEEDS)
    same = [[a == b for _, b in references.values()] for _, a in samples.values()]
    given = {"test_names": list(samples), "train_names": list(references)}
    return given | {"np": np, "similarities": np.array(same, float)}

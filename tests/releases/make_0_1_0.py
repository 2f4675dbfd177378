"""Writes 0.1.0.tar.xz with the code of release 0.1.0, which is commit afeb624.

    git worktree add ../release afeb624
    PYTHONPATH=../release python tests/releases/make_0_1_0.py

The archive holds `data` (a data folder), `backup.zip`, `sources` (every imported file) and
`facts.json` (ids and answers). Its images are phantoms, and its names, keys and ids are made up.
After the backup, one more patient is deleted, so only the data folder's log knows of that.
"""

import io
import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import django
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from features.imaging.pictures import png
from features.phantoms import phantom

#: An import stores the absolute path of its source. The tests replace this part of it.
ROOT = Path("/tmp/irma-0.1.0")
SOURCES = ROOT / "sources"
PASSWORD = "lateral-oblique-42"


def picture(region, seed):
    return phantom(region, seed, side=64).pixels


def film(region, seed, patient, pixels=None, **header):
    """A 12-bit DICOM file whose UIDs follow from the seed."""
    pixels = picture(region, seed) if pixels is None else pixels
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.StudyInstanceUID = f"2.25.1{seed}"
    dataset.SeriesInstanceUID = f"2.25.2{seed}"
    dataset.SOPInstanceUID = f"2.25.3{seed}"
    dataset.Modality, dataset.BodyPartExamined, dataset.PatientID = "CR", region.upper(), patient
    deep = np.round(pixels / 255 * 4095).astype(np.uint16)
    dataset.set_pixel_data(deep, "MONOCHROME2", 12, generate_instance_uid=False)
    dataset.update(header)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def write_sources():
    with_margin = picture("chest", 30).copy()
    with_margin[:, :4] = 0
    files = {
        "films/issuer.dcm": film("chest", 20, "P-7", IssuerOfPatientID="NORTH"),
        "films/no-issuer.dcm": film("chest", 22, "P-7"),
        "films/other-issuer.dcm": film("skull", 24, "P-7", IssuerOfPatientID="SOUTH"),
        "films/window-wide.dcm": film("skull", 26, "P-8", WindowCenter=2048, WindowWidth=4096),
        "films/window-narrow.dcm": film("skull", 26, "P-8", WindowCenter=2000, WindowWidth=2400),
        "films/held.dcm": film("chest", 28, "P-9", BurnedInAnnotation="YES"),
        "films/white.dcm": film(
            "chest", 30, "P-10", with_margin, WindowCenter=127, WindowWidth=255
        ),
        "films/deleted-patient.dcm": film("skull", 32, "P-11"),
        "films/deleted-later.dcm": film("skull", 34, "P-12"),
        "films/deleted-image.dcm": film("skull", 36, "P-13"),
        # What white.dcm ought to look like. It is not imported.
        "white-as-meant.png": png(with_margin),
        # The table's patient 2 and this header's patient 2 are one person.
        "ward/header.dcm": film("chest", 38, "2"),
    }
    tables = {
        "default": [
            ("chest", 0, "1", "nodule", "Follow up in May"),
            ("chest", 2, "1", "", ""),
            ("chest", 4, "2", "effusion|nodule", ""),
            ("skull", 0, "3", "fracture", ""),
            ("skull", 2, "4", "", ""),
            ("skull", 4, "5", "", ""),
        ],
        "ward": [("chest", 6, "1", "", ""), ("skull", 6, "2", "", ""), ("skull", 8, "6", "", "")],
        "resumable": [("chest", seed, f"R{seed}", "", "") for seed in (10, 12, 14)],
        "queued": [("skull", seed, f"Q{seed}", "", "") for seed in (10, 12)],
    }
    for folder, rows in tables.items():
        lines = ["image,label,patient,finding,remark"]
        for region, seed, *rest in rows:
            files[f"{folder}/{region}-{seed}.png"] = png(picture(region, seed))
            lines.append(",".join([f"{region}-{seed}.png", region, *rest]))
        files[f"{folder}/labels.csv"] = "\n".join(lines).encode()
    for name, data in files.items():
        (SOURCES / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCES / name).write_bytes(data)


def fill():
    """Uses the commands and the API wherever they can do it. Returns the facts."""
    from django.contrib.auth.models import Group
    from django.core.management import call_command
    from rest_framework.test import APIClient

    from features.experiments import experiments
    from retrieval.accounts.models import Token, User
    from retrieval.archive.models import Image
    from retrieval.ingest import importing
    from retrieval.jobs import runner
    from retrieval.jobs.models import Job

    roles = {"admin": 3, "developer": 2, "radiologist": 1, "outsider": 1}
    users = {name: User.objects.create_user(name, PASSWORD, role) for name, role in roles.items()}
    tokens = {name: Token.objects.issue(user, user.role) for name, user in users.items()}
    users["radiologist"].groups.add(Group.objects.create(name="ward"))

    def ask(user, method, path, body=None, kind="json"):
        client = APIClient(HTTP_HOST="localhost", HTTP_AUTHORIZATION=f"Token {tokens[user]}")
        response = getattr(client, method)(f"/api/v1/{path}", body, kind)
        assert response.status_code < 300, response.content
        return response.json()

    def finish_jobs():
        while job := Job.objects.filter(state="queued").last():
            runner.finish(job)

    columns = "--finding-column", "finding", "--note-column", "remark"
    call_command("import_archive", SOURCES / "default", *columns)
    call_command("import_archive", SOURCES / "ward", "--collection", "ward", "--group", "ward")
    call_command("import_archive", SOURCES / "films")
    ids = dict(Image.objects.values_list("path", "pk"))
    call_command("delete_patient", "P-11")
    call_command("delete_images", ids["deleted-image.dcm"])

    ask("admin", "put", f"images/{ids['skull-0.png']}/masks/", {"masks": [[0, 0, 0.3, 0.2]]})
    ask("admin", "put", f"images/{ids['white.dcm']}/masks/", {"masks": [[0.7, 0, 1, 0.1]]})
    corrected = {ids["white.dcm"]: ["chest"], ids["window-narrow.dcm"]: ["skull"]}
    ask("admin", "post", "labels/", {"labels": corrected})
    members = [ids[name] for name in ("chest-0.png", "white.dcm", "window-narrow.dcm")]
    teaching = {"name": "Teaching", "shared": True, "images": members}
    facts = {"images": ids, "tokens": tokens}
    facts["set"] = ask("radiologist", "post", "sets/", teaching)["id"]

    network = {"name": "mine", "definition": experiments()["icons"].as_dict()}
    version = ask("developer", "post", "networks/", network)["id"]
    ask("developer", "put", "experiments/mine/", {"network": version, "settings": {}})
    finish_jobs()
    call_command("run_experiment", "euclidean")
    run = ask("developer", "post", "runs/", {"experiment": "mine", "keep_matrix": True})
    finish_jobs()
    facts["run"] = ask("developer", "get", f"runs/{run['id']}/")

    search = "queries/?experiment=euclidean"
    upload = {"image": io.BytesIO(png(picture("chest", 40)))}
    first = ask("radiologist", "post", search, upload, "multipart")["id"]
    ratings = {"ratings": {ids["chest-0.png"]: 1, ids["skull-2.png"]: -1}}
    refined = ask("radiologist", "post", f"queries/{first}/feedback/", ratings)["id"]
    white = ask("radiologist", "post", search, {"image_id": ids["white.dcm"]})["id"]
    kept = {"name": "An upload", "kept": True, "shared_with": ["outsider"]}
    ask("radiologist", "patch", f"queries/{first}/", kept)
    ask("radiologist", "patch", f"queries/{white}/", {"name": "A white film", "kept": True})
    facts["queries"] = {"upload": first, "refined": refined, "white": white}
    finish_jobs()

    def begin(name):
        body = {"folder": str(SOURCES / name), "collection": name}
        return Job.objects.get(pk=ask("admin", "post", "imports/", body)["job"]["id"])

    def one_file_then_cancel(*arguments):
        yield next(read_batches(*arguments))[:1]
        raise runner.Cancelled

    read_batches = importing.read_batches
    with patch.object(importing, "read_batches", one_file_then_cancel):
        stopped = runner.run_now(begin("resumable"))
    assert stopped.resumable
    facts["jobs"] = {"resumable": stopped.pk, "queued": begin("queued").pk}
    ids.update(Image.objects.values_list("path", "pk"))

    call_command("backup", ROOT / "backup.zip")
    call_command("delete_patient", "P-12")
    return facts


def main():
    ROOT.mkdir()
    os.environ.update(
        DJANGO_SETTINGS_MODULE="irma_web.settings",
        DATABASE_URL="",
        REDIS_URL="",
        IRMA_DATA_DIR=str(ROOT / "data"),
        IRMA_IMPORT_ROOTS=str(SOURCES),
        IRMA_ENCODER="off",
    )
    try:
        write_sources()
        django.setup()
        from django.db import connections

        from irma_web.database import prepare

        prepare()
        (ROOT / "facts.json").write_text(json.dumps(fill(), indent=1))
        connections.close_all()
        with closing(sqlite3.connect(ROOT / "data/irma.sqlite3")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz"), "w:xz") as archive:
            for path in sorted(ROOT.iterdir()):
                archive.add(path, path.name, filter=without_owner)
    finally:
        shutil.rmtree(ROOT)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    main()

"""A data folder and a backup that a release wrote open whole. One test makes many checks, because
each upgrade takes seconds.
"""

import io

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from retrieval.accounts.models import User
from retrieval.archive.findings import Statement, statements_of
from retrieval.archive.models import Image
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.operations.verification import verify
from retrieval.pacs.configuration import Receiver
from retrieval.pacs.inlet import Delivery, Inlet
from tests.archive_fixtures import phantom_file
from tests.operations.contents import finish_jobs
from tests.server import PASSWORD, Server

DELETED = {"deleted-image.dcm", "deleted-patient.dcm", "deleted-later.dcm"}
RESTRICTED = {"chest-6.png", "skull-6.png", "skull-8.png", "header.dcm"}


def get(client, path):
    response = client.get(f"/api/v1/{path}")
    assert response.status_code == 200, (path, response.content)
    return response.json()


def test_images_and_access_are_as_they_were(upgraded, as_user):
    ids, users = upgraded.images, {user.username: user for user in User.objects.all()}
    roles = {"admin": 3, "developer": 2, "radiologist": 1, "outsider": 1}
    assert {name: user.role for name, user in users.items()} == roles
    assert PBKDF2PasswordHasher().verify(PASSWORD, users["admin"].password)

    def seen_by(user):
        client = as_user(users[user])
        found = {name: client.get(f"/api/v1/images/{pk}/") for name, pk in ids.items()}
        return {name for name, response in found.items() if response.status_code == 200}

    assert seen_by("admin") == ids.keys() - DELETED
    assert seen_by("radiologist") == ids.keys() - DELETED - {"held.dcm"}
    assert seen_by("outsider") == ids.keys() - DELETED - {"held.dcm"} - RESTRICTED

    images, admin = {image.path: image for image in Image.objects.all()}, as_user(users["admin"])
    for name, image in images.items():
        download = admin.get(f"/archive/{image.pk}/original")
        assert download.getvalue() == next(upgraded.sources.glob(f"*/{name}")).read_bytes()
        assert admin.get(image.get_absolute_url()).status_code == 200
    labels = {
        name: list(images[name].labels.values_list("category__text", "source"))
        for name in ("chest-0.png", "issuer.dcm", "white.dcm")
    }
    assert labels == {
        "chest-0.png": [("chest", "imported")],
        "issuer.dcm": [("chest", "dicom")],
        "white.dcm": [("chest", "confirmed")],
    }
    assert statements_of([ids["chest-4.png"]])[ids["chest-4.png"]] == [
        Statement("effusion", True, "imported"),
        Statement("nodule", True, "imported"),
    ]
    assert "Follow up in May" in images["chest-0.png"].notes
    assert images["skull-0.png"].masks == [[0, 0, 0.3, 0.2]]
    assert images["chest-0.png"].patient == images["chest-2.png"].patient != ""
    assert images["issuer.dcm"].patient != images["other-issuer.dcm"].patient


def test_work_goes_on_where_it_stopped(upgraded, as_user):
    ids, facts = upgraded.images, upgraded.facts
    radiologist, developer, outsider = (
        as_user(User.objects.get(username=name))
        for name in ("radiologist", "developer", "outsider")
    )
    runner.resume(Job.objects.get(pk=facts["jobs"]["resumable"]))
    finish_jobs()
    added = Image.objects.filter(pk__gt=max(ids.values())).values_list("collection__name", "path")
    assert sorted(added) == [
        ("queued", "skull-10.png"),
        ("queued", "skull-12.png"),
        ("resumable", "chest-12.png"),
        ("resumable", "chest-14.png"),
    ]

    members = get(radiologist, f"sets/{facts['set']}/")["images"]
    assert len(members) == 3
    assert {ids["chest-0.png"], ids["white.dcm"]} < set(members)
    for query in facts["queries"].values():
        assert len(get(radiologist, f"queries/{query}/")["neighbours"]) == 10
    refined = get(outsider, f"queries/{facts['queries']['refined']}/")
    assert refined["neighbours"][0]["id"] == ids["chest-0.png"]
    assert outsider.get(f"/api/v1/queries/{facts['queries']['white']}/").status_code == 404

    run = get(developer, f"runs/{facts['run']['id']}/")
    assert (run["name"], run["network"]) == ("mine", facts["run"]["network"])
    assert len(get(developer, f"runs/{run['id']}/samples/")["results"]) == 6
    assert developer.get(f"/api/v1/runs/{run['id']}/export/report.html/").status_code == 200
    upload = {"image": io.BytesIO(phantom_file("chest", 99)[0])}
    answer = developer.post("/api/v1/queries/?experiment=mine", upload)
    assert answer.json()["posteriors"][0]["category"] == "chest"

    sent = (Delivery.of((upgraded.sources / "films" / name).read_bytes()) for name in DELETED)
    inlet = Inlet(Receiver(key="receiver", callers=["PACS@127.0.0.1"]))
    assert [item.entry.outcome for batch in inlet.take(sent) for item in batch] == ["skipped"] * 3
    finish_jobs()
    assert verify() == []


KILLED_AFTER_LOADING = """
import os, signal
from pathlib import Path
from retrieval.operations.backup import restore
restore._move_into_place = lambda staging: os.kill(os.getpid(), signal.SIGKILL)
restore.restore(Path({!r}))
"""


@pytest.mark.faults
def test_killed_restore_is_repeated_and_a_bad_pacs_file_stops_nothing(release, tmp_path):
    site = Server(tmp_path / "new")
    assert site.irma("shell", "-c", KILLED_AFTER_LOADING.format(str(release.backup))).returncode < 0
    assert "Run irma restore FILE again" in site.irma("query", "any.png").stderr
    site.environment["IRMA_PACS_FILE"] = str(tmp_path / "missing.toml")
    result = site.irma("restore", release.backup, "--later-log", release.data / "deletions.log")
    assert "Images deleted again: 1." in result.stdout, result.stderr
    assert "holds 18 images" in site.irma("backup", tmp_path / "next.zip").stdout

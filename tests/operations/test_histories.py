"""Random histories of an archive, through the API and the commands, beside a plain model.

The model knows two collections, a few DICOM instances, and which imports brought which of them.
"""

import io
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count, product
from unittest.mock import patch

import pytest
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import connection
from hypothesis import Phase
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from retrieval.accounts.api import RequestsPerMinute
from retrieval.accounts.keys import read_or_create_key
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.archive import deletion_log
from retrieval.archive.models import Collection
from retrieval.ingest import jobs
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.operations.backup.archive import KEYS, PATIENT_KEY
from retrieval.pacs.configuration import Folder
from retrieval.pacs.inlet import Delivery, Inlet
from tests.ingest.archives import dcm, folder_of, png
from tests.operations.contents import finish_jobs, forget_collections
from tests.operations.test_deletion import command

#: Each is an issuer and an id. Two strangers share an id.
PATIENTS = [("north", "1"), ("south", "1"), ("north", "2")]
INSTANCES = range(5)
#: Each collection also has this image, which stays, so that there is something to search.
ANCHOR = 99
#: Stands for the imports of a PACS, which are never undone here.
PACS = 0

collections = st.sampled_from(["a", "b"])
batches = st.sets(st.sampled_from(INSTANCES), min_size=1, max_size=3)


@dataclass
class Sent:
    """An import."""

    collection: str
    instances: set[int]
    job: int = 0
    written: bool = False
    cancelled: bool = False
    undoable: bool = True
    #: What has been deleted since it was created, and what of that only in the other collection.
    deleted: set[int] = field(default_factory=set)
    deleted_elsewhere: set[int] = field(default_factory=set)


@dataclass
class Archive:
    """What should be there. A place is a collection with an instance."""

    names: dict[str, str] = field(default_factory=lambda: {"a": "ward-a", "b": "ward-b"})
    restricted: set[str] = field(default_factory=set)
    patients: dict = field(default_factory=lambda: {n: PATIENTS[n % 3] for n in INSTANCES})
    imports: dict[int, Sent] = field(default_factory=dict)
    #: The imports that keep each place filled.
    holders: dict[tuple[str, int], set[int]] = field(default_factory=dict)
    #: The places that a resumed import may or may not have filled, as no rule decides it.
    undecided: set[tuple[str, int]] = field(default_factory=set)

    def write(self, number):
        sent = self.imports[number]
        back = {instance for _, instance in self.holders}
        for instance in sent.instances:
            place = sent.collection, instance
            if instance not in sent.deleted | sent.deleted_elsewhere:
                self.holders.setdefault(place, set()).add(number)
            elif instance in back or instance not in sent.deleted:
                self.undecided.add(place)
        sent.written = True

    def undo(self, number):
        del self.imports[number]
        self.holders = {p: rest for p, held in self.holders.items() if (rest := held - {number})}

    def delete(self, instances, patient=None, collection=None):
        instances = instances | {n for n, own in self.patients.items() if own == patient}
        places = {
            (key, n) for key in ([collection] if collection else self.names) for n in instances
        }
        self.holders = {place: held for place, held in self.holders.items() if place not in places}
        self.undecided -= places
        for sent in self.imports.values():
            own = collection in (None, sent.collection)
            (sent.deleted if own else sent.deleted_elsewhere).update(instances)

    def those(self, test):
        return [number for number, sent in self.imports.items() if test(sent)]

    def cancelled(self):
        return self.those(lambda sent: sent.cancelled)

    def undoable(self):
        return self.those(lambda sent: sent.written and sent.undoable)

    def deletable(self):
        return sorted(place for place in self.holders if place[1] != ANCHOR)

    def correctable(self):
        """No rule says whether an older import that is resumed takes a correction back."""
        unsettled = {n for number in self.cancelled() for n in self.imports[number].instances}
        unsettled |= {n for _, n in self.undecided}
        return sorted({n for _, n in self.holders} - unsettled - {ANCHOR})


class History(RuleBasedStateMachine):
    def __init__(self, settings, folders, api, as_user):
        super().__init__()
        self.site, self.folders, self.api, self.as_user = settings, folders, api, as_user
        self.model, self.fresh_names = Archive(), (f"name-{n}" for n in count())
        self.backup_file, self.backed_up, self.deleted_since = None, None, []
        self.buried = set()

    def move_house(self):
        call_command("flush", interactive=False, verbosity=0)
        self.site.IRMA_DATA_DIR = folder = self.folders.mktemp("data")
        self.site.MEDIA_ROOT, self.site.IRMA_INDEX_DIR = folder / "files", folder / "index"
        forget_collections()
        RequestsPerMinute.windows.clear()

    def log_in(self):
        admin, outsider = (User.objects.get(username=name) for name in ("admin", "outsider"))
        self.admin, self.pages = self.api(admin), self.as_user(admin)
        self.outsider = self.api(outsider)

    def post(self, path, status, **body):
        response = self.admin.post(f"/api/v1/{path}", body, format="json")
        assert response.status_code == status, response.content
        return response.json()

    def file(self, n, **more):
        issuer, patient = self.model.patients.get(n, ("west", "9"))
        uids = {"SOPInstanceUID": f"1.2.3.{n}", "StudyInstanceUID": f"1.2.4.{n}"}
        return dcm(n, Modality="CR", PatientID=patient, IssuerOfPatientID=issuer, **uids, **more)

    def create_import(self, collection, instances, **more):
        files = {f"{n}.dcm": self.file(n) for n in instances}
        folder = str(folder_of(self.folders.mktemp("source"), files))
        made = self.post("imports/", 202, folder=folder, collection=self.model.names[collection])
        self.model.imports[made["id"]] = Sent(collection, instances, made["job"]["id"], **more)
        return made["id"]

    def import_whole(self, collection, instances, **more):
        number = self.create_import(collection, instances, **more)
        finish_jobs()
        self.model.write(number)

    def edit(self, collection, name, restricted):
        pk = Collection.objects.get(name=self.model.names[collection]).pk
        groups = [Group.objects.get(name="ward").pk] if restricted else []
        form = {"name": name, "open": not restricted, "groups": groups, "modalities": "[]"}
        assert self.pages.post(f"/admin/archive/collection/{pk}/change/", form).status_code == 302

    def listed(self, client):
        """The id of the image in each place."""
        places = {}
        for key, name in self.model.names.items():
            images = client.get("/api/v1/images/", {"collection": name}).json()["results"]
            places |= {(key, int(i["name"].removesuffix(".dcm"))): i["id"] for i in images}
            assert len(images) == sum(own == key for own, _ in places), "An image is there twice."
        return places

    def search(self, client, name):
        return client.post(f"/api/v1/queries/?collection={name}", {"image": io.BytesIO(png(50))})

    def note_deletion(self, *deletion):
        self.buried |= {*deletion[0], deletion[1]}
        self.model.delete(*deletion)
        self.deleted_since.append(deletion)

    def doom_a_patient(self, data):
        patients, places = self.model.patients, self.model.deletable()
        patient = patients[data.draw(st.sampled_from(places))[1]]
        self.note_deletion({n for _, n in places if patients[n] == patient}, patient)
        return patient

    @initialize(first=batches, second=batches, stopped=batches, written=st.booleans())
    def install(self, first, second, stopped, written):
        self.move_house()
        keys = {name: read_or_create_key(self.site.IRMA_DATA_DIR / name) for name in KEYS}
        self.site.IRMA_PATIENT_KEY = keys[PATIENT_KEY].encode()
        User.objects.create_user("admin", "", Role.ADMIN)
        User.objects.create_user("outsider", "", Role.DEVELOPER)
        Group.objects.create(name="ward")
        self.log_in()
        for collection, instances in ("a", first), ("b", second):
            self.import_whole(collection, {ANCHOR}, undoable=False)
            self.import_whole(collection, instances)
        self.cancel_an_import("a", stopped, written)
        self.back_up()

    @rule(collection=collections, instances=batches)
    def import_or_resend(self, collection, instances):
        self.import_whole(collection, instances)

    def corrections(self):
        """A PACS brings no image and no patient that was ever deleted."""
        pairs = product(self.model.correctable(), PATIENTS)
        return [pair for pair in pairs if self.buried.isdisjoint(pair)]

    @precondition(lambda self: self.corrections())
    @rule(data=st.data())
    def resend_with_corrected_patient(self, data):
        instance, patient = data.draw(st.sampled_from(self.corrections()))
        self.model.patients[instance] = patient
        collection = min(key for key, n in self.model.holders if n == instance)
        name = next(self.fresh_names)
        inlet = Inlet(
            Folder(key=f"folders.{name}", collection=self.model.names[collection], path="/inbox")
        )
        list(inlet.take(Delivery.of(each) for each in [self.file(instance, StationName=name)]))
        self.model.holders[collection, instance].add(PACS)
        self.back_up()  # The model does not replay corrections after a restore.

    @rule(collection=collections, instances=batches, written=st.booleans())
    def cancel_an_import(self, collection, instances, written):
        number = self.create_import(collection, instances, cancelled=True)
        job, write_batch = self.model.imports[number].job, jobs.write_batch

        def write_and_cancel(record, *arguments):
            write_batch(record, *arguments)
            if record.entries.count() == len(instances):
                self.post(f"jobs/{job}/cancel/", 200)

        if written:
            with patch.object(jobs, "write_batch", write_and_cancel):
                run_now(Job.objects.get(pk=job))
            self.model.write(number)
        else:
            self.post(f"jobs/{job}/cancel/", 200)
        assert self.admin.get(f"/api/v1/jobs/{job}/").json()["state"] == "cancelled"

    @precondition(lambda self: self.model.cancelled())
    @rule(data=st.data())
    def resume(self, data):
        number = data.draw(st.sampled_from(self.model.cancelled()))
        self.post(f"jobs/{self.model.imports[number].job}/resume/", 200)
        finish_jobs()
        self.model.imports[number].cancelled = False
        self.model.write(number)

    @precondition(lambda self: self.model.undoable())
    @rule(data=st.data())
    def undo(self, data):
        number = data.draw(st.sampled_from(self.model.undoable()))
        self.post(f"imports/{number}/undo/", 202)
        finish_jobs()
        self.model.undo(number)

    @rule(collection=collections)
    def rename(self, collection):
        name = next(self.fresh_names)
        self.edit(collection, name, collection in self.model.restricted)
        self.model.names[collection] = name

    @rule(collection=collections)
    def restrict_or_open(self, collection):
        self.model.restricted ^= {collection}
        self.edit(collection, self.model.names[collection], collection in self.model.restricted)

    @precondition(lambda self: self.model.deletable())
    @rule(data=st.data())
    def delete_image(self, data):
        collection, instance = data.draw(st.sampled_from(self.model.deletable()))
        image = self.listed(self.admin)[collection, instance]
        assert self.admin.delete(f"/api/v1/images/{image}/").status_code == 204
        self.note_deletion({instance}, None, collection)

    @precondition(lambda self: self.model.deletable())
    @rule(data=st.data())
    def delete_patient_by_api(self, data):
        issuer, name = self.doom_a_patient(data)
        self.post("patients/delete/", 200, patient_id=name, issuer=issuer)

    @precondition(lambda self: self.model.deletable())
    @rule(data=st.data())
    def delete_patient_by_command(self, data):
        issuer, name = self.doom_a_patient(data)
        command("delete_patient", name, "--issuer", issuer)

    @precondition(lambda self: self.model != self.backed_up)
    @rule()
    def back_up(self):
        self.backup_file = self.folders.mktemp("backup") / "irma.backup"
        command("backup", self.backup_file)
        self.backed_up, self.deleted_since = deepcopy(self.model), []

    @precondition(lambda self: self.model != self.backed_up or self.deleted_since)
    @rule()
    def restore(self):
        log = deletion_log.own_file()
        self.move_house()
        command(
            "restore", self.backup_file, f"--later-log={log}" if log.exists() else "--no-later-log"
        )
        self.log_in()
        self.model = deepcopy(self.backed_up)
        for deletion in self.deleted_since:
            self.model.delete(*deletion)

    @invariant()
    def the_right_images_are_there_and_are_found(self):
        there = self.listed(self.admin)
        assert not there.keys() - self.model.holders.keys() - self.model.undecided, "Not deleted."
        assert not self.model.holders.keys() - there.keys(), "Lost."
        for key, name in self.model.names.items():
            response = self.search(self.admin, name)
            assert response.status_code == 200, response.content
            found = {neighbour["id"] for neighbour in response.json()["neighbours"]}
            assert found == {image for (own, _), image in there.items() if own == key}

    @invariant()
    def an_outsider_learns_nothing(self):
        model, get, there = self.model, self.outsider.get, self.listed(self.admin)
        names = [each["name"] for each in get("/api/v1/collections/").json()["results"]]
        assert set(names) == {
            name for key, name in model.names.items() if key not in model.restricted
        }
        for key in model.restricted:
            refusal = self.search(self.outsider, model.names[key])
            unknown = self.search(self.outsider, "unknown")
            assert refusal.status_code == unknown.status_code == 404
            assert refusal.text.replace(model.names[key], "unknown") == unknown.text
            paths = [f"images/{image}/" for (own, _), image in there.items() if own == key]
            paths += [f"jobs/{s.job}/" for s in model.imports.values() if s.collection == key]
            assert {get(f"/api/v1/{path}").status_code for path in paths} == {404}


@pytest.mark.hypothesis
@pytest.mark.django_db(transaction=True)
def test_no_history_loses_leaks_or_stops_a_search(
    settings, tmp_path_factory, api, as_user, monkeypatch
):
    settings.IRMA_IMPORT_ROOTS = [tmp_path_factory.getbasetemp()]
    settings.IRMA_REQUESTS_PER_MINUTE = 10**6
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("euclidean",))
    # The test's own threads have the database open.
    monkeypatch.setattr("retrieval.operations.management.commands.restore.check_alone", bool)
    # Each history takes seconds, and the run on PostgreSQL only repeats what SQLite has passed.
    examples = 8 if connection.vendor == "sqlite" else 2
    run_state_machine_as_test(
        lambda: History(settings, tmp_path_factory, api, as_user),
        settings=hypothesis_settings(
            max_examples=examples, stateful_step_count=25, phases=[Phase.generate]
        ),
    )

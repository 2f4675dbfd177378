"""An installation with one of everything, and what a sound request to it holds."""

import io
import re

import numpy as np
from django.core.files.uploadedfile import SimpleUploadedFile

from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Edit, Image
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import run_now
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import Fit
from retrieval.review.models import Suspicion
from retrieval.review.quality import suspicions
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.ingest.archives import folder_of

API = "/api/v1"
CODE = phantom_file("chest", 0)[1]
BOX = "0.2,0.2,0.8,0.8"


class Installation:
    """``bodies`` is by method and path, ``queries`` by path, and ``ids`` by a path's start.

    A tuple of bodies is a choice.
    """

    def __init__(self, collection, admin, radiologist, imports):
        """``admin`` and ``radiologist`` are API clients, and ``imports`` is the import root."""
        self.client = admin
        self.images = list(collection.images.order_by("pk").values_list("pk", flat=True))
        self.image = Image.objects.get(pk=self.images[0])
        self.spare = [
            add_file(collection, phantom_file("spine", seed)[0], patient=patient).pk
            for seed, patient in enumerate(["", "", pseudonym("|4711"), "", "", ""])
        ]
        prepared(collection)
        files = {"a.png": phantom_file("skull", 0)[0], "labels.csv": f"id,label\na.png,{CODE}\n"}
        folder_of(imports / "disc", files)
        self.bodies, self.ids = {}, {}
        self._searches()
        self._networks()
        self._studies()
        self._labels(radiologist)
        self._findings()
        self._quality()
        self._cases()
        self._imports()
        self._features()

    def path_parameters(self, path):
        """Those of the longest start of ``path`` that has any."""
        start = max((start for start in self.ids if path.startswith(start)), key=len, default="")
        return {name: self.ids[start][name] for name in re.findall(r"{(\w+)}", path)}

    def send(self, method, path, body):
        """Makes a row through the API, finishes its job, and keeps the body as a sound one."""
        self.bodies[method, path] = body
        files = {k: SimpleUploadedFile(k, v) for k, v in body.items() if isinstance(v, bytes)}
        answer = getattr(self.client, method.lower())(
            API + path.format(**self.path_parameters(path)),
            body | files,
            format="multipart" if files else "json",
        )
        assert answer.status_code < 300, answer.content
        for job in Job.objects.filter(state=State.QUEUED):
            assert run_now(job).state == State.DONE, job.error
        return answer.data

    def _make(self, path, body, **more):
        self.ids[path] = {"id": self.send("POST", path, body)["id"], **more}
        return self.ids[path]["id"]

    def _searches(self):
        first, second, third = self.images[:3]
        upload = {"image": phantom_file("chest", 20)[0]}
        other, query = self._make("/queries/", upload), self._make("/queries/", {"image_id": first})
        neighbour = self.client.get(f"{API}/queries/{query}/").json()["neighbours"][1]["id"]
        teaching = {"name": "lungs", "images": [first, second]}
        self._make("/sets/", teaching)
        category = self.image.labels.get().category_id
        self.ids["/regions/prototypes/"] = {"id": category}
        self.send("POST", "/regions/index/", {})
        name = self.send("POST", "/regions/prototypes/{id}/names/", {"name": "lung", "box": BOX})
        self.ids["/regions/names/"] = {"id": name["id"]}
        result = f"/queries/{query}/"
        known = pseudonym("|815")
        Image.objects.filter(pk__in=[first, second]).update(patient=known, patient_number=known)
        self.queries = {
            "/timeline/": {"at": first},
            "/timeline/pair/": {"at": first, "beside": second},
            "/timeline/patient/": {"result": f"/queries/{other}/"},
            "/why/": {"result": result, "at": neighbour},
            "/features/query/": {"result": result, "node": next(iter(find("icons").network.nodes))},
            "/regions/places/": {"name": "lung", "above": 0},
            "/queries/{id}/": {"category": f"id:{category}", "above": 0.5, "k": 3},
            "/queries/{id}/options/": {"box": BOX, "experiment": "regions"},
            "/images/": {"category": f"id:{category}"},
            "/review/": {"group": category},
            "/runs/{id}/samples/": {"true": CODE, "bin": 9},
            "/runs/{id}/report/": {"fold": "anatomy-2"},
        }
        self.bodies |= {
            ("PATCH", "/queries/{id}/"): {"name": "mine", "kept": True},
            ("POST", "/queries/{id}/combine/"): {"operator": "or", "other": other},
            ("POST", "/queries/{id}/examples/"): {"image_id": second},
            ("POST", "/queries/{id}/feedback/"): {"ratings": {str(second): 1, str(third): -1}},
            ("PUT", "/sets/{id}/"): teaching,
            ("PUT", "/timeline/patient/"): {"patient_id": "815"},
            ("PUT", "/regions/prototypes/{id}/"): {"image": first},
        }

    def _networks(self):
        xml = self.client.get(f"{API}/experiments/euclidean/xml/").content
        definition = find("euclidean").network.as_dict()
        layout = {name: [0, 0] for name in definition["nodes"]}
        network = self._make(
            "/networks/", {"name": "mine", "definition": definition, "layout": layout}
        )
        experiment = {"network": network, "settings": {"icon.size": 16}}
        for name in "shown", "mine":  # One that is published cannot be deleted.
            self.ids["/experiments/"] = {"name": name}
            self.send("PUT", "/experiments/{name}/", experiment)
        self.ids["/experiments/{name}/publish/"] = {"name": "shown"}
        self.ids["/experiments/{name}/default/"] = {"name": "icons"}
        self.bodies |= {
            ("POST", "/networks/check/"): {"definition": definition},
            ("POST", "/networks/import/"): {"file": xml, "name": "imported"},
            ("POST", "/experiments/{name}/publish/"): {"published": False},
            ("POST", "/experiments/{name}/default/"): {"collection": "default"},
        }

    def _studies(self):
        run = {"experiment": "euclidean", "keep_matrix": True, "set": ["size=16"]}
        other = self._make("/runs/", run)
        self._make("/runs/", run, other=other, name="samples.csv", image=self.images[1])
        self._make("/optimisations/", {"experiment": "ccf", "grid": ["shift=0:1"]})
        self._make("/papers/", {}, name="papers.md")
        names, file = (
            [image.path for image in Image.objects.filter(pk__in=self.images)],
            io.BytesIO(),
        )
        np.savez(file, samples=names, references=names, distances=1 - np.eye(len(names)))
        self._make("/matrices/", {"name": "theirs", "file": file.getvalue()})
        self.send("PUT", "/runs/{id}/labels/{image}/", {"category": CODE})
        self.bodies["POST", "/runs/"] = run, {"matrix": [f"{self.ids['/matrices/']['id']}:1"]}
        self.bodies["POST", "/optimisations/"] = (
            {"experiment": "ccf", "grid": ["shift=0:2:1"], "seed": 1},
            {"experiment": "clef-baseline", "weights": "0.5"},
        )
        codes = f"1;{CODE}\n".encode()
        self.bodies |= {
            ("POST", "/optimisations/{id}/save/"): {"name": "winner"},
            ("POST", "/score/"): {"truth": codes, "predictions": codes},
        }

    def _labels(self, radiologist):
        for start, image in ("/proposals/", 2), ("/proposals/{id}/accept/", 3):
            labels = {"labels": {self.images[image]: ["rib"]}}
            answer = radiologist.post(f"{API}/labels/", labels, format="json").json()
            self.ids[start] = {"id": answer["proposals"][0]["id"]}
        self.send("POST", "/labels/", {"labels": {str(self.spare[0]): ["thorax"]}})
        self.ids["/label-changes/"] = {"id": Edit.objects.latest("pk").pk}
        self.send("POST", "/labels/", {"labels": {str(self.spare[1]): ["lungs"]}})
        self.ids["/terms/"] = {"id": self.image.collection.categories.get(text="lungs").pk}
        self.ids["/images/"] = {"id": self.spare[0]}
        self.bodies |= {
            ("PUT", "/terms/{id}/"): {"target": CODE},
            ("PUT", "/images/{id}/masks/"): {"masks": [[0, 0, 0.2, 0.2]]},
            ("POST", "/patients/delete/"): {"image": self.spare[2]},
        }

    def _quality(self):
        home, entry = self.image.collection, Suspicion(image_id=self.images[1], kind="mirrored")
        entry.score = 1
        suspicions.replace(home, [], [entry])
        self.bodies["POST", "/quality/decisions/"] = {"entry": entry.pk, "action": "right"}

    def _findings(self):
        read = {str(pk): [{"name": "plate", "present": pk % 2 == 0}] for pk in self.images[1:]}
        self.send("POST", "/findings/", {"findings": read})
        self._make("/findings-runs/", {"collection": "default"})
        self.send("POST", "/notes/", {"notes": {str(self.images[4]): "Healed."}})
        self.ids["/changes/"] = {"id": Edit.objects.latest("pk").pk}
        outlined = {"name": "rib", "present": True, "outlines": [[[0, 0], [0.5, 0], [0.5, 0.5]]]}
        self.bodies |= {
            ("POST", "/findings/"): {"findings": {str(self.images[0]): [outlined]}},
            ("POST", "/notes/"): {"notes": {str(self.images[0]): "Follow up."}},
        }
        self.queries |= {
            "/findings-runs/{id}/images/": {"finding": "plate"},
            "/review/findings/": {"finding": "plate"},
        }

    def _cases(self):
        ticked = {"collection": "default", "images": self.images[5:7]}
        self._make("/cohorts/", ticked | {"test_percent": 50})
        self.queries["/find/"] = {"match": 'chest -"no plate"', "finding": "plate"}
        self.bodies |= {
            ("POST", "/selection/labels/"): ticked | {"labels": [CODE]},
            ("POST", "/selection/findings/"): ticked | {"name": "rib", "present": False},
            ("POST", "/selection/collect/"): ticked | {"name": "picked"},
            ("POST", "/selection/delete/"): ticked | {"images": [self.spare[3]]},
            ("POST", "/groups/name/"): {"images": [self.spare[4]], "labels": ["spine"]},
            ("POST", "/groups/hold/"): {"images": [self.spare[4]], "held": False},
            ("POST", "/groups/delete/"): {"images": [self.spare[5]]},
        }

    def _imports(self):
        disc = {"folder": "disc", "collection": "disc"}
        for action, dry_run in ("undo", False), ("start", True):
            made = self.send("POST", "/imports/", disc | {"dry_run": dry_run})
            self.ids[f"/imports/{{id}}/{action}/"] = {"id": made["id"]}
        self._make("/imports/", disc | {"dry_run": True})
        self.ids["/jobs/"] = {"id": self.send("POST", "/pacs/imports/", {"server": "main"})["id"]}
        self.send("POST", "/pacs/tests/", {"server": "main"})
        Image.objects.filter(pk=self.images[5]).update(accession=pseudonym("A1"))
        self.queries["/open/"] = self.bodies["POST", "/open/"] = {"accession": "A1"}

    def _features(self):
        self.send("POST", "/features/runs/", {"experiment": "icons"})
        feature = self.image.features.earliest("pk")
        matrices = self.client.get(f"{API}/matrices/").json()["results"]
        self.ids |= {
            "/features/": {"id": feature.pk},
            "/features/images/": {"id": self.image.pk, "key": feature.context.key},
            "/features/fits/": {"id": Fit.objects.latest("pk").pk},
            "/features/matrices/": {"id": next(m["id"] for m in matrices if not m["imported"])},
        }

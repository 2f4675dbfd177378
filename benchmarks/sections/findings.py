"""What the findings' models cost, and on the public data what they claim and what they find.

The timed collections have 14 made-up findings, of which the rarest is on one image in 4,000.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.collections import augmented, filled, inflate, label, perturbed  # Sets Django up.

# isort: split
from django.test import Client

from benchmarks.clock import clocked
from benchmarks.measure import Row, datasets, duration, race
from benchmarks.sections.accuracy import imported
from benchmarks.serving import IRMA, credentials, median_time, multipart, served
from features import encoder
from features.engine.executor import Model
from features.findings.models import fit_models
from features.findings.network import TEXTURE
from features.findings.readings import OUTLINED, PRESENT, UNREAD, Readings
from features.imaging.pictures import png
from retrieval.archive.findings import Statement, box, set_findings
from retrieval.archive.models import Collection, Findings
from retrieval.core.batching import chunks
from retrieval.pipeline import contexts
from retrieval.pipeline.findings import PLAN, models_of, prepare_findings
from retrieval.pipeline.readings import load_features, plan_for, readings_of
from retrieval.pipeline.roster import roster_of
from retrieval.pipeline.store import DatabaseStore

NAMES = [f"finding {letter}" for letter in "abcdefghijklmn"]
RATES = np.append(np.geomspace(0.2, 0.01, len(NAMES) - 1), 1 / 4000)

# In a process of its own, whose peak memory is the refit's.
REFIT = """
import pathlib, re, sys, time, django
django.setup()
from retrieval.archive.models import Collection
from retrieval.pipeline.findings import prepare_findings
start = time.perf_counter()
prepare_findings(Collection.objects.get(name=sys.argv[1]))
status = pathlib.Path("/proc/self/status").read_text()
print(time.perf_counter() - start, re.findall(r"VmHWM:\\s+(\\d+)", status)[0])
"""


def rows(quick: bool) -> Iterator[Row]:
    if not encoder.available():
        return
    yield importing(100 if quick else 4000)
    if quick:
        yield searching(300, 100)
        yield from refitting(300, 100, 60)
        return
    yield searching(12_000, 1000)
    yield searching(1_000_000, 1000)
    yield from refitting(3000, 1000, 10)
    yield from refitting(100_000, 1000, 60)
    if datasets():
        yield shuffled()
        yield from_marks()


def importing(count: int) -> Row:
    """One image in five has an outline."""
    present = np.random.default_rng(0).random((count, len(NAMES))) < RATES
    listed = ["|".join(np.compress(row, NAMES)) or "No Finding" for row in present]
    outlined = np.flatnonzero(present.any(axis=1))[: count // 5]
    tables = {
        "plain": ["image,label", *(f"{n}.png,{label(n)}" for n in range(count))],
        "read": [
            "image,label,findings",
            *(f"{n}.png,{label(n)},{listed[n]}" for n in range(count)),
        ],
        "boxes": ["image,finding,x,y,width,height"]
        + [f"{n}.png,{listed[n].split('|')[-1]},10,10,20,20" for n in outlined],
    }
    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch, "images")).mkdir()
        for number in range(count):
            (images / f"{number}.png").write_bytes(png(augmented(number)))
        for name, lines in tables.items():
            Path(scratch, f"{name}.csv").write_text("\n".join(lines))

        def seconds(name: str, *flags: str) -> float:
            given = str(images), "--labels", f"{name}.csv", "--collection", name, *flags
            run = partial(subprocess.check_output, cwd=scratch)
            return clocked(run, [*IRMA, "import_archive", *given])[0]

        filled(20, "best")  # Compiles the kernels.
        plain, read = seconds("plain"), seconds("read", "--outlines", "boxes.csv")
    assert models_of(Collection.objects.get(name="read"))
    return race(f"import {count:,} files with findings", read, plain, "without", must=1 / 1.5)


def searching(size: int, files: int) -> Row:
    collection = with_findings(min(size, 12_000), files, "best")
    if size > 12_000:
        inflate(collection, size)
    path = f"/api/v1/queries/?collection={collection.name}"
    uploads = [png(augmented(10**6 + 7 * number)) for number in range(files // 10)]
    answer = Client(SERVER_NAME="localhost").generic(
        *multipart(path, uploads[0]), headers=credentials(api=True)
    )
    assert len(json.loads(answer.content)["findings"]) == len(NAMES)
    with served() as server:
        upload = partial(server.upload, path)
        ours = min(median_time(upload, uploads) for _ in range(3))
        Findings.objects.filter(image__collection=collection).delete()
        collection.preparations.filter(plan=PLAN).delete()
        plain = min(median_time(upload, uploads) for _ in range(3))
    return race(f"upload, 14 findings, {size:,} images", ours, plain, "without", must=1 / 1.5)


def refitting(size: int, files: int, limit: float) -> Iterator[Row]:
    """After one more image has been given the rarest finding."""
    collection = with_findings(size, files, "icons")
    readings = readings_of(collection)
    rare = readings.states[:, -1] == PRESENT
    set_findings(collection, {int(readings.images.ids[~rare][-1]): [Statement(NAMES[-1], True)]})
    printed = subprocess.check_output([sys.executable, "-c", REFIT, collection.name])
    seconds, kilobytes = map(float, printed.split())
    what, megabytes = f"refit 14 findings, {size:,} images", kilobytes / 1024
    yield Row(what, duration(seconds), bar=f"{limit:g} s", met=seconds <= limit)
    yield Row(f"{what}: memory", f"{megabytes:,.0f} MB", bar="2 GB", met=megabytes <= 2048)
    models = models_of(collection)
    assert models
    used, there = models.summaries[NAMES[-1]].present, int(rare.sum()) + 1
    yield Row(f"{what}: the rarest's images", f"{used} of {there}", bar="all", met=used == there)


def with_findings(size: int, files: int, experiment: str) -> Collection:
    """Each finding is where a projection of the texture is highest, so that it can be learned.

    A fifth of a finding's images are outlined, up to as many as a fit reads.
    """
    collection, random = filled(size, experiment, files), np.random.default_rng(0)
    model, images = Model(plan_for(collection)), roster_of(collection).images
    originals = DatabaseStore([collection]).features(model, TEXTURE, images.take(np.arange(files)))
    textures, context = originals[np.arange(files)], contexts.context_id(model.contexts[TEXTURE])
    directions = random.standard_normal((textures.shape[1], len(NAMES)), np.float32)
    projections = [textures @ directions]
    for ids in chunks(images.ids[files:].tolist(), files):
        copies = perturbed(textures[: len(ids)], random)
        contexts.save(zip([context] * len(ids), ids, copies, strict=True))
        projections.append(copies @ directions)
    ranks = (-np.concatenate(projections)).argsort(axis=0).argsort(axis=0)
    present, outlined = ranks < RATES * size, ranks < np.minimum(RATES * size / 5, OUTLINED)
    outline = [box(0.3, 0.3, 0.5, 0.5)]
    for some in chunks(range(size), 1000):
        stated = {
            int(images.ids[row]): [
                Statement(name, bool(there), outlines=outline if drawn else ())
                for name, there, drawn in zip(NAMES, present[row], outlined[row], strict=True)
            ]
            for row in some
        }
        set_findings(collection, stated)
    prepare_findings(collection)
    return collection


def shuffled() -> Row:
    textures, readings = _public("nih")
    clean = 0
    for seed in range(20):
        states = np.random.default_rng(seed).permutation(readings.states)
        summaries = fit_models(textures, replace(readings, states=states)).summaries.values()
        clean += not any(summary.reliable for summary in summaries)
    what = f"nih, {len(readings.names)} shuffled findings: seeds with none reliable"
    return Row(what, f"{clean} of 20", bar="19", met=clean >= 19)


def from_marks(draws: int = 30) -> Row:
    """All other images are unread."""
    textures, readings = _public("fracatlas")
    truth = readings.states[:, readings.names.index("hardware")] == PRESENT
    random, states = np.random.default_rng(0), np.full((len(truth), draws), UNREAD, np.int8)
    for column in states.T:
        column[random.choice(np.flatnonzero(truth), 5, replace=False)] = PRESENT
    marked = replace(readings, names=tuple(map(str, range(draws))), states=states)
    shares, patients = [], readings.images.groups
    for scores, marks in zip(
        fit_models(textures, marked).scores(textures).T, states.T == PRESENT, strict=True
    ):
        order = np.argsort(-scores)
        passed = ~marks, ~np.isin(patients, patients[marks])
        shares.append([truth[order[each[order]][:20]].mean() for each in passed])
    share, others = np.mean(shares, axis=0)
    what, peer = (
        "fracatlas: hardware among the next 20, from five marks",
        f"other patients {others:.0%}",
    )
    return Row(what, f"{share:.0%}", peer, bar="30%, goal 60%", met=share >= 0.3)


def _public(data: str) -> tuple[NDArray[np.int8], Readings]:
    collection = Collection.objects.get(name=imported(data))
    readings = replace(readings_of(collection), outlines=())
    textures, readings = load_features(DatabaseStore([collection]), plan_for(collection), readings)
    return textures[np.arange(len(textures))], readings

"""Sorting unifesp without its labels, finding junk and copies among it, and grouping 120,000."""

import csv
import json
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.collections import filled, inflate
from benchmarks.installation import install
from benchmarks.measure import Row, datasets, duration
from benchmarks.serving import IRMA
from features import encoder
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection, Source, file_name
from retrieval.review.groups.offers import DUPLICATES, UNUSUAL, Offers

#: By the number of decisions, the share that must be right, and the goal.
BARS = {50: (0.8, 0.9), 100: (0.88, 0.96)}
SLICES, COPIES = 20, 25


def rows(quick: bool) -> Iterator[Row]:
    yield from _at_scale(20_000 if quick else 120_000)
    if (folder := datasets()) and not quick:
        yield from _on_unifesp(folder)


def _at_scale(size: int) -> Iterator[Row]:
    # It must be prepared at a size at which the experiment has its shortlist.
    experiment, least = ("best", 5000) if encoder.available() else ("icons", 17_000)
    collection = filled(least, experiment, files=500)
    collection.categories.all().delete()
    inflate(collection, size)
    start = time.perf_counter()
    lines = _irma("groups", "--collection", collection.name)
    seconds = time.perf_counter() - start
    # This is the largest child so far, so the real images are imported afterwards.
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    what = f"irma groups on {size:,} images, with duplicates"
    yield Row(what, duration(seconds), bar="60 s", met=seconds < 60)
    yield Row("Its memory", f"{gigabytes:.2f} GB", bar="2 GB", met=gigabytes < 2)
    Offers(None, collection)
    _name(collection, lines[0]["ids"][:1000], "first")
    start = time.perf_counter()
    Offers(None, collection).next()
    seconds = time.perf_counter() - start
    yield Row("The next group after a new label", duration(seconds), bar="3 s", met=seconds < 3)


def _on_unifesp(folder: Path) -> Iterator[Row]:
    with (folder / "unifesp" / "labels.csv").open() as table:
        truth = {f"{row['image']}.jpg": row["label"].split("|") for row in csv.DictReader(table)}
    source = Path(shutil.copytree(folder / "unifesp" / "images", install() / "unlabelled"))
    slices = sorted((folder / "not-radiographs").glob("*.jpg"))[:SLICES]
    for name in "plain", "mixed":
        if name == "mixed":
            copies = _add_copies(source)
            for path in slices:
                shutil.copy(path, source)
        _irma("import_archive", str(source), "--collection", name)
    for experiment in ["best", "icons"] if encoder.available() else ["icons"]:
        Collection.objects.filter(name__in=["plain", "mixed"]).update(default_experiment=experiment)
        for name in "plain", "mixed":
            _irma("run_experiment", experiment, "--collection", name)
        found = [*_sorting(truth), *_clearing({path.name for path in slices}, copies)]
        for what, value, bar, met in found:
            judged = experiment == "best"
            yield Row(
                f"{experiment}: {what}", value, bar=bar if judged else "", met=met or not judged
            )


Figure = tuple[str, str, str, bool]


def _sorting(truth: dict[str, list[str]]) -> Iterator[Figure]:
    """A decision gives a whole group the first label of its typical image. No stray is removed."""

    def figure(how: str, decisions: int, given: dict[str, str]) -> Figure:
        right = np.mean([given.get(name) in truth[name] for name in names.values()])
        least, goal = BARS[decisions]
        what = f"unifesp right after {decisions} decisions, {how}"
        return what, f"{right:.1%}", f"{least:.0%}, goal {goal:.0%}", bool(right >= least)

    collection = Collection.objects.get(name="plain")
    names = {pk: file_name(path) for pk, path in collection.images.values_list("pk", "path")}
    for count in BARS:
        lines = _irma("groups", "-n", str(count), "--collection", "plain")
        given = {name: truth[line["typical"]][0] for line in lines for name in line["members"]}
        yield figure("irma groups -n", count, given)
    given = {}
    for decisions in range(1, max(BARS) + 1):
        if offer := Offers(None, collection).next():
            label = truth[names[offer.typical]][0]
            _name(collection, offer.members, label)
            given |= {names[pk]: label for pk in offer.members}
        if decisions in BARS:
            rest = [each for each in Offers(None, collection).groups() if each.suggestions]
            suggested = {names[pk]: e.suggestions[0].text for e in rest for pk in e.members}
            yield figure("as the page asks", decisions, given | suggested)
    set_labels(collection, {pk: [] for pk in names}, None)


def _clearing(slices: set[str], copies: dict[str, str]) -> Iterator[Figure]:
    lines = _irma("groups", "--collection", "mixed")
    groups = [line for line in lines if line["kind"] != DUPLICATES]
    pure = [line for line in groups if slices.issuperset(line["members"])][:2]
    removed = sum(len(line["members"]) for line in pure) / len(slices)
    marked = sum(len(line["members"]) for line in pure if line["kind"] == UNUSUAL) / len(slices)
    yield "slices in two groups without a radiograph", f"{removed:.0%}", "90%", removed >= 0.9
    yield "those marked as unlike the rest", f"{marked:.0%}", "", True
    sets = [line["members"] for line in lines if line["kind"] == DUPLICATES]
    offered = {name: own for own in sets for name in own[1:]}
    found = np.mean([original in offered.get(copy, ()) for copy, original in copies.items()])
    rest = sum(len(line["members"]) for line in groups) - len(copies)
    wrong = len(offered.keys() - copies.keys()) / rest
    yield "copies offered as duplicates", f"{found:.0%}", "90%", bool(found >= 0.9)
    yield "other images offered as duplicates", f"{wrong:.1%}", "2%", wrong <= 0.02


def _add_copies(folder: Path) -> dict[str, str]:
    """Each loses up to a tenth at each side, and is reduced and compressed. Gives its original."""
    random, paths, copies = np.random.default_rng(2), sorted(folder.iterdir()), {}
    for number in random.choice(len(paths), COPIES, replace=False):
        image = Image.open(paths[number]).convert("L")
        left, top, right, bottom = random.uniform(0, 0.1, 4) * (image.size * 2)
        image = image.crop((left, top, image.width - right, image.height - bottom))
        width, height = (np.array(image.size) * random.uniform(0.5, 0.9)).astype(int).tolist()
        copy = folder / f"copy-{number}.jpg"
        image.resize((width, height)).save(copy, quality=int(random.integers(40, 80)))
        copies[copy.name] = paths[number].name
    return copies


def _name(collection: Collection, ids: list[int], label: str) -> None:
    set_labels(collection, {pk: [Given(label, Source.CONFIRMED)] for pk in ids}, None)


def _irma(*arguments: str) -> list[Any]:
    output = subprocess.check_output([*IRMA, *arguments, "--json"])
    return [json.loads(line) for line in output.splitlines()]

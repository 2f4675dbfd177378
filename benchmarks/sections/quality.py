"""Errors planted in nih and found by ``irma quality``, and how the checks grow."""

import csv
import json
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from benchmarks.alterations import altered
from benchmarks.installation import install
from benchmarks.measure import Row, datasets, duration, picture
from benchmarks.serving import IRMA
from features import encoder
from features.engine.executor import extract
from features.engine.network import ROOT
from features.engine.values import Candidates, Distances, References, Sample
from features.groups.space import positions, unit
from features.quality.checks import check
from features.quality.films import Films, SuspicionKind, folds_of
from features.quality.fitting import fit_checks
from features.quality.metric import patient_metric, patient_vector
from features.quality.network import ICON, PATCHES, STORED, TOKENS, quality_plan
from features.quality.signatures import patch_words, patient_signature

#: By kind, the errors that are planted, the share that must be caught, and the goal.
PLANTED = {
    SuspicionKind.WRONG_PATIENT: (60, 0.8, 0.97),
    SuspicionKind.MIRRORED: (60, 0.85, 0.99),
    SuspicionKind.WRONG_VIEW: (60, 0.85, 0.97),
    SuspicionKind.DUPLICATE: (90, 0.95, 1.0),
    SuspicionKind.NOT_A_RADIOGRAPH: (20, 0.0, 1.0),
}
FALSE_ALARMS, MOST_LISTED = 0.01, 0.03


def rows(quick: bool) -> Iterator[Row]:
    if not encoder.available():
        return
    yield from _growth((1200, 3600) if quick else (12_000, 120_000))
    if quick or not (root := datasets()):
        return
    yield _nearest(root / "nih")
    yield from _planted(root)
    for name in "unifesp", "knees":
        lines = _listed(name, root / name)
        share = len({line["id"] for line in lines}) / len(list((root / name / "images").iterdir()))
        kinds = ", ".join(f"{n} {k}" for k, n in Counter(line["kind"] for line in lines).items())
        yield Row(
            f"{name} as it is: listed", f"{share:.1%}", kinds, bar="3%", met=share <= MOST_LISTED
        )


def _nearest(folder: Path) -> Row:
    """The engine's same-patient distance, fitted without the query's fold of patients."""
    with (folder / "labels.csv").open() as file:
        table = list(csv.DictReader(file))
    pictures = (np.array(Image.open(folder / "images" / r["image"]).convert("L")) for r in table)
    patches = [extract(quality_plan(), [PATCHES], {ROOT: each})[PATCHES] for each in pictures]
    share = nearest_is_own(np.array(patches), np.array([int(r["patient"]) for r in table])).mean()
    what = "nih: the nearest film is the patient's"
    return Row(what, f"{share:.1%}", bar="80%, goal 95%", met=share >= 0.8)


def nearest_is_own(patches: NDArray[np.uint8], patients: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each film that has another of its patient."""
    same, folds = patients[:, None] == patients, folds_of(patients)
    nearest = np.zeros(len(patients), np.intp)
    for own in positions(folds):
        others = np.flatnonzero(folds != folds[own[0]])
        words = patch_words(Sample(patches[others]))
        signatures = np.array([patient_signature(each, words) for each in patches])
        strangers = (Candidates(np.flatnonzero(~same[row, others])) for row in others)
        metric = patient_metric(
            Sample(signatures[others]),
            Sample(Distances(each, np.zeros(len(each.rows))) for each in strangers),
        )
        vectors = unit(np.array([patient_vector(each, metric) for each in signatures], np.float32))
        cosines = vectors[own] @ vectors.T
        cosines[np.arange(len(own)), own] = -np.inf
        nearest[own] = cosines.argmax(axis=1)
    return np.asarray((patients[nearest] == patients)[same.sum(axis=1) > 1])


def _planted(root: Path) -> Iterator[Row]:
    folder = install() / "planted"
    truth, count = _plant(root, folder)
    lines = _listed("planted", folder)
    for kind, (_, must, goal) in PLANTED.items():
        listed = {line["name"] for line in lines if line["kind"] == kind}
        if kind is SuspicionKind.DUPLICATE:  # An enlarged copy is kept, and its original listed.
            listed = {name if name in truth else f"copy-{name}" for name in listed}
        planted = {name for name, own in truth.items() if own == kind}
        caught, false = len(listed & planted), len(listed - truth.keys()) / (count - len(truth))
        yield Row(
            f"nih, {kind}: caught",
            f"{caught} of {len(planted)}",
            f"{false:.1%} false alarms",
            bar=f"{must:.0%}, goal {goal:.0%}",
            met=caught >= must * len(planted) and false <= FALSE_ALARMS,
        )


def _plant(root: Path, folder: Path) -> tuple[dict[str, SuspicionKind], int]:
    """Writes nih with errors. Gives each faulty file's kind, and the number of files."""
    images, random = folder / "images", np.random.default_rng(7)
    images.mkdir(parents=True)
    with (root / "nih" / "labels.csv").open() as file:
        table = [{k: row[k] for k in ("image", "label", "patient")} for row in csv.DictReader(file)]
    for row in table:
        shutil.copyfile(root / "nih" / "images" / row["image"], images / row["image"])
    several = [name for name, n in Counter(row["patient"] for row in table).items() if n > 1]
    victims, hosts = iter(random.permutation(len(table))), iter(random.permutation(several))
    slices, truth = sorted((root / "not-radiographs").glob("*.jpg")), {}
    for kind, (count, _, _) in PLANTED.items():
        for number in range(count):
            row = table[next(victims)]
            image = Image.open(images / row["image"]).convert("L")
            match kind:
                case SuspicionKind.WRONG_PATIENT:
                    row["patient"] = next(str(host) for host in hosts if host != row["patient"])
                case SuspicionKind.MIRRORED:
                    ImageOps.mirror(image).save(images / row["image"], quality=95)
                case SuspicionKind.WRONG_VIEW:
                    row["label"] = "chest/AP" if row["label"] == "chest/PA" else "chest/PA"
                case SuspicionKind.DUPLICATE:
                    row = row | {"image": f"copy-{row['image']}", "patient": f"copy-{number}"}
                    altered(image, number, random)[0].save(images / row["image"], quality=90)
                    table.append(row)
                case SuspicionKind.NOT_A_RADIOGRAPH:
                    row = row | {"image": slices[number].name, "patient": f"slice-{number}"}
                    shutil.copyfile(slices[number], images / row["image"])
                    table.append(row)
            truth[row["image"]] = kind
    with (folder / "labels.csv").open("w") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    return truth, len(table)


def _listed(name: str, folder: Path) -> list[dict[str, Any]]:
    source = [str(folder / "images"), "--labels", str(folder / "labels.csv")]
    subprocess.check_output([*IRMA, "import_archive", *source, "--collection", name])
    output = subprocess.check_output([*IRMA, "quality", "--collection", name, "--json"])
    return [json.loads(line) for line in output.splitlines()]


def _growth(sizes: tuple[int, int]) -> Iterator[Row]:
    """The checks alone, without a database, by the process's CPU time."""
    pictures = [picture(number) for number in range(300)]
    features = [extract(quality_plan(), STORED, {ROOT: each}) for each in pictures]
    stored = {name: np.array([each[name] for each in features]) for name in STORED}
    fit, seconds = fit_checks(_inflated(stored, pictures, sizes[0])), []
    for size in sizes:
        films, start = _inflated(stored, pictures, size), time.process_time()
        check(fit, films)
        seconds.append(time.process_time() - start)
        yield Row(f"Checking {size:,} films", duration(seconds[-1]))
    growth = seconds[1] / seconds[0] / (sizes[1] / sizes[0])
    yield Row("Growth of the time per film", f"{growth:.2f}x", bar="1.5x", met=growth <= 1.5)


def _inflated(stored: dict[str, Any], pictures: list[Any], size: int) -> Films:
    """Patients with three noisy repeats of a film each, one in 200 of them misfiled."""
    random, patients = np.random.default_rng(0), np.arange(size) // 3
    slots = patients % len(pictures)
    features = {name: References(values, slots) for name, values in stored.items()}
    for name, noise in (TOKENS, 2), (ICON, 40):
        values = stored[name][slots]
        for row in values:
            row ^= random.integers(0, noise, row.shape, row.dtype)
        features[name] = References.of(values)
    patients[::200] = np.roll(patients[::200], 1)
    parts, views, sides = [("chest",)] * size, ["PA"] * size, [""] * size
    return Films(
        features, patients, parts, views, sides, lambda row: pictures[slots[row]], lambda row: None
    )

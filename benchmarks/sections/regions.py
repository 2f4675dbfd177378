"""The search by region: registration, crops, names, time and size.

Its constants were chosen on the images at even positions of irma-2007, so cases come from the odd.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import regions_cases as cases
from benchmarks.measure import Row, best_time, datasets, duration, pictures
from features import encoder
from features.codes import Level, class_at, parse_code
from features.engine.executor import Answer, Values, answer, compute
from features.engine.memory import Collection
from features.engine.network import BOX, CANDIDATES, LABELS, ROOT
from features.engine.plan import Plan, Scope
from features.engine.types import Picture
from features.engine.values import Candidates, References
from features.experiments import experiments
from features.phantoms import REGIONS, phantom
from features.regions.blobs import FIRST, blobs, read_blobs
from features.regions.boxes import centres, overlap, sizes
from features.regions.identification import carry
from features.regions.registration import Registration, in_contrast_of, prototypes_in, register_to

LARGE, MOST_BYTES, MOST_SLOWER = 12_000, 20_000, 4
#: A name has landed if it is this near its structure, as a share of the picture.
NEAR = 0.05


def rows(quick: bool) -> Iterator[Row]:
    if not encoder.available():
        yield Row("Search by region", "skipped: it needs the encoder")
        return
    yield _names(4 if quick else 20)
    if not (folder := datasets()):
        yield Row("Search by region on irma-2007", "skipped: IRMA_DATASETS is not set")
        return
    table = (folder / "irma-2007" / "labels.csv").read_text().split()
    by_name = dict(line.split(";") for line in table)
    files = sorted((folder / "irma-2007" / "images").iterdir())
    codes = [str(parse_code(by_name[file.stem])) for file in files]
    archive = Archive(pictures(len(files)), codes)
    held_out = range(1, len(files), 10 if quick else 2)
    yield from _registration(archive, held_out)
    yield from _crops(archive, held_out)
    yield from _costs(archive)


class Archive:
    def __init__(self, images: list[Picture], codes: list[str]) -> None:
        self.pictures, self.codes, self.collection = images, codes, Collection(images, codes)
        self._prepared: dict[tuple[str, int], tuple[Plan, Values]] = {}

    def prepared(self, name: str, size: int = 0) -> tuple[Plan, Values]:
        """The plan and all that its queries share. A ``size`` is reached by repeating images."""
        if (name, size) not in self._prepared:
            rows = np.arange(size or len(self.pictures)) % len(self.pictures)
            plan = Plan.of(experiments()[name]).for_size(len(rows))
            shared = self.collection.shared(plan)
            for step in plan.in_scope(Scope.REFERENCES):
                shared[step.name] = References.of(shared[step.name][rows])
            shared |= {LABELS: shared[LABELS].take(rows), CANDIDATES: Candidates.all(len(rows))}
            self._prepared[name, size] = plan, shared
        return self._prepared[name, size]

    def ask(self, name: str, picture: Picture, size: int = 0, **given: Any) -> Answer:
        plan, shared = self.prepared(name, size)
        return answer(plan, shared | given, {ROOT: picture}, lambda: picture)


def _share(what: str, hits: list[bool], must: float = 0, goal: float = 0) -> Row:
    bar = (f"{must:.0%}" if must else "") + (f", goal {goal:.0%}" if goal else "")
    share = float(np.mean(hits))
    return Row(what, f"{share:.1%} of {len(hits)}", bar=bar, met=share >= must)


def _registration(archive: Archive, held_out: range) -> Iterator[Row]:
    known = prototypes_in(archive.prepared("regions")[1]["prototypes"])
    recovered, consistent = [], []
    for row in held_out:
        picture, prototype = archive.pictures[row], known[archive.codes[row]][:2]
        changed, pose = cases.moved(picture, row)
        found = register_to(*cases.icon(picture), *cases.icon(changed)).pose
        recovered.append(cases.miss(found, pose, picture) < 0.02)
        before, after = (register_to(*prototype, *cases.icon(p)).pose for p in (picture, changed))
        turn = complex(*after[:2]) / complex(*before[:2])
        shift = complex(*after[2:]) - turn * complex(*before[2:])
        implied = np.array([turn.real, turn.imag, shift.real, shift.imag])
        consistent.append(cases.miss(implied, pose, picture) < 0.02)
    yield _share("Known motion recovered to 2 % of the width", recovered, 0.9)
    yield _share("The same, by way of another patient's prototype", consistent)

    large = [code for code in known if archive.codes.count(code) >= 20]
    ratios = [_remaining(archive, code, known[code][:2]) for code in large]
    lowered = _share("Categories of 20 or more brought nearer", [r < 1 for r in ratios], 1)
    yield replace(lowered, peer=f"{min(ratios):.2f} to {max(ratios):.2f} of contrast alone")


def _remaining(archive: Archive, code: str, prototype: Any) -> float:
    """The mean distance to the prototype, over that with only the contrast registered."""

    def distances(picture: Picture) -> tuple[float, float]:
        found: Registration = register_to(*prototype, *cases.icon(picture))
        unmoved = in_contrast_of(found.prototype, cases.icon(picture)[0])
        return found.distance, replace(found, picture=unmoved).distance

    members = [p for p, c in zip(archive.pictures, archive.codes, strict=True) if c == code]
    after, before = np.mean([distances(picture) for picture in members], axis=0)
    return float(after / before)


def _crops(archive: Archive, held_out: range) -> Iterator[Row]:
    regions = [class_at(code, Level.REGION) for code in archive.codes]
    first, placed, ours, best = [], [], [], []
    for row in held_out:
        cut, box = cases.crop(archive.pictures[row], row)
        found = archive.ask("regions", cut)
        first.append(found.distances.nearest(1)[0][0] == row)
        if first[-1] and found.matches:
            placed.append(bool(overlap(np.array(found.matches.by_row()[row]), box) >= 0.5))
        others = {CANDIDATES: Candidates(np.delete(np.arange(len(regions)), row))}
        for hits, tried in (ours, found.again(others)), (best, archive.ask("best", cut, **others)):
            hits.append(regions[tried.distances.nearest(1)[0][0]] == regions[row])
    yield _share("A crop finds its source first", first, 0.8, 0.95)
    yield _share("Of those, the box overlaps by 0.5", placed, 0.8)
    region = _share("Without its source, the first hit has its region", ours, 0.85, 0.95)
    yield replace(
        region, peer=f"best {np.mean(best):.1%}", met=region.met and sum(ours) > sum(best)
    )


def _names(each: int) -> Row:
    """Each landmark names the prototype's nearest small blob, and keeps its place within it."""
    drawn = [phantom(region, seed, 256) for region in REGIONS for seed in range(2 * each)]
    archive = Archive([p.pixels for p in drawn], [p.code for p in drawn])
    plan, shared = archive.prepared("regions")
    statistics, landed = shared["statistics"], []
    for code, (picture, aspect, patches) in prototypes_in(shared["prototypes"]).items():
        members = [p for p in drawn if p.code == code]
        source = next(p for p in members if np.array_equal(cases.icon(p.pixels)[0], picture))
        points = np.array([*source.landmarks.values()])[:, ::-1]
        small = np.array([blob.box for blob in read_blobs(blobs(patches, statistics))[FIRST[3] :]])
        named = small[np.linalg.norm(centres(small) - points[:, None], axis=2).argmin(axis=1)]
        for target in (p for p in members if p is not source):
            registration = register_to(picture, aspect, *cases.icon(target.pixels))
            own = compute(plan, "patches", {ROOT: target.pixels})
            found = carry(named, patches, own, registration, statistics).found
            there = centres(found) + (points - centres(named)) * sizes(found) / sizes(named)
            truth = np.array([*target.landmarks.values()])[:, ::-1]
            landed += (np.linalg.norm(there - truth, axis=1) < NEAR).tolist()
    return _share("A name lands within 5 % of its structure, on phantoms", landed, 0.9)


def _costs(archive: Archive) -> Iterator[Row]:
    def seconds(name: str, queries: list[Picture], **given: Any) -> float:
        def work() -> None:
            for query in queries:
                archive.ask(name, query, LARGE, **given).distances.nearest(10)

        return best_time(work, 3) / len(queries)

    wholes = archive.pictures[1:20:2]
    whole = seconds("best", wholes)
    kinds = {
        "A drawn box": seconds("regions", wholes, **{BOX: np.array([0.2, 0.2, 0.45, 0.45])}),
        "A crop": seconds("regions", [cases.crop(p, n)[0] for n, p in enumerate(wholes)]),
    }
    for kind, time in kinds.items():
        what, met = f"{kind} on {LARGE:,} images", time <= MOST_SLOWER * whole
        yield Row(what, duration(time), f"best {duration(whole)}", whole / time, "0.25x", met)
    plan, shared = archive.prepared("regions")
    size = sum(shared[step.name][0].nbytes for step in plan.in_scope(Scope.REFERENCES))
    yield Row("The index, an image", f"{size:,} bytes", bar="20 KB", met=size <= MOST_BYTES)

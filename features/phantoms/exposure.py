"""Poses a drawn body in the beam and exposes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from features.phantoms import abdomen, breast, chest, lesions, limbs, skull, spine
from features.phantoms.body import EXTENT, MARGIN, STEP, Body, Drawing
from features.phantoms.shapes import Points


@dataclass(frozen=True, eq=False)
class Phantom:
    """``landmarks`` gives structures' (row, column) as fractions of the picture.

    ``outlines`` gives the points around each finding in the same way.
    """

    pixels: NDArray[np.uint8] = field(repr=False)
    code: str
    region: str
    landmarks: dict[str, tuple[float, float]]
    outlines: dict[str, list[tuple[float, float]]] = field(default_factory=dict, repr=False)


class Projection(NamedTuple):
    code: str
    draw: Callable[[Body], None]
    aspect: float  # The usual cassette's width over its height.


_VIEWS = {
    "skull": (
        Projection("1121-120-200-700", skull.frontal, 0.8),
        Projection("1121-220-230-700", skull.lateral, 1.1),
    ),
    "spine": (
        Projection("1121-120-330-700", spine.frontal, 0.5),
        Projection("1121-210-330-700", spine.lateral, 0.55),
    ),
    "limbs": (
        Projection("1121-110-414-700", limbs.hand, 0.75),
        Projection("1121-120-942-700", limbs.knee, 0.6),
    ),
    "chest": (
        Projection("1123-110-500-000", chest.frontal, 1.0),
        Projection("1123-211-500-000", chest.lateral, 0.82),
    ),
    "breast": (
        Projection("1124-310-610-625", breast.craniocaudal, 0.72),
        Projection("1124-410-610-625", breast.oblique, 0.72),
    ),
    "abdomen": (
        Projection("1121-115-700-400", abdomen.upright, 0.8),
        Projection("1121-120-800-700", abdomen.pelvis, 1.22),
    ),
}
REGIONS = tuple(_VIEWS)
#: By a view's drawing, the findings that it can show.
_LESIONS: dict[Callable[[Body], None], dict[str, lesions.Lesion]] = {
    chest.frontal: {"nodule": lesions.nodule},
    limbs.knee: {"fracture": lesions.fracture, "plate": lesions.plate},
}

# Drawing costs more than exposing, so seeds share a few anatomies and differ in all the rest.
_ANATOMIES = 5


def phantom(
    region: str,
    seed: int,
    side: int = 384,
    findings: Sequence[str] = (),
    patient: int | None = None,
    bend: float = 0,
) -> Phantom:
    """A radiograph whose longer side is ``side``. Even and odd seeds give the region's two views.

    The same seed gives the same body in the same pose at any size. A frontal chest can have the
    finding "nodule", and a knee "fracture" and "plate". They change nothing else in the picture.
    A ``patient`` has a body that no other has, which each seed poses and exposes anew. ``bend``
    displaces its parts by about this share of the picture, so that no two films overlay exactly.
    """
    if region not in _VIEWS:
        raise ValueError(f"No phantom of {region!r}; the regions are {', '.join(REGIONS)}.")
    turn, parity = divmod(seed, 2)
    view = _VIEWS[region][parity]
    anatomy = turn % _ANATOMIES if patient is None else _ANATOMIES + patient
    body = _body(view, anatomy, 160 if side <= 128 else 512)
    random = np.random.default_rng([REGIONS.index(region), seed])
    possible = _LESIONS.get(view.draw, {})
    if unknown := set(findings) - possible.keys():
        raise ValueError(f"This view of the {region} cannot show {', '.join(sorted(unknown))}.")
    shapes: list[Points] = []
    if findings:
        wanted = [possible[name] for name in findings]
        body, shapes = lesions.with_lesions(body, wanted, random.spawn(1)[0])

    aspect = view.aspect * random.uniform(0.92, 1.08)
    frame = np.array([min(aspect, 1), min(1 / aspect, 1)])
    pose = _pose(frame, random)
    columns, rows = np.maximum(1, np.rint(frame * side)).astype(int).tolist()
    attenuation = _project(body, pose, rows, columns, random)
    if patient is not None:
        attenuation = attenuation * _markings(patient, rows, columns)
    shifts = np.random.default_rng([REGIONS.index(region), seed, 1]).normal(0, bend, (2, 7, 7))
    pixels = _expose(_bent(attenuation, shifts) if bend else attenuation, random)

    def locate(point: tuple[float, float]) -> tuple[float, float]:
        place = np.array(_locate(point, pose))
        row, column = (place - _shifts_at(shifts, place[:, None])[:, 0] if bend else place).tolist()
        return row, column

    landmarks = {name: locate(point) for name, point in body.landmarks.items()}
    outlines = {
        name: [locate(point) for point in shape.tolist()]
        for name, shape in zip(findings, shapes, strict=True)
    }
    return Phantom(pixels, view.code, region, landmarks, outlines)


@lru_cache(maxsize=2 * len(REGIONS) * _ANATOMIES)
def _body(view: Projection, anatomy: int, resolution: int) -> Drawing:
    body = Body(resolution, np.random.default_rng([anatomy, *view.code.encode()]))
    view.draw(body)
    return body.finish()


def _pose(frame: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float64]:
    """The homography from fractions of the picture to the drawing's coordinates."""
    angle = random.uniform(-0.07, 0.07)
    width, height = 100 * frame * random.uniform(0.94, 1.06) * random.uniform(0.96, 1.04, 2)
    cos, sin = np.cos(angle), np.sin(angle)
    centred = np.array([[width, 0, -width / 2], [0, height, -height / 2], [0, 0, 1]])
    tilted = np.array([[cos, -sin, 0], [sin, cos, 0], [*random.uniform(-6e-4, 6e-4, 2), 1]])
    x, y = 50 + random.uniform(-3, 3, 2)
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ tilted @ centred


def _project(
    body: Drawing, pose: NDArray[np.float64], rows: int, columns: int, random: np.random.Generator
) -> NDArray[np.float32]:
    """Attenuation along each ray, for a patient of some weight and bone density."""
    weight, density = random.uniform(0.8 * STEP, 1.2 * STEP, 2).astype(np.float32)
    attenuation = body.tissue * weight + body.bones * density
    scale = len(attenuation) / EXTENT
    to_drawing = np.array([[scale, 0, MARGIN * scale], [0, scale, MARGIN * scale], [0, 0, 1]])
    mapping = to_drawing @ pose @ np.diag([1 / columns, 1 / rows, 1])
    projected = Image.fromarray(attenuation).transform(
        (columns, rows),
        Image.Transform.PERSPECTIVE,
        (mapping / mapping[2, 2]).ravel()[:8].tolist(),
        Image.Resampling.BILINEAR,
    )
    return np.asarray(projected)


def _markings(patient: int, rows: int, columns: int) -> NDArray[np.float32]:
    """A pattern of soft tissue whose grain, direction and strength are one patient's own."""
    random = np.random.default_rng(patient)
    down, across = np.rint(np.exp(random.uniform(np.log(14), np.log(90), 2))).astype(int)
    grain = Image.fromarray(random.standard_normal((down, across), np.float32))
    pattern = np.asarray(grain.resize((columns, rows), Image.Resampling.BICUBIC))
    # A strong pattern that is fine in both directions would look like no radiograph.
    strength = min(random.uniform(0.03, 0.09), 3.5 / min(down, across))
    return np.asarray(1 + strength * pattern, np.float32)


def _shifts_at(shifts: NDArray[np.float64], places: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolates a coarse grid of displacements. Both are in fractions of the picture."""
    from scipy.ndimage import map_coordinates  # Slow to load, and seldom needed.

    at = places * (shifts.shape[1] - 1)
    return np.array([map_coordinates(each, at, order=2, mode="nearest") for each in shifts])


def _bent(picture: NDArray[np.float32], shifts: NDArray[np.float64]) -> NDArray[np.float32]:
    from scipy.ndimage import map_coordinates

    sides = np.reshape(picture.shape, (2, 1, 1))
    places = np.indices(picture.shape) / sides
    sources = (places + _shifts_at(shifts, places)) * sides
    return np.asarray(map_coordinates(picture, sources, order=1, mode="nearest"))


def _expose(attenuation: NDArray[np.float32], random: np.random.Generator) -> NDArray[np.uint8]:
    """Beer's law, a film's response, and mottle that grows where few photons arrive."""
    dose = random.uniform(0.88, 1.3)
    absorbed = 1 - np.exp(attenuation * (-1.25 / dose))
    fog, gamma, mottle = random.uniform((2, 1.15, 1.5), (18, 1.5, 4)).tolist()
    grey = fog + (255 - fog) * absorbed**gamma
    grey += random.standard_normal(grey.shape, np.float32) * (0.3 + absorbed) * (mottle / dose)
    return grey.clip(0, 255).astype(np.uint8)


def _locate(point: tuple[float, float], pose: NDArray[np.float64]) -> tuple[float, float]:
    column, row, depth = np.linalg.solve(pose, [*point, 1]).tolist()
    return row / depth, column / depth

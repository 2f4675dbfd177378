"""How the feature browser shows each step of the search by region."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from features.codes import describe
from features.engine.types import Box, Fit, Maps, Picture
from features.regions.blobs import SCALES, Blobs, read_blobs
from features.regions.boxes import Floats
from features.regions.identification import Identities
from features.regions.local import MAP_NAMES
from features.regions.registration import Registrations
from features.regions.selection import Selection
from features.visualisation import pictures as drawing
from features.visualisation.panels import PANELS, Panel, View, shows

SIDE = 384


@shows("blobs")
def _blobs(rows: Blobs, picture: Picture | None) -> View:
    found = read_blobs(rows)
    panels = [
        Panel(f"{count} blobs", _over(picture, [("", b.outline()) for b in found if b.scale == n]))
        for n, count in enumerate(SCALES)
        if n
    ]
    facts = {
        f"blob {b.number}": f"at {b.x:.2f}, {b.y:.2f}; part of {b.parent}; beside {b.neighbours}"
        for b in found[1:]
    }
    return View([panels[1], panels[2], panels[0]], facts)


@shows("box")
def _box(box: Box, picture: Picture | None) -> View:
    facts = {"left, top, right, bottom": ", ".join(f"{side:.2f}" for side in box)}
    return View([Panel("", _over(picture, [("", _corners(box))]))], facts)


@shows("identities")
def _identities(identities: Identities, picture: Picture | None) -> View:
    def numbered(boxes: Floats) -> list[tuple[str, Floats]]:
        return [(str(number), _corners(box)) for number, box in enumerate(boxes, 1)]

    if not (registration := identities.registration):
        return View(facts={"blobs": "none: no category has a prototype"})
    prototype = _framed(registration.prototype, registration.frames[0])
    panels = [
        Panel("on the prototype", _over(prototype, numbered(identities.known))),
        Panel("found in this image", _over(picture, numbered(identities.found))),
    ]
    sure = enumerate(identities.confidences, 1)
    return View(panels, {f"blob {number}": f"{share:.0%} sure" for number, share in sure})


@shows("registrations")
def _registrations(registrations: Registrations, picture: Picture | None) -> View:
    view = View()
    for category, (probability, found) in registrations.found.items():
        name, turn, (x, y) = describe(category), complex(*found.pose[:2]), found.pose[2:]
        pictures = {
            f"prototype of {name}": found.prototype,
            "this image, registered": found.picture,
            "the difference": drawing.heat(found.picture - found.prototype.astype(float)),
        }
        view.panels.extend(Panel(c, _framed(p, found.frames[0])) for c, p in pictures.items())
        view.facts[f"{name} ({probability:.0%})"] = (
            f"shift {x:+.2f}, {y:+.2f}; rotation {np.angle(turn, deg=True):+.1f}°; "
            f"scale {abs(turn):.2f}; distance {found.distance:.1f}"
        )
    return view


@shows("prototypes")
def _prototypes(fit: Fit, picture: Picture | None) -> View:
    shown = zip(fit["names"][:PANELS], fit["pictures"], fit["aspects"], strict=False)
    panels = [Panel(describe(n), _framed(p, np.append(np.exp(a), 1))) for n, p, a in shown]
    return View(panels, {"categories": str(len(fit["names"]))})


@shows("local maps")
def _local_maps(maps: Maps, picture: Picture | None) -> View:
    return View([Panel(name, drawing.grey(m)) for name, m in zip(MAP_NAMES, maps, strict=True)])


@shows("ridges")
def _ridges(maps: Maps, picture: Picture | None) -> View:
    panels = [Panel("ridges", drawing.grey(each)) for each in maps]
    return View(panels, {"applies": "yes" if panels else "no: a chest is not likely"})


@shows("selection")
def _selection(weights: Selection, picture: Picture | None) -> View:
    uses = np.linalg.norm(weights, axis=1)
    facts = {name: f"{use:.3f}" for name, use in zip(MAP_NAMES[::-1], uses[::-1], strict=False)}
    panels = [
        Panel.heat("the discriminants' weights", weights, "discriminant", "channel"),
        Panel.bars("each channel's weight: tokens, then maps", uses, "channel", "weight"),
    ]
    return View(panels, {"mean of all channels": f"{uses.mean():.3f}", **facts})


def _over(picture: Picture | None, shapes: Iterable[tuple[str, Floats]]) -> drawing.Pixels:
    """Outlines with their captions, over the picture or else over black."""
    ground = np.zeros((1, 1), np.uint8) if picture is None else picture
    image = Image.fromarray(_framed(ground, np.array(ground.shape[::-1]))).convert("RGB")
    pen = ImageDraw.Draw(image)
    for number, (caption, outline) in enumerate(shapes):
        colour, points = (drawing.BLUE, drawing.ORANGE)[number % 2], outline * image.size
        pen.polygon(points.ravel().tolist(), outline=colour, width=2)
        pen.text(tuple(points.mean(axis=0)), caption, colour, anchor="mm", font_size=18)
    return np.asarray(image)


def _framed(pixels: drawing.Pixels, size: Any) -> drawing.Pixels:
    width, height = np.ceil(size * SIDE / size.max()).astype(int).tolist()
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def _corners(box: Box) -> Floats:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]

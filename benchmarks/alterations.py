"""The ways in which a copy of a film comes to differ from it."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageOps

Random = np.random.Generator


def _cropped(image: Image.Image, random: Random) -> Image.Image:
    left, top, right, bottom = random.uniform(0, 0.12, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def _rescaled(image: Image.Image, random: Random) -> Image.Image:
    width, height = (np.array(image.size) * random.uniform(0.4, 1.3)).astype(int).tolist()
    return image.resize((width, height))


def _compressed(image: Image.Image, random: Random) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(random.integers(20, 70)))
    return Image.open(file)


def _windowed(image: Image.Image, random: Random) -> Image.Image:
    low, high, gamma = random.uniform([-0.1, 0.85, -0.5], [0.15, 1.1, 0.5])
    grey = ((np.asarray(image) / 255 - low) / (high - low)).clip(0, 1) ** np.exp(gamma)
    return Image.fromarray(np.rint(255 * grey).astype(np.uint8))


def _marked(image: Image.Image, random: Random) -> Image.Image:
    marked, place = image.copy(), random.uniform(0.02, [0.6, 0.85]) * image.size
    ImageDraw.Draw(marked).text(tuple(place), "R COPY", 255, font_size=image.height / 12)
    return marked


ALTERATIONS: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "cropped": _cropped,
    "contrast": _windowed,
    "marked": _marked,
    "inverted": lambda image, random: ImageOps.invert(image),
    "mirrored": lambda image, random: ImageOps.mirror(image),
    "turned": lambda image, random: image.rotate(90 * int(random.integers(1, 4)), expand=True),
    "tilted": lambda image, random: image.rotate(random.uniform(-4, 4), Image.Resampling.BILINEAR),
    "rescaled": _rescaled,
    "compressed": _compressed,
}


def altered(image: Image.Image, number: int, random: Random) -> tuple[Image.Image, list[str]]:
    """The copy with this number has that alteration, and each of the others by a chance of 15 %."""
    chosen = random.random(len(ALTERATIONS)) < 0.15
    chosen[number % len(ALTERATIONS)] = True
    names = [name for name, wanted in zip(ALTERATIONS, chosen, strict=True) if wanted]
    for name in names:
        image = ALTERATIONS[name](image, random)
    return image, names

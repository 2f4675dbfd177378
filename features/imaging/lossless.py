"""A file's picture as a PNG that has all of its grey levels and nothing of its header."""

import io
from typing import Any

import numpy as np
from PIL import Image

from features.imaging.depth import DeepPicture, read_deep
from features.imaging.pictures import png
from features.imaging.reading import read_radiograph


def read_as_png(data: bytes, **reading: Any) -> bytes:
    """Upright, with bone bright. It takes the keywords of ``read_deep``, and raises as that does.

    A picture that 8 bits can show whole is written as it is shown. Any other has 16 bits, with one
    step for each step of the original and with no window applied.
    """
    deep = read_deep(data, **reading)
    if deep.values.dtype == np.uint8:
        is_plain = deep.curve == DeepPicture().curve
        shown = deep.values if is_plain else read_radiograph(data, **reading).pixels
        if is_plain or len(np.unique(shown)) >= len(np.unique(deep.values)):
            return png(shown)
    # A reader counts from the darkest value, so the file reads back as the very same numbers.
    values, file = deep.values - deep.values.min(), io.BytesIO()
    Image.fromarray(values.astype(np.uint16, copy=False)).save(file, "PNG", compress_level=1)
    return file.getvalue()

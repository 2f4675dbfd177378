"""A method that misbehaves for one picture. The decoders import it from here."""

import os

import numpy as np

from features.engine.methods import method
from features.engine.types import Picture, Vector


@method()
def fragile(picture: Picture, *, victim: int = 0, crash: bool = False) -> Vector:
    """The mean of each row, unless the picture's greys add up to ``victim``."""
    if picture.sum() == victim:
        if crash:
            os._exit(1)
        raise ValueError("Not this one.")
    return picture.mean(axis=1, dtype=np.float32)

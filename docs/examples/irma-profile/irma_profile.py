from typing import Literal

from features.engine.methods import method
from features.engine.types import Picture, Vector


@method(version=1)
def profile(picture: Picture, *, of: Literal["rows", "columns"] = "rows") -> Vector:
    """The mean grey value of each row or column."""
    return picture.mean(axis=1 if of == "rows" else 0, dtype="float32")

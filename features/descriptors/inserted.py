"""Features that were computed elsewhere."""

from features.engine.methods import method
from features.engine.types import Vector


@method(caption=lambda name: name)
def inserted(*, name: str = "") -> Vector:
    """The vector that `irma insert_features` stored for an archive image under this ``name``.

    Images without one are left out, and an uploaded file cannot be searched with.
    """
    raise ValueError(
        f"The feature {name!r} is computed elsewhere, and none was inserted for this image. "
        "Start from an archive image that has it, or choose another experiment."
    )

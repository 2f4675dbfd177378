"""The vector collector: the step from one image's feature to all references' features."""

from features.engine.methods import method
from features.engine.types import Array
from features.engine.values import References


@method()
def collect(feature: Array) -> References[Array]:
    """Gather a feature of every reference into one array, for a distance to scan.

    Whatever feeds a collector is kept in the collection's index, so it must have the same shape for
    every image and must not depend on labels.
    """
    return References.of(feature)

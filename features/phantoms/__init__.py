"""Synthetic radiographs, drawn in code, for the demo and the tests."""

from features.phantoms.exposure import REGIONS, Phantom, phantom

__all__ = ["REGIONS", "Phantom", "phantom"]

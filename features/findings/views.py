"""How the feature browser shows a texture and the findings' models."""

from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.types import Fit
from features.findings.models import ALL, FindingModels, Summary
from features.visualisation import pictures
from features.visualisation.panels import PANELS, Panel, View, layout, shows
from features.visualisation.pictures import Pixels


@shows("texture")
def _texture(texture: NDArray[Any], picture: Pixels | None) -> View:
    return View(
        [Panel("how each two directions vary together", _square(texture))],
        {"shape": layout(texture)},
    )


@shows("finding models")
def _models(fit: Fit, picture: Pixels | None) -> View:
    models = FindingModels(fit)
    weights = zip(models.names[:PANELS], fit["weights"][ALL], strict=False)
    panels = [Panel(f"weights for {name}", _square(own)) for name, own in weights]
    return View(panels, {name: _described(each) for name, each in models.summaries.items()})


def _square(upper: NDArray[Any]) -> Pixels:
    square = np.zeros((isqrt(2 * len(upper)),) * 2, np.float32)
    triangle = np.triu_indices(len(square))
    square[triangle] = square.T[triangle] = upper
    return pictures.grey(square)


def _described(summary: Summary) -> str:
    parts = ["reliable" if summary.reliable else "not reliable"]
    if summary.auc is not None:
        parts.append(f"AUC {summary.auc:.2f} within categories")
    counts = f"{summary.present} present, {summary.absent} absent, {summary.outlined} outlined"
    return "; ".join([*parts, f"taught by {counts}"])

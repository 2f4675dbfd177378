"""The pretrained encoder's view of a picture, as a small grid of tokens."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.descriptors.pooling import gaussian_cells
from features.encoder.registry import DEFAULT, EncoderName, fingerprint
from features.encoder.session import load
from features.engine.methods import Range, method
from features.engine.types import ARRAY, FeatureType, Picture

TOKENS = FeatureType("tokens", "An encoder's tokens, rows x columns x channels.", ARRAY)
Tokens = Annotated[NDArray[np.int8], TOKENS]

#: What the tokens' root mean square becomes in int8. Few values are beyond eight times that.
UNIT = 16


def _caption(cells: int, encoder: str) -> str:
    return f"{cells}x{cells}" if encoder == DEFAULT else f"{cells}x{cells}, {encoder}"


@method(fingerprint=fingerprint, caption=_caption)
def encode(
    picture: Picture, *, cells: Annotated[int, Range(1, 16)] = 3, encoder: EncoderName = DEFAULT
) -> Tokens:
    """The pretrained encoder's patch tokens, averaged over a grid of overlapping cells."""
    check_picture(picture)
    tokens = load(encoder).tokens_for("encode", picture)
    # einsum adds in one order, whereas BLAS would split the sum by its number of threads.
    rows = np.einsum("ai,ijc->ajc", gaussian_cells(cells, tokens.shape[0]), tokens)
    pooled = np.einsum("bj,ajc->abc", gaussian_cells(cells, tokens.shape[1]), rows)
    return to_int8(pooled * (UNIT / (np.sqrt(np.square(pooled).mean()) or 1)))


def to_int8(values: NDArray[Any]) -> NDArray[np.int8]:
    return np.clip(np.rint(values), -127, 127).astype(np.int8)

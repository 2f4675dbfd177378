"""The score above which a film is listed, from a collection that may hold errors itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: At most this share of a collection is taken to be wrong in one way.
MOST_ERRORS = 0.2
#: The share of errors, the clearest, by which they are counted, and that for a closer count.
CLEAR, NEARLY_ALL = 0.75, 0.95


def limit_for(observed: NDArray[Any], errors: NDArray[Any], false_alarms: float) -> float:
    """The least score that only ``false_alarms`` of the sound films exceed.

    ``observed`` holds the scores of the films as they are, and ``errors`` those of errors made on
    purpose. Most real errors score as most of the made ones do, where hardly a sound film does.
    That tells how many there are, and so how many to expect above any other score.
    """
    scores, errors = np.sort(observed)[::-1], np.sort(errors)
    rough, close = (
        (scores > np.quantile(errors, 1 - share)).sum() / share for share in (CLEAR, NEARLY_ALL)
    )
    # The closer count may take in sound films, so it holds only within the rough one's deviation.
    deviation = max(np.sqrt(rough * (1 - CLEAR) / CLEAR), 1)
    wrong = min(close, rough + deviation, MOST_ERRORS * len(scores))
    expected = wrong * (1 - np.searchsorted(errors, scores, "right") / len(errors))
    sound_above = np.arange(len(scores)) - expected
    return float(scores[sound_above <= false_alarms * (len(scores) - wrong)][-1])

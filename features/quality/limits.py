"""The score above which a film is listed, from a collection that may hold errors itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: At most this share of a collection is taken to be wrong in one way.
MOST_ERRORS = 0.2
#: The share of errors, the clearest, by which they are counted.
CLEAR = 0.75


def limit_for(observed: NDArray[Any], errors: NDArray[Any], false_alarms: float) -> float:
    """The least score that only ``false_alarms`` of the sound films exceed.

    ``observed`` holds the scores of the films as they are, and ``errors`` those of errors made on
    purpose. Most real errors score as most of the made ones do, where hardly a sound film does.
    That tells how many there are, and so how many to expect above any other score.
    """
    scores, errors = np.sort(observed)[::-1], np.sort(errors)
    clear = (scores > np.quantile(errors, 1 - CLEAR)).sum()
    wrong = min(clear / CLEAR, MOST_ERRORS * len(scores))
    expected = wrong * (1 - np.searchsorted(errors, scores) / len(errors))
    sound = np.arange(1, len(scores) + 1) - expected
    allowed = np.flatnonzero(sound <= false_alarms * (len(scores) - wrong))
    return float(scores[min(allowed.max(initial=-1) + 1, len(scores) - 1)])

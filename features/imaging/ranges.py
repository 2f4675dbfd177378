"""Which values a picture uses, and whether a window was made for them."""

import math
from typing import NamedTuple

import numpy as np

from features.imaging.grey import Curve, Shutter, Stored, Values, grey_levels, picture_values, ramp

_SAMPLE = 1 << 15
_FLAT_LEVELS = 16
_LEAST_DETAIL = 32  # Fewer distinct values are no anatomy.


class Usage(NamedTuple):
    """The range in use, and a sorted sample of the values within it."""

    low: float
    high: float
    sample: Values


def usage(
    stored: Stored, padding: tuple[int, int] | None = None, shutter: Shutter | None = None
) -> Usage:
    """From the lowest value to the highest, unless some lie far from all the anatomy.

    Those are burned-in markers, dead pixels and borders. Padding and shutters never count.
    """
    values = picture_values(stored, padding, shutter)
    if not values.size:
        return Usage(0, 0, np.zeros(1))
    step = max(1, values.size // _SAMPLE)
    while math.gcd(step, stored.shape[1]) > 1:  # Or else the sample would miss most columns.
        step += 1
    low, high = float(values.min()), float(values.max())
    sample = np.sort(np.append(values[::step].astype(np.float64), [low, high]))
    for sign in (1, -1, 1):  # A dark border can hide how far off a bright marker is.
        limit = _outlier_limit(sample if sign > 0 else -sample[::-1])
        if limit is None:
            continue
        if sign > 0:
            high = float(values[values <= np.float64(limit)].max())
        else:
            low = float(values[values >= np.float64(-limit)].min())
        sample = np.concatenate([[low], sample[(low <= sample) & (sample <= high)], [high]])
    return Usage(low, high, sample)


def stretch(stored: Stored, shutter: Shutter | None = None) -> Curve:
    """Black to white over the range in use."""
    return ramp(*usage(stored, None, shutter)[:2])


def _outlier_limit(sample: Values) -> float | None:
    """The value above which a sorted sample has only outliers, or None if it has none."""
    distinct = np.cumsum(np.diff(sample, prepend=sample[0]) > 0) + 1
    limit = _limit_at_gap(sample, distinct)
    return _limit_at_trail(sample, distinct) if limit is None else limit


def _limit_at_gap(sample: Values, distinct: Stored) -> float | None:
    """Finds an empty stretch that is wider than all below it, with few or flat pixels above."""
    count = len(sample)
    gaps, spans = np.diff(sample), sample[:-1] - sample[count // 50]
    above, kinds = np.arange(count - 1, 0, -1), distinct[-1] - distinct[:-1]
    is_marker = (above <= count // 20 + 2) | ((kinds <= 8) & (above <= count // 2))
    is_marker &= distinct[:-1] >= _LEAST_DETAIL
    wide = np.flatnonzero(is_marker & (gaps > spans))
    if not len(wide):
        return None
    last = wide[0]
    if kinds[last] > 1:  # The marker has several shades, of which the first may lie nearer.
        last = np.argmax(is_marker & (2 * gaps > spans) & (above <= 2 * above[last]))
    return float(sample[last] + min(gaps[last], spans[last]) / 4)


def _limit_at_trail(sample: Values, distinct: Stored) -> float | None:
    """Finds where the anatomy ends and only the soft edge of a marker goes on."""
    low, whole = sample[0], sample[-1] - sample[0]
    below = int(np.searchsorted(sample, low + 0.9 * whole))
    last = below * 99 // 100
    bulk = sample[last] - low
    if below < 0.95 * len(sample) or 5 * bulk >= whole or distinct[last] < _LEAST_DETAIL:
        return None
    counts, edges = np.histogram(sample, 32, (low + bulk, low + 2 * bulk))
    trail = (below - np.searchsorted(sample, edges[-1])) / (0.9 * whole - 2 * bulk) * bulk / 32
    dense = np.flatnonzero(counts > 4 * trail + 2)
    return float(edges[dense[-1] + 1] if len(dense) else edges[0])


def fits(curve: Curve, span: tuple[float, float], used: Usage) -> bool:
    """Whether a window or table, which changes over ``span``, was made for these values.

    A sound window may well clip the background, even most of the picture, but not the anatomy.
    """
    low, high, sample = used
    (start, end), whole = span, high - low
    if not whole:
        return True
    if is_flat(curve, used) or whole <= 0.26 * (end - start):
        return False
    # A whole smaller depth, such as 0 to 255, is left over from before a conversion.
    depth = 2.0 ** round(math.log2(max(end, 1)))
    is_depth = depth >= 256 and max(abs(start), abs(end - depth)) <= depth / 50
    if is_depth and high > 2.05 * depth and np.mean(sample > depth) > 0.05:
        return False
    places = (sample - low) / whole
    first, last = (start - low) / whole, (end - low) / whole
    return not (_cuts_off(places, first, last) or _cuts_off(1 - places, 1 - last, 1 - first))


def is_flat(curve: Curve, used: Usage) -> bool:
    """Whether the curve leaves the picture next to no grey levels."""
    if not np.ptp(grey_levels(used.sample, curve)):
        return True
    # Percentiles, so that a lead marker or a dead pixel does not pass for contrast.
    bulk = np.percentile(used.sample, [0.5, 99.5])
    shown, possible = (np.ptp(grey_levels(bulk, each)) for each in (curve, ramp(*used[:2])))
    return bool(shown < min(_FLAT_LEVELS, possible))


def _cuts_off(places: Values, first: float, last: float) -> bool:
    """Whether a window from ``first`` to ``last`` ends below the anatomy. The range is 0 to 1.

    Backgrounds lie at the ends of the range, so pixels there are neither lost nor kept.
    """
    lost = np.count_nonzero((places > last) & (places < 0.85))
    kept = np.count_nonzero((places <= last) & (places > min(0.03, last / 4)))
    share = lost / (lost + kept or 1)
    unused = -first / max(last - first, 1e-9)
    return bool(
        (last < 0.15 and share > 0.3)
        or (last < 0.5 and share > 0.8)
        or (last < 0.6 and unused >= 0.3 and share > (0.15 if unused < 0.45 else 0))
    )
